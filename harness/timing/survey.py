"""The latencies and speed-ups that a run reports. Several cases take turns, a replicate at a time.

A shared machine changes its state every few seconds, and not alike for both sides of a pair: two virtual
cores that stop sharing a cache can halve one side's speed and leave the other's alone. Pairs taken back to
back would all see one state, and agree with each other on a ratio that the next run does not find.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness.timing.estimate import trimmed_mean
from harness.timing.subject import Side, Subject, TimerFailure, Timings
from harness.timing.timer import Pair, Timer

# Raise it with any change to what is measured, so that no earlier timing is carried over.
METHOD = 2
_FEWEST_REPLICATES, _MOST_REPLICATES = 3, 16


@dataclass(frozen=True)
class Reading:
    timings: Timings
    # The original's time over the variant's and its 95% interval, from this many pairs.
    speedup: tuple[float, float, float] | None = None
    pairs: int | None = None
    original: Timings | None = None


def survey(
    timer: Timer, cases: Sequence[Sequence[Subject]], seconds_a_case: float
) -> list[Reading | TimerFailure]:
    """Each case is one subject alone, or an original and its variant. A failure ends only its own case."""
    running_seconds = seconds_a_case / _MOST_REPLICATES / 2
    series = [_Series(timer.replicates(subjects, running_seconds), seconds_a_case) for subjects in cases]
    # The least advanced goes next, which spreads a slow case's few replicates as widely as a quick one's.
    while unfinished := [each for each in series if not each.finished]:
        min(unfinished, key=lambda each: each.share_done).extend()
    return [each.failure or _reading(each.taken) for each in series]


@dataclass
class _Series:
    """Its length depends on the clock alone, never on its values, which keeps the interval honest."""

    replicates: Iterator[dict[Side, Timings]]
    budget_seconds: float
    taken: list[dict[Side, Timings]] = field(default_factory=list)
    seconds: float = 0
    failure: TimerFailure | None = None

    @property
    def finished(self) -> bool:
        return self.failure is not None or self.share_done >= 1

    @property
    def share_done(self) -> float:
        if not self.taken:
            return 0
        affordable = int(self.budget_seconds / self.seconds * len(self.taken))
        return len(self.taken) / min(max(affordable, _FEWEST_REPLICATES), _MOST_REPLICATES)

    def extend(self) -> None:
        started = time.monotonic()
        try:
            self.taken.append(next(self.replicates))
        except TimerFailure as failure:
            self.failure = failure
        self.seconds += time.monotonic() - started


def _reading(replicates: list[dict[Side, Timings]]) -> Reading:
    pooled = {side: Timings.pooled(each[side] for each in replicates) for side in replicates[0]}
    if "b" not in pooled:
        return Reading(pooled["a"])
    estimate = trimmed_mean([-Pair(each["a"], each["b"]).log_ratio for each in replicates])
    low, high = map(math.exp, estimate.interval(0.05))
    return Reading(pooled["b"], (math.exp(estimate.centre), low, high), len(replicates), pooled["a"])
