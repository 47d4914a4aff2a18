import random
import shutil

import pytest

from harness.errors import InputError
from harness.store.comparisons import read_comparisons
from harness.store.figures import FIGURES
from harness.verdicts.acceptances import acceptances_path, read_acceptances
from harness.verdicts.accepting import accept
from harness.verdicts.baselines import protected_artifacts
from harness.verdicts.choosing import CaseFilter
from harness.verdicts.comparing import Effort, compare
from tests.verdicts.nights import case, failure


def nights(project, *runs):
    """Each night's exit status. A night is a case or a list of them."""
    exits = []
    for cases in runs:
        project.night(*(cases if isinstance(cases, list) else [cases]))
        exits.append(compare(project.results).exit)
    return exits


def first(project, *names):
    return compare(project.results, *names).cases[0]


def accepted(project, **chosen):
    return accept(project.results, "on purpose", None, CaseFilter(**chosen), print)[1]


def test_a_first_run_is_the_baseline_and_equal_bytes_need_no_timing(project):
    project.night(case())
    assert first(project).outcome == "new"
    project.night(case(latency_ms=9.0, peak_rss_bytes=2**40))
    assert (first(project).verdict, first(project).pairs) == ("identical", 0)


def test_a_regression_stays_red_until_it_is_fixed(project):
    assert nights(project, case(1), case(1.1), case(1.1), case(1)) == [0, 1, 1, 0]


def test_losing_the_baseline_run_does_not_clear_a_regression(project):
    assert nights(project, case(1), case(1.1)) == [0, 1]
    shutil.rmtree(min((project.results / "runs").iterdir()))
    assert compare(project.results).exit == 3
    assert nights(project, case(1.1)) == [3]
    accepted(project)
    assert nights(project, case(1.1), case(1.2)) == [0, 1]


def test_small_slowdowns_add_up_even_beside_better_figures(project):
    assert nights(project, *(case(1.009**night, nodes=10 - night) for night in range(4))) == [0, 0, 0, 1]


def test_an_improvement_moves_the_baseline(project):
    assert nights(project, case(1), case(0.8), case(1)) == [0, 0, 1]
    assert nights(project, case(0.8, nodes=5), case(0.8, nodes=10)) == [0, 1]


def test_a_speedup_with_a_worse_figure_is_red_and_moves_nothing(project):
    assert nights(project, case(1), case(0.8, nodes=11), case(1)) == [0, 1, 0]


def test_every_figure_is_gated_in_its_own_direction(project):
    figures = [figure for figure in FIGURES if figure.name != "peak_rss_bytes"]
    project.night(case(**{figure.name: 10**6 for figure in figures}))
    project.night(case(**{figure.name: 2 * 10**6 for figure in figures}))
    assert {change.figure: change.worse for change in first(project).figures} == {
        figure.name: figure.better == "lower" for figure in figures
    }


def test_a_figure_is_gated_from_when_it_appears_and_may_not_vanish(project):
    assert nights(project, case(), case(macs=5), case(macs=6), case()) == [0, 0, 1, 1]


def test_error_has_a_tolerance_and_is_not_compared_across_machines(project):
    runs = case(error=0.01), case(error=0.011), case(error=0.02), case(error=0.02, machine="two")
    assert nights(project, *runs) == [0, 0, 1, 0]


def test_error_is_not_gated_while_it_is_mere_rounding(project):
    runs = case(error=2e-4), case(error=9e-4, lossy=False), case(error=9e-4, lossy=True)
    assert nights(project, *runs) == [0, 0, 1]


@pytest.mark.parametrize(
    ("head", "change"),
    [
        (failure(), "newly failing"),
        (failure("wrong"), "wrong"),
        (case(status="unverifiable"), "no longer checked"),
    ],
)
def test_a_worse_status_stays_red(project, head, change):
    assert nights(project, case(), head, head) == [0, 1, 1]
    assert first(project).change == change


def test_a_case_that_never_worked_is_failed_work_until_it_is_fixed(project):
    other = case(model="other")
    assert nights(project, [failure(), other], [failure(), other], [case(), other]) == [3, 3, 0]
    assert "fixed" in {each.change for each in compare(project.results).cases}
    assert nights(project, [case(1.1), other]) == [1]


