import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from harness.verdicts.measuring import Budget
from harness.verdicts.statistics import LOOKS, decide, judge, signed_rank_interval


def verdict(rng, truth, spread, cases=1, pairs=48, wild=0.02):
    """Pairs as they are measured: heavy tails, and now and then a process that is 28% off."""
    noise = spread * rng.standard_t(5, pairs) + (rng.random(pairs) < wild) * rng.choice([-0.25, 0.25], pairs)
    return decide((np.log1p(truth) + noise).tolist(), 0.02, cases, lambda count: count >= pairs).verdict


def test_at_most_5_percent_of_unchanged_nights_raise_an_alarm():
    # So noisy that the estimate often passes the gate: the correction alone holds alarms back.
    rng = np.random.default_rng(1)
    nights = [
        {verdict(rng, 0, spread, cases=200, pairs=20) for spread in rng.uniform(0.005, 0.1, 200)}
        for _ in range(60)
    ]
    assert sum(bool(night & {"slower", "faster"}) for night in nights) <= 0.05 * len(nights)


def test_processes_of_a_fast_and_a_slow_kind_raise_at_most_1_false_alarm_in_100():
    rng = np.random.default_rng(1)
    cases = rng.choice([-0.1, 0.1], (1000, 24)) + rng.normal(0, 0.005, (1000, 24))
    counts = Counter(decide(case.tolist(), 0.02, 1, lambda count: count >= 24).verdict for case in cases)
    assert counts["slower"] + counts["faster"] <= 10


def test_the_signed_rank_interval_ends_where_scipy_begins_to_reject():
    values = np.random.default_rng(0).normal(size=20)
    low, high = signed_rank_interval(list(values), 0.001)
    centres = (low - 1e-9, low + 1e-9, high - 1e-9, high + 1e-9)
    rejected = [stats.wilcoxon(values - centre, method="exact").pvalue <= 0.001 for centre in centres]
    assert rejected == [True, False, False, True]


@pytest.mark.parametrize(("truth", "expected"), [(0, "same"), (0.05, "slower"), (-0.05, "faster")])
def test_clear_cases_are_settled_in_a_large_run(truth, expected):
    rng = np.random.default_rng(2)
    counts = Counter(verdict(rng, truth, 0.02, cases=200, pairs=96) for _ in range(200))
    assert counts[expected] >= 196
    assert set(counts) <= {expected, "inconclusive"}


def test_looking_often_does_not_pass_a_change_at_the_gate_as_same():
    rng = np.random.default_rng(3)
    counts = Counter(verdict(rng, 0.02, 0.005, pairs=96) for _ in range(500))
    assert counts["same"] <= 0.08 * 500


def test_what_the_budget_cannot_settle_is_inconclusive():
    result = decide(itertools.cycle([0.1, -0.1]), 0.02, 1, lambda count: count >= 20)
    assert (result.verdict, result.pairs) == ("inconclusive", 20)
    assert result.low < 0.98 < 1.02 < result.high
    assert result.detectable > 0.1


def test_a_sure_change_inside_the_gate_is_same():
    result = decide(itertools.cycle([0.0101, 0.0099]), 0.02, 1, lambda _: False)
    assert (result.verdict, result.pairs) == ("same", LOOKS[0])
    assert result.low > 1


def test_more_cases_need_more_evidence():
    log_ratios = list(np.linspace(0.04, 0.06, 16))
    assert [judge(log_ratios, 0.02, cases, last=True).verdict for cases in (1, 200)] == [
        "slower",
        "inconclusive",
    ]


def test_a_slow_model_gets_enough_pairs_unless_the_user_sets_the_budget():
    assert not Budget().spent(100, 8)
    assert Budget().spent(100, 32)
    assert Budget(10).spent(10, 8)
    assert not Budget(10, factor=2).spent(10, 8)
