"""What a worker does: it lays out the files, and has child processes do anything that may go wrong."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness.isolation.children import Child, ChildError, ForkServer, Limits
from harness.passes.registry import BUILT_IN
from harness.runner.depot import Depot
from harness.runner.orders import Order
from harness.runner.records import (
    Analysed,
    Assessed,
    Checked,
    Failure,
    Made,
    Prepared,
    Stage,
    Timed,
    TimingOrder,
)
from harness.store.provenance import this_machine
from harness.store.status import TIMED
from harness.timing import Subject, Timer, TimerFailure
from harness.timing.survey import survey
from harness.zoo import Variant
from harness.zoo.lock import Pin

_server_lock = threading.Lock()
_server: ForkServer | None = None


def _step_server() -> ForkServer:
    """One for each worker, kept between tasks. It ends when the worker does."""
    global _server
    with _server_lock:
        if _server is None or not _server.alive:
            _server = ForkServer("harness.runner.steps")
        return _server


def stop_step_server() -> None:
    """End this process's children now, wherever they are."""
    with _server_lock:
        if _server:
            _server.close()


@dataclass(frozen=True)
class _Bench:
    """A scratch folder, and the means to run steps in it."""

    depot: Depot
    order: Order
    scratch: Path
    user_folder: Path

    def file(self, digest: str) -> Path:
        return self.depot.checkout(digest, self.scratch)

    def step(self, stage: Stage, *arguments: Any, on_progress: Callable[..., None] | None = None) -> Any:
        """Call the function of `steps` that has the stage's name. Gives its result, or a Failure."""
        try:
            with closing(Child(_step_server(), self.order.limits(this_machine().memory_bytes))) as child:
                child.ask("enter", self.user_folder, self.scratch, self.order.operators)
                return child.ask(stage, self.order, *arguments, on_progress=on_progress)
        except ChildError as error:
            # Scratch paths differ from run to run, and mean nothing to the reader.
            return Failure(error.status, stage, error.cause.replace(f"{self.scratch}/", ""))


@contextmanager
def _bench(depot: Depot, order: Order) -> Iterator[_Bench]:
    with depot.scratch() as scratch:
        yield _Bench(depot, order, scratch, depot.user_folder(scratch))


def fetch(
    depot: Depot, order: Order, pin: Pin | None, on_progress: Callable[..., None]
) -> tuple[str, Pin | None] | Failure:
    with _bench(depot, order) as bench:
        fetched: tuple[str, Pin | None] | Failure = bench.step(
            "fetch", pin, depot.artifacts, on_progress=on_progress
        )
        return fetched


def prepare(depot: Depot, order: Order, source: str, points: list[dict[str, int]]) -> Prepared | Failure:
    with _bench(depot, order) as bench:
        prepared: Prepared | Failure = bench.step(
            "prepare", bench.file(source), source, points, depot.artifacts
        )
    if isinstance(prepared, Prepared):
        for digest in {prepared.made.artifact, *prepared.feeds} - {source}:
            depot.publish(digest)
    return prepared


def make(
    depot: Depot, order: Order, variant: Variant, original: str, point: dict[str, int]
) -> Made | Failure:
    _step_server().preload([f"harness.passes.{name}" for name in variant.passes if name in BUILT_IN])
    with _bench(depot, order) as bench:
        made: Made | Failure = bench.step("transform", variant, bench.file(original), point, depot.artifacts)
    if isinstance(made, Made):
        depot.publish(made.artifact)
    return made


def assess(
    depot: Depot,
    order: Order,
    variant: Variant,
    made: Made,
    original: str,
    points: list[dict[str, int]],
    feeds: str,
) -> Assessed | Failure:
    with _bench(depot, order) as bench:
        reference = bench.file(original)
        path = reference if made.artifact == original else bench.file(made.artifact)
        checks: list[Checked] | Failure
        checks = bench.step("check", variant, made, reference, None if path == reference else path, points)
        if isinstance(checks, Failure):
            return checks
        runs = any(each.status in TIMED for each in checks)
        analyses = bench.step("analyse", path, points, bench.file(feeds) if runs else None)
    if isinstance(analyses, Failure):
        # The variant can still be timed.
        analyses = [Analysed(note=f"not analysed: {analyses.cause}")] * len(points)
    return Assessed(checks, analyses)


@cache
def _timer(limits: Limits) -> Timer:
    """Kept between tasks, as the step server is."""
    return Timer(limits.seconds, limits.memory_bytes)


def time(
    depot: Depot, order: Order, cases: Sequence[TimingOrder], seconds_a_case: float, run: str
) -> dict[TimingOrder, Timed | Failure]:
    timer = _timer(order.limits(this_machine().memory_bytes))
    with depot.scratch() as scratch:
        file = cache(partial(depot.checkout, scratch=scratch))
        subjects = [
            [Subject(file(digest), file(case.feeds), case.settings) for digest in case.artifacts]
            for case in cases
        ]
        outcomes: dict[TimingOrder, Timed | Failure] = {}
        for case, found in zip(cases, survey(timer, subjects, seconds_a_case), strict=True):
            if isinstance(found, TimerFailure):
                whose = "its original: " if len(case.artifacts) > 1 and found.side == "a" else ""
                outcomes[case] = Failure(found.status, "time", whose + found.cause.replace(f"{scratch}/", ""))
            else:
                outcomes[case] = Timed(run, os.nice(0), **vars(found))
    return outcomes
