"""The first phase of a run: from a zoo entry to checked and analysed variants."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from harness.runner import tasks
from harness.runner.calls import call
from harness.runner.cases import Case
from harness.runner.depot import Depot
from harness.runner.memo import Memo, key_of
from harness.runner.orders import Order
from harness.runner.progress import Progress
from harness.runner.records import Assessed, Failure, Made, Prepared
from harness.runner.user_files import feed_files_digest, reads_users_files
from harness.runner.workers import Need, Workers
from harness.store.provenance import code_digest, library_versions
from harness.zoo import Selection, Variant
from harness.zoo.lock import Lock

# A check holds two sessions, each with its weights twice while loading, and their activations.
_BYTES_A_MODEL_BYTE = 6
_BYTES_A_TASK = 500 * 2**20
# Downloads wait on the network, but builders and exports may each need a core and gigabytes.
_FETCHES_AT_ONCE = 2


@dataclass
class Builder:
    depot: Depot
    workers: Workers
    memo: Memo
    lock: Lock
    progress: Progress
    _fetching: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_FETCHES_AT_ONCE))

    async def build(self, order: Order, selection: Selection) -> list[Case]:
        """One model's cases, by variant, point and settings."""
        cases = {
            variant.name: [
                [Case(order, variant, point, each) for each in order.settings] for point in selection.points
            ]
            for variant in selection.variants
        }
        everything = [case for by_point in cases.values() for group in by_point for case in group]
        source = await self._fetch(order)
        model = None if isinstance(source, Failure) else _ModelBuild(self, order, source)
        prepared = await model.prepare(selection.points) if model else source
        _update(everything, source=model and model.source)
        if model and isinstance(prepared, Prepared):
            await asyncio.gather(
                *(model.variant(each, prepared, cases[each.name]) for each in selection.variants)
            )
        else:
            _update(everything, failure=prepared)
            for by_point in cases.values():
                self.progress.built(by_point[0][0])
        return everything

    async def _fetch(self, order: Order) -> str | Failure:
        entry = order.entry
        on_progress = partial(self.progress.downloading, entry.name)
        async with self._fetching:
            fetched = await asyncio.to_thread(
                tasks.fetch, self.depot, order, self.lock.pin(entry), on_progress
            )
        if isinstance(fetched, Failure):
            return fetched
        digest, pin = fetched
        self.lock.record(entry, pin)
        return digest


class _ModelBuild:
    def __init__(self, builder: Builder, order: Order, source: str) -> None:
        self._memo, self._workers, self._progress = builder.memo, builder.workers, builder.progress
        self._artifacts = builder.depot.artifacts
        self._order, self.source = order, source
        size = self._artifacts.manifest(source).size
        self._need = Need(order.settings, _BYTES_A_TASK + _BYTES_A_MODEL_BYTE * size)
        self._kinds = sorted({machine.kind for machine in builder.workers.machines})
        feed_files = feed_files_digest(order.entry, builder.depot.zoo_folder)
        self._key = partial(key_of, code_digest(), library_versions(), order.entry, source, feed_files)
        # Operator modules are the user's code, which may read anything.
        self._reusable = not order.operators

    async def prepare(self, points: list[dict[str, int]]) -> Prepared | Failure:
        prepared, _ = await self._memo.once(
            self._key("prepare", points),
            Prepared,
            partial(
                call, self._workers, "prepare", self._need, tasks.prepare, self._order, self.source, points
            ),
            self._reusable,
            lambda known: self._are_whole(known.made.artifact, *known.feeds),
        )
        return prepared

    async def variant(self, variant: Variant, prepared: Prepared, by_point: list[list[Case]]) -> None:
        for group, dims, feeds in zip(by_point, prepared.dims, prepared.feeds, strict=True):
            _update(group, dims=dims, feeds=feeds)
        left = by_point
        while left:
            made, rebuilt = await self._make(variant, prepared, left[0][0])
            # A variant that holds at one point is made again for each.
            count = 1 if isinstance(made, Made) and made.one_point else len(left)
            served, left = left[:count], left[count:]
            for group in served:
                _update(group, rebuilt=rebuilt, **{"made" if isinstance(made, Made) else "failure": made})
            if isinstance(made, Made):
                await self._assess(variant, made, prepared.made.artifact, served)
        cases = [case for group in by_point for case in group]
        self._progress.built(next((case for case in cases if not case.is_ready_to_time), cases[0]))

    async def _make(self, variant: Variant, prepared: Prepared, case: Case) -> tuple[Made | Failure, bool]:
        if not variant.passes:
            return prepared.made, False
        arguments = self._order, variant, prepared.made.artifact, case.dims
        return await self._memo.once(
            self._key("make", variant, case.dims),
            Made,
            partial(call, self._workers, "transform", self._need, tasks.make, *arguments),
            self._reusable and not reads_users_files(variant),
            lambda known: self._are_whole(known.artifact),
        )

    async def _assess(self, variant: Variant, made: Made, original: str, by_point: list[list[Case]]) -> None:
        points = [group[0].dims for group in by_point]
        arguments = self._order, variant, made, original, points, by_point[0][0].feeds
        # Not the passes: another way to the same bytes needs no other check.
        judged = made.artifact, made.kind, made.budget, made.one_point, variant.metric, variant.budget
        assessed, fresh = await self._memo.once(
            self._key("assess", judged, points, self._order.settings, self._kinds),
            Assessed,
            partial(call, self._workers, "check", self._need, tasks.assess, *arguments),
            self._reusable,
        )
        for index, group in enumerate(by_point):
            _update(group, rebuilt=fresh or group[0].rebuilt)
            if isinstance(assessed, Failure):
                _update(group, failure=assessed)
                continue
            for case, checked in zip(group, assessed.checks, strict=True):
                case.checked, case.analysed = checked, assessed.analyses[index]

    async def _are_whole(self, *digests: str) -> bool:
        unseen = set(digests) - {self.source}  # That one has just been stored.
        return await asyncio.to_thread(all, map(self._artifacts.is_whole, unseen))


def _update(cases: Sequence[Case], **fields: Any) -> None:
    for case in cases:
        vars(case).update(fields)
