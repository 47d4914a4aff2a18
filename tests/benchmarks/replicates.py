"""Are pairs forked from one server as independent and unbiased as pairs of new interpreters?

python -m tests.benchmarks.replicates [GROUPS]

Each group is 8 pairs of one model against a copy. If pairs are independent, the means of groups vary
no more than their pairs predict: the variance ratio is near 1. Ranks keep outliers from deciding that.
"""

import itertools
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from harness.timing import Timer
from harness.timing.estimate import trimmed_mean
from harness.verdicts.calibration.stacks import KINDS, write_stack

PAIRS = 8


def forked(a, b):
    with Timer() as timer:
        return [pair.log_ratio for pair in itertools.islice(timer.pairs(a, b), PAIRS)]


def new_interpreters(a, b):
    """Each process is the only child of its server: naming the interpreter gives B a server of its own."""
    log_ratios = []
    for _ in range(PAIRS):
        with Timer() as timer:
            log_ratios.append(next(timer.pairs(a, replace(b, python=Path(sys.executable)))).log_ratio)
    return log_ratios


def main():
    groups = int(sys.argv[1]) if sys.argv[1:] else 24
    found = {forked: [], new_interpreters: []}
    seconds = dict.fromkeys(found, 0.0)
    for kind, method in itertools.product((KINDS * groups)[:groups], found):
        with tempfile.TemporaryDirectory() as folder:
            sides = [write_stack(kind, 40, Path(folder, name)) for name in ("a.onnx", "b.onnx")]
            started = time.monotonic()
            found[method].append(method(*sides))
            seconds[method] += time.monotonic() - started
    for method, log_ratios in found.items():
        estimate = trimmed_mean(np.ravel(log_ratios))
        between = stats.f_oneway(*stats.rankdata(log_ratios).reshape(groups, PAIRS))
        print(
            f"{method.__name__}: bias {estimate.centre:+.3%} ± {estimate.margin(0.05):.3%}, "
            f"spread of a pair {stats.median_abs_deviation(log_ratios, None, scale='normal'):.2%}, "
            f"variance ratio {between.statistic:.2f} (p = {between.pvalue:.2f}), "
            f"{seconds[method] / groups / PAIRS:.2f} s a pair"
        )


if __name__ == "__main__":
    main()
