"""Timing two subjects until there is a verdict."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from harness.timing import Pair, Subject, Timer, Timings
from harness.verdicts.statistics import DEFAULT_GATE, Latency, decide

DEFAULT_SECONDS = 30.0
_PAIRS_FOR_SLOW_MODELS = 32


@dataclass(frozen=True)
class Budget:
    """The most that one verdict may take. A clear case stops long before."""

    seconds: float | None = None  # None: the default, stretched for a model too slow to be judged in it.
    factor: int = 1

    def spent(self, seconds: float, pairs: int) -> bool:
        if self.seconds is not None:
            return seconds >= self.factor * self.seconds
        return seconds >= self.factor * DEFAULT_SECONDS and pairs >= self.factor * _PAIRS_FOR_SLOW_MODELS


@dataclass(frozen=True)
class Measurement:
    latency: Latency
    base: Timings
    head: Timings
    seconds: float

    @property
    def milliseconds(self) -> tuple[float, float]:
        """The two latencies, in the paired ratio: two separate medians would be noisier."""
        middle = math.sqrt(self.base.median_ms * self.head.median_ms)
        return middle / math.sqrt(self.latency.ratio), middle * math.sqrt(self.latency.ratio)


def measure(
    timer: Timer,
    base: Subject,
    head: Subject,
    gate: float = DEFAULT_GATE,
    cases: int = 1,
    budget: Budget = Budget(),
) -> Measurement:
    """`cases` is how many verdicts the run times in all, any of which could raise a false alarm."""
    started = time.monotonic()
    pairs: list[Pair] = []

    def log_ratios() -> Iterator[float]:
        for pair in timer.pairs(base, head):
            pairs.append(pair)
            yield pair.log_ratio

    latency = decide(log_ratios(), gate, cases, lambda count: budget.spent(time.monotonic() - started, count))
    sides = Timings.pooled(pair.a for pair in pairs), Timings.pooled(pair.b for pair in pairs)
    return Measurement(latency, *sides, time.monotonic() - started)
