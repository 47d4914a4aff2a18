import json

import numpy as np
import pytest

from harness.verdicts.history import history, level_starts
from tests.verdicts.nights import case


def starts(values):
    return level_starts(np.array(values, float), np.ones(len(values), bool), 0.05)


@pytest.mark.parametrize("at", [0, 1, 10, 18, 19])
def test_a_single_spike_is_no_change_point(at):
    assert starts([3 if index == at else 1 for index in range(20)]) == []


def test_steps_are_found_in_noise_and_noise_alone_has_none():
    rng = np.random.default_rng(0)
    truth = np.repeat([1, 1.15, 0.9], [40, 30, 30])
    assert starts(truth * rng.lognormal(0, 0.02, 100)) == [40, 70]
    noisy = (rng.lognormal(0, rng.uniform(0.01, 0.1), 100) for _ in range(100))
    assert sum(bool(starts(values)) for values in noisy) <= 2


def test_a_step_is_found_once_wherever_it_is_in_a_long_series():
    for at in range(3, 498, 3):
        assert starts([1] * at + [1.2] * (500 - at)) == [at]


def test_series_go_in_commit_order_and_keep_machines_and_branches_apart(project, cli):
    commits = [project.commit() for _ in range(6)]
    for index in (5, 0, 3, 1, 4, 2):
        project.git("checkout", "-q", commits[index])
        project.run(case(2.0 if index >= 3 else 1.0, nodes=10 + (index >= 2)))
        project.run(case(7.0, machine="two", cpu="Two"))
    project.git("switch", "-qc", "topic")
    project.night(case(9.0))
    project.git("switch", "-q", "main")

    found = json.loads(cli("history", "--results", project.results, "--json")[1])
    assert [each["values"] for each in found["series"]] == [[1, 1, 1, 2, 2, 2], [7] * 6]
    (change,) = found["change_points"]
    assert (change["commit"], change["before"], change["after"]) == (commits[3], 1, 2)
    text = cli("history", "--results", project.results)[1]
    assert f"(+100.0%) at {commits[3][:10]}; the artifact changed" in text
    assert history(project.results, "nodes").change_points["commit"].to_list() == [commits[2]]
