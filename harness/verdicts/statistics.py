"""The latency verdict, from the log ratios of pairs as they arrive.

The data are examined at fixed numbers of pairs, and once more when the budget ends. The chance of a
false alarm is divided evenly between those looks and between the run's cases (Bonferroni), so it
holds wherever the sampling stops, and however the cases depend on each other.

A trimmed mean's own interval cannot be trusted that far into the tails: where processes fall into a fast
and a slow kind, it errs hundreds of times too often. So the corrected interval also takes in that of
Wilcoxon's signed-rank test, which is exact for any noise that treats the two sides alike.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

import numpy as np

from harness.timing.estimate import trimmed_mean

DEFAULT_GATE = 0.02
# Even, so that each side has started first equally often.
LOOKS = (8, 10, 12, 14, 16, 20, 24, 32, 48, 64, 96, 160)
MOST_PAIRS = 400

_ALARMS_A_RUN = 0.04
_ALARMS_A_CASE = 0.005
_SAME_ALPHA = 0.10
# A stop before the budget ends needs more than the verdict does, or else a change near the gate would
# have many chances to land on the wrong side of it.
_EARLY_SAME_ALPHA = 0.01
_EARLY_CHANGE_ALPHA = 0.10


class Verdict(StrEnum):
    IDENTICAL = "identical"
    SAME = "same"
    SLOWER = "slower"
    FASTER = "faster"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Latency:
    """The candidate's time over the baseline's, and the interval on which the verdict rests."""

    verdict: Verdict
    ratio: float
    low: float
    high: float
    confidence: float
    detectable: float  # The smallest slowdown that this many pairs would catch 9 times in 10.
    pairs: int


IDENTICAL = Latency(Verdict.IDENTICAL, 1.0, 1.0, 1.0, confidence=1.0, detectable=0.0, pairs=0)


def decide(log_ratios: Iterable[float], gate: float, cases: int, spent: Callable[[int], bool]) -> Latency:
    """Draw until the verdict is clear, or the budget is `spent` at that number of pairs."""
    drawn: list[float] = []
    # With fewer, not even pairs that all agree would be evidence enough.
    fewest = math.log2(2 / _alpha(cases)) + 2
    for log_ratio in log_ratios:
        drawn.append(log_ratio)
        count = len(drawn)
        if count >= MOST_PAIRS or (count >= fewest and count % 2 == 0 and spent(count)):
            break
        if count in LOOKS and (early := judge(drawn, gate, cases, last=False)).verdict != "inconclusive":
            return early
    return judge(drawn, gate, cases, last=True)


def judge(log_ratios: Sequence[float], gate: float, cases: int, *, last: bool) -> Latency:
    """One look at the data."""
    estimate, limit, alpha = trimmed_mean(log_ratios), math.log1p(gate), _alpha(cases)
    size, corrected = abs(estimate.centre), estimate.margin(alpha)
    ranked = signed_rank_interval(log_ratios, alpha)
    low, high = min(estimate.centre - corrected, ranked[0]), max(estimate.centre + corrected, ranked[1])
    same_alpha = _SAME_ALPHA if last else _EARLY_SAME_ALPHA
    if not low <= 0 <= high and size > limit + (0 if last else estimate.margin(_EARLY_CHANGE_ALPHA)):
        verdict = Verdict.SLOWER if estimate.centre > 0 else Verdict.FASTER
    elif size + estimate.margin(same_alpha) < limit:
        verdict, alpha = Verdict.SAME, same_alpha
        low, high = estimate.interval(alpha)
    else:
        verdict = Verdict.INCONCLUSIVE
    detectable = math.expm1(max(limit, corrected) + estimate.margin(0.2))
    ratio, low, high = map(math.exp, (estimate.centre, low, high))
    return Latency(verdict, ratio, low, high, 1 - alpha, detectable, len(log_ratios))


def signed_rank_interval(values: Sequence[float], alpha: float) -> tuple[float, float]:
    """The centres that the test does not reject: a range of the means of every two values."""
    outside = _rejected_rank_sums(len(values), alpha)
    if not outside:
        return -math.inf, math.inf
    means = np.add.outer(values, values) / 2
    ordered = np.sort(means[np.tri(len(values), dtype=bool)])
    return float(ordered[outside - 1]), float(ordered[-outside])


@cache
def _rejected_rank_sums(count: int, alpha: float) -> int:
    """How many of the smallest sums of ranks, 0 and up, have together a chance of at most alpha / 2."""
    chances = np.ones(1)
    for rank in range(1, count + 1):
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    return int(np.searchsorted(np.cumsum(chances), alpha / 2, side="right"))


def _alpha(cases: int) -> float:
    """The chance of a false alarm that one look at one case may take."""
    return min(_ALARMS_A_CASE, _ALARMS_A_RUN / cases) / (len(LOOKS) + 1)
