"""The second phase of a run: each variant is timed in pairs with its original, on a machine of its own."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness.runner import tasks
from harness.runner.calls import call
from harness.runner.cases import Case
from harness.runner.memo import Memo, key_of
from harness.runner.progress import Progress
from harness.runner.records import Failure, Timed, TimingOrder
from harness.runner.workers import Need, Workers, can_run
from harness.store.provenance import Machine
from harness.store.status import Status
from harness.timing import Timings
from harness.timing.survey import METHOD

# The cases of one task take turns. These bound what an interruption loses, and the scratch space.
_CASES_A_TASK = 16
_BYTES_A_TASK = 4 * 2**30


@dataclass(frozen=True)
class _Entry:
    """A case, and the original that it is timed against, if any."""

    case: Case
    original: Case | None = None

    @property
    def file_bytes(self) -> dict[str, int]:
        sides = (self.original, self.case)
        return {side.made.artifact: side.made.file_bytes for side in sides if side and side.made}

    @property
    def order(self) -> TimingOrder:
        assert self.case.feeds is not None
        return TimingOrder(tuple(self.file_bytes), self.case.feeds, self.case.settings)


@dataclass
class Measurer:
    workers: Workers
    memo: Memo
    progress: Progress
    run: str
    case_seconds: float

    async def measure(self, cases: Sequence[Case]) -> None:
        """Time one model's cases."""
        places = defaultdict(list)
        for case in cases:
            places[case.point_label, case.settings.label].append(case)
        variants, twins = [], []
        for original, *others in places.values():
            for case in (case for case in others if case.is_ready_to_time):
                if not original.is_ready_to_time:
                    variants.append(_Entry(case))
                elif len((entry := _Entry(case, original)).file_bytes) == 2:
                    variants.append(entry)
                else:
                    twins.append((original, case))
        await self._time(variants)

        alone = []
        for original, *others in places.values():
            if _take_from_pairs(original, others):
                self.progress.timed(original)
            elif original.is_ready_to_time:
                alone.append(_Entry(original))
        await self._time(alone)

        # Bytes equal to the original's need no timing of their own.
        for original, twin in twins:
            twin.machine, twin.failure = original.machine, original.failure
            twin.timed = original.timed and replace(original.timed, speedup=(1.0, 1.0, 1.0))
            self.progress.timed(twin)

    async def _time(self, entries: Sequence[_Entry]) -> None:
        # By the kind of machine, and then by the order: variants with equal bytes share one timing.
        waiting: dict[str, dict[TimingOrder, list[_Entry]]] = defaultdict(lambda: defaultdict(list))
        for entry in entries:
            entry.case.machine = machine = self._machine_for(entry.case)
            if machine is None:
                cause = "no node that can run it is left"
                self._finish(entry, Failure(Status.CRASHED, "time", cause, transient=True))
            elif known := await self.memo.recall(self._key(entry), Timed):
                self._finish(entry, known[0])
            else:
                waiting[machine.kind][entry.order].append(entry)
        for by_order in waiting.values():
            for orders in _batches({order: sharing[0] for order, sharing in by_order.items()}):
                await self._time_together({order: by_order[order] for order in orders})

    async def _time_together(self, batch: dict[TimingOrder, list[_Entry]]) -> None:
        case = next(iter(batch.values()))[0].case
        need = Need([each.settings for each in batch], alone_on=case.machine, affinity=case.order.entry.name)
        what = case.order, list(batch), self.case_seconds, self.run
        outcomes = await call(self.workers, "time", need, tasks.time, *what)
        for order, sharing in batch.items():
            if isinstance(outcomes, Failure) and len(batch) > 1:
                # One case may have taken the worker or lost an artifact. That must not cost the others.
                await self._time(sharing)
                continue
            outcome = outcomes if isinstance(outcomes, Failure) else outcomes[order]
            self.memo.remember(self._key(sharing[0]), Timed, outcome)
            for entry in sharing:
                self._finish(entry, outcome)

    def _finish(self, entry: _Entry, outcome: Timed | Failure) -> None:
        if isinstance(outcome, Failure):
            entry.case.failure = outcome
        else:
            entry.case.timed = outcome
        self.progress.timed(entry.case)

    def _key(self, entry: _Entry) -> str:
        machine = entry.case.machine
        assert machine is not None
        return key_of("time", METHOD, entry.order, self.case_seconds, machine.kind, machine.onnxruntime)

    def _machine_for(self, case: Case) -> Machine | None:
        """The same kind every night, while the cluster has it, so that a model's history is one series."""
        able = [machine for machine in self.workers.machines if can_run(machine, [case.settings])]
        return min(able, key=lambda machine: key_of(case.order.entry.name, machine.kind), default=None)


def _batches(entries: dict[TimingOrder, _Entry]) -> Iterator[list[TimingOrder]]:
    """Of about equal length, with the cases that share their files together."""
    orders = sorted(entries, key=lambda order: order.artifacts)
    sizes = {artifact: size for entry in entries.values() for artifact, size in entry.file_bytes.items()}
    count = math.ceil(max(len(orders) / _CASES_A_TASK, sum(sizes.values()) / _BYTES_A_TASK))
    length = math.ceil(len(orders) / count)
    return (orders[start : start + length] for start in range(0, len(orders), length))


def _take_from_pairs(original: Case, variants: list[Case]) -> bool:
    """Give the original the timings of its side of the latest pairs, if there are any."""
    paired = [(case.timed, case.machine) for case in variants if case.timed and case.timed.original]
    if not paired:
        return False
    latest, original.machine = max(paired, key=lambda pair: pair[0].run)
    sides = (
        timed.original for timed, machine in paired if (timed.run, machine) == (latest.run, original.machine)
    )
    original.timed = Timed(latest.run, latest.nice, Timings.pooled(filter(None, sides)))
    return True
