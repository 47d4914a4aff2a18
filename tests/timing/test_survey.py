"""The schedule, on a made-up machine whose clock and moods are known."""

import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from harness.timing import Timings
from harness.timing import survey as module
from harness.timing.survey import survey


class Machine:
    """A case is the seconds that its replicate takes. Its variant is twice as fast, unless `mood` says."""

    def __init__(self, monkeypatch, mood=lambda now: 1):
        self.now, self.mood, self.log = 0.0, mood, []
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))

    def replicates(self, case, seconds):
        while True:
            self.log.append((case, self.now))
            self.now += case[0]
            yield {"a": Timings([2.0 * self.mood(self.now)]), "b": Timings([1.0])}


def test_each_case_gets_what_its_budget_affords(monkeypatch):
    found = survey(Machine(monkeypatch), [[0.01], [0.4], [0.7], [50]], 3)
    assert [each.pairs for each in found] == [16, 7, 4, 3]
    assert [each.speedup[0] for each in found] == pytest.approx([2] * 4)


def test_a_quick_case_is_spread_over_the_time_of_the_slow_ones(monkeypatch):
    machine = Machine(monkeypatch)
    survey(machine, [[0.01], [0.5], [0.6]], 3)
    moments = [now for case, now in machine.log if case == [0.01]]
    assert max(np.diff([0, *moments, machine.now])) < machine.now / 4


def test_a_mood_that_lasts_seconds_spoils_no_case(monkeypatch):
    rng = random.Random(0)
    # For 3 s, the original alone is half as fast.
    machine = Machine(monkeypatch, lambda now: (2 if 10 < now < 13 else 1) * math.exp(rng.gauss(0, 0.01)))
    found = survey(machine, [[0.09] for _ in range(16)], 3)
    assert [each.speedup[0] for each in found] == pytest.approx([2] * 16, rel=0.05)