def test_a_fix_that_comes_back_slower_is_red(project):
    assert nights(project, case(), failure(), case(1.1), case()) == [0, 1, 1, 0]


def test_a_run_that_measured_nothing_is_never_green(project):
    assert nights(project, case(status="unrunnable"), case(status="unrunnable")) == [3, 3]


def test_a_vanished_model_is_red_until_accepted(project):
    assert nights(project, [case(), case(model="old")], case(), case()) == [0, 1, 1]
    assert [each.status for each in accepted(project)] == ["removed"]
    assert nights(project, case(), case()) == [0, 0]


def test_a_partial_run_or_another_job_removes_nothing(project):
    project.night(case(), case(model="big"))
    project.night(case(), zoo_models=["net", "big"], only_models=["n*"])
    assert compare(project.results).exit == 0
    project.night(case(), zoo_models=["net", "big"], job="quick")
    assert compare(project.results).exit == 0
    project.night(case(), zoo_models=["net", "big"])
    assert compare(project.results).exit == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"speed": 1.1}, "a pass changed: fuse"),
        ({"speed": 1.1, "source": "other"}, "the model file changed"),
        ({"onnxruntime": "2.0.0"}, "onnxruntime changed from 1.0.0 to 2.0.0"),
        ({"threads": 1}, "the settings changed from threads=2"),
    ],
)
def test_the_cause_is_named_every_night_until_accepted(project, change, cause):
    project.night(case(threads=2))
    for _ in range(2):
        project.night(case(**{"threads": 2} | change))
        (only,) = compare(project.results).cases
        assert only.verdict == "slower"
        assert [each.startswith(cause) for each in only.causes] == [True]
    assert len(accepted(project)) == 1
    assert nights(project, case(**{"threads": 2} | change)) == [0]


def test_an_acceptance_covers_its_own_bytes_once(project):
    assert nights(project, case(1), case(1.1)) == [0, 1]
    assert len(accepted(project)) == 1
    assert accepted(project) == []
    assert first(project).outcome == "accepted"
    assert nights(project, case(1.1), case(1.1, onnxruntime="2.0.0"), case(1.2)) == [0, 1, 1]
    assert nights(project, case(1), case(1.1)) == [0, 1]


def test_a_revert_of_an_improvement_can_be_accepted(project):
    assert nights(project, case(1.2), case(1), case(0.8), case(1)) == [0, 0, 0, 1]
    accepted(project)
    assert nights(project, case(1)) == [0]


def test_an_accepted_failure_is_excused_until_it_has_worked_again(project):
    other = case(model="other")
    assert nights(project, [case(), other], [failure(), other]) == [0, 1]
    accepted(project)
    assert nights(project, [failure(), other], [case(), other], [failure(), other]) == [0, 0, 1]


def test_accept_takes_only_the_chosen_cases(project):
    nights(project, [case(), case(model="b")], [case(2), case(2, model="b")])
    assert [each.model for each in accepted(project, model="b")] == ["b"]
    assert compare(project.results).counts == {"regressed": 1, "accepted": 1}
    with pytest.raises(InputError, match="did you mean 'net'"):
        accepted(project, model="nett")


def test_an_acceptance_survives_a_squash(project):
    project.night(case())
    project.git("switch", "-qc", "topic")
    assert nights(project, case(macs=None, nodes=12)) == [1]
    accepted(project)
    project.commit()
    project.git("switch", "-q", "main")
    assert nights(project, case()) == [0]
    project.git("merge", "-q", "--squash", "topic")
    project.commit()
    project.git("branch", "-qD", "topic")
    assert nights(project, case(nodes=12), case(nodes=12), case(nodes=13)) == [0, 0, 1]


def test_a_branch_is_judged_from_its_merge_base(project):
    nights(project, case(1))
    project.git("branch", "topic")
    nights(project, case(0.5))
    project.git("switch", "-q", "topic")
    assert nights(project, case(1), case(0.8), case(0.9)) == [0, 0, 0]
    project.git("switch", "-q", "main")
    project.git("merge", "-q", "--no-edit", "topic")
    assert nights(project, case(0.8)) == [1]


def test_an_uncommitted_experiment_leaves_no_trace(project):
    nights(project, case(1))
    project.run(case(0.5), case(model="trial"), dirty=True)
    assert compare(project.results).exit == 0
    assert nights(project, case(1)) == [0]


