"""The second phase of a run: each variant is timed in pairs with its original, on a machine of its own."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from harness.runner import tasks
from harness.runner.calls import call
from harness.runner.cases import Case
from harness.runner.memo import Memo, key_of
from harness.runner.progress import Progress
from harness.runner.records import Failure, Timed
from harness.runner.workers import Need, Workers, can_run
from harness.store.provenance import Machine
from harness.store.status import Status
from harness.timing import Timings


@dataclass
class Measurer:
    workers: Workers
    memo: Memo
    progress: Progress
    run: str
    case_seconds: float

    async def measure(self, cases: Sequence[Case]) -> None:
        """Time one model's cases."""

        def place(case: Case) -> tuple[str, str]:
            return case.point_label, case.settings.label

        for _, group in itertools.groupby(sorted(cases, key=place), key=place):
            original, *variants = group
            await self._measure_together(original, [case for case in variants if case.is_ready_to_time])

    async def _measure_together(self, original: Case, variants: list[Case]) -> None:
        # Bytes equal to the original's need no timing of their own.
        twins = [
            case
            for case in variants
            if case.made and original.made and case.made.artifact == original.made.artifact
        ]
        others = [case for case in variants if not any(case is twin for twin in twins)]
        for case in others:
            await self._time(case, [original, case] if original.is_ready_to_time else [case])
            self.progress.timed(case)
        if original.is_ready_to_time:
            if not _take_from_pairs(original, others):
                await self._time(original, [original])
            self.progress.timed(original)
        for twin in twins:
            twin.machine, twin.failure = original.machine, original.failure
            if original.timed:
                twin.timed = replace(original.timed, speedup=(1.0, 1.0, 1.0))
            elif not twin.failure:
                await self._time(twin, [twin])
            self.progress.timed(twin)

    async def _time(self, case: Case, sides: list[Case]) -> None:
        artifacts = [side.made.artifact for side in sides if side.made]
        machine = self._machine_for(case)
        if machine is None:
            case.failure = Failure(Status.CRASHED, "time", "no node that can run it is left", transient=True)
            return
        need = Need([case.settings], alone_on=machine, affinity=case.order.entry.name)
        what = artifacts, case.feeds, case.settings, self.case_seconds
        timed, _ = await self.memo.once(
            key_of("time", *what, machine.kind, machine.onnxruntime),
            Timed,
            partial(call, self.workers, "time", need, tasks.time, case.order, *what, self.run),
        )
        case.machine = machine
        if isinstance(timed, Failure):
            case.failure = timed
        else:
            case.timed = timed

    def _machine_for(self, case: Case) -> Machine | None:
        """The same kind every night, while the cluster has it, so that a model's history is one series."""
        able = [machine for machine in self.workers.machines if can_run(machine, [case.settings])]
        return min(able, key=lambda machine: key_of(case.order.entry.name, machine.kind), default=None)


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
