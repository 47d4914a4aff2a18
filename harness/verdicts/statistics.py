"""The latency verdict, from the log ratios of pairs as they arrive.

The data are examined at fixed numbers of pairs, and once more when the budget ends. The chance of a
false alarm is divided evenly between those looks and between the run's cases (Bonferroni), so it
holds wherever the sampling stops, and however the cases depend on each other.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from harness.timing.estimate import trimmed_mean

DEFAULT_GATE = 0.02
# Even, so that each side has started first equally often.
LOOKS = (8, 12, 16, 24, 32, 48, 64, 96, 144, 216)
MOST_PAIRS = 400

# The promises are 5% a run and 1% a case. The margin is for the far tails of a trimmed mean of few
# values, which are somewhat heavier than Student's.
_ALARMS_A_RUN = 0.03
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
    for log_ratio in log_ratios:
        drawn.append(log_ratio)
        count = len(drawn)
        if count >= MOST_PAIRS or (count >= LOOKS[0] and count % 2 == 0 and spent(count)):
            break
        if count in LOOKS and (early := judge(drawn, gate, cases, last=False)).verdict != "inconclusive":
            return early
    return judge(drawn, gate, cases, last=True)


def judge(log_ratios: Sequence[float], gate: float, cases: int, *, last: bool) -> Latency:
    """One look at the data."""
    estimate, limit = trimmed_mean(log_ratios), math.log1p(gate)
    size = abs(estimate.centre)
    alpha = min(_ALARMS_A_CASE, _ALARMS_A_RUN / cases) / (len(LOOKS) + 1)
    corrected = estimate.margin(alpha)
    same_alpha = _SAME_ALPHA if last else _EARLY_SAME_ALPHA
    if size > corrected and size > limit + (0 if last else estimate.margin(_EARLY_CHANGE_ALPHA)):
        verdict = Verdict.SLOWER if estimate.centre > 0 else Verdict.FASTER
    elif size + estimate.margin(same_alpha) < limit:
        verdict, alpha = Verdict.SAME, same_alpha
    else:
        verdict = Verdict.INCONCLUSIVE
    low, high = map(math.exp, estimate.interval(alpha))
    detectable = math.expm1(max(limit, corrected) + estimate.margin(0.2))
    return Latency(verdict, math.exp(estimate.centre), low, high, 1 - alpha, detectable, len(log_ratios))