def test_a_shallow_clone_uses_the_stored_runs_of_the_branch(project, tmp_path):
    nights(project, case(1), case(0.8))
    project.git("switch", "-qc", "elsewhere")
    nights(project, case(0.5))
    project.git("switch", "-q", "main")
    project.commit()
    project.night(case(1))
    project.git("clone", "-q", "--depth=1", f"file://{project.folder}", tmp_path / "clone")
    results = shutil.copytree(project.results, tmp_path / "clone" / "results")
    assert compare(results).cases[0].ratio == pytest.approx(1.25)
    shutil.rmtree(tmp_path / "clone" / ".git")
    assert compare(results).cases[0].ratio == pytest.approx(1.25)


def test_runs_outside_git_go_by_time(project):
    outside = {"commit": None, "branch": None, "dirty": None, "committed": None}
    project.run(case(1), **outside)
    project.run(case(1.1), **outside)
    assert compare(project.results).exit == 1


def test_two_zoos_may_share_a_results_folder(project):
    (project.folder / "other.toml").touch()
    project.night(case(model="theirs"), zoo="../other.toml")
    assert nights(project, case()) == [0]


def test_base_and_head_may_be_a_commit_branch_tag_or_run(project):
    run = project.night(case(1))
    project.git("tag", "-am", "Release", "v1")
    commit = project.git("rev-parse", "--short", "HEAD")
    project.night(case(1.1))
    assert {first(project, base, "main").verdict for base in (run, run[:15], "v1", commit, "HEAD~1")} == {
        "slower"
    }
    assert first(project, "main", "v1").verdict == "faster"
    project.commit()
    for name, message in (("HEAD", "nearest ancestor"), ("--all", "is no commit"), ("HEAD~1", "no other")):
        with pytest.raises(InputError, match=message):
            compare(project.results, name)


def test_inconclusive_gets_a_larger_budget_and_fails_the_third_time(project, monkeypatch):
    monkeypatch.setenv("PRETEND", "noisy")
    assert nights(project, case(1), case(1.001), case(1.001), case(1.002)) == [0, 0, 0, 3]
    assert read_comparisons(project.results)["pairs"].to_list() == [None, 16, 32, 64]


def test_a_noisy_night_does_not_clear_a_regression(project, monkeypatch):
    assert nights(project, case(1), case(1.03)) == [0, 1]
    monkeypatch.setenv("PRETEND", "noisy")
    assert nights(project, case(1.03)) == [1]


def test_same_is_carried_over_for_the_same_bytes_only(project, monkeypatch):
    nights(project, case(1), case(1.001))
    monkeypatch.setenv("PRETEND", "noisy")
    assert first(project).verdict == "same"
    assert compare(project.results, effort=Effort(again=True)).cases[0].verdict == "inconclusive"
    project.night(case(1.002))
    assert first(project).verdict == "inconclusive"


def test_gc_is_told_of_each_branch_baseline_and_of_acceptances(project):
    nights(project, case(1.0), case(0.9))
    project.git("switch", "-qc", "topic")
    nights(project, case(2.0))
    accepted(project)
    project.git("switch", "-q", "main")
    nights(project, case(0.8), case(0.7), case(3.0), case(4.0))
    assert protected_artifacts(project.results) == {"0.9", "2.0", "0.7", "feeds"}


def test_damaged_acceptances_and_comparisons_never_crash(project, capsys):
    nights(project, case(1), case(1.1))
    accepted(project)
    path, rng = acceptances_path(project.zoo), random.Random(0)
    whole, refused = path.read_bytes(), 0
    for _ in range(200):
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at] + rng.randbytes(1) + whole[at + rng.randrange(9) :])
        try:
            read_acceptances(path)
        except InputError:
            refused += 1
    assert refused > 100
    path.write_bytes(whole.replace(b"version = 1", b"version = 2"))
    with pytest.raises(InputError, match="newer"):
        compare(project.results)
    stored = max((project.results / "comparisons").iterdir())
    whole = stored.read_bytes()
    for at in rng.sample(range(len(whole)), 20):
        stored.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert len(read_comparisons(project.results)) == 1
    assert capsys.readouterr().err.count("is damaged") == 20
