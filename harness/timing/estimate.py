"""From the log ratios of independent pairs to one estimate and its interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_TRIM = 0.2


@dataclass(frozen=True)
class Estimate:
    """A log ratio, with its standard error and degrees of freedom."""

    centre: float
    error: float
    freedom: int

    def margin(self, alpha: float) -> float:
        """Half the width of the interval that misses the truth with probability `alpha`."""
        from scipy.special import stdtrit

        return -float(stdtrit(self.freedom, alpha / 2)) * self.error

    def interval(self, alpha: float) -> tuple[float, float]:
        margin = self.margin(alpha)
        return self.centre - margin, self.centre + margin


def trimmed_mean(values: Sequence[float]) -> Estimate:
    """The 20% trimmed mean, since now and then a whole process is far off.

    The error is Yuen's: from the winsorised variance, with one degree of freedom less than the
    number of values kept. Below five values nothing is trimmed, and this is Student's interval.
    """
    ordered = np.sort(values)
    cut = int(_TRIM * len(ordered))
    kept = ordered[cut : len(ordered) - cut]
    winsorised = np.clip(ordered, kept[0], kept[-1])
    squares = float(np.sum((winsorised - winsorised.mean()) ** 2))
    return Estimate(float(kept.mean()), math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1)
