import pytest

from harness.verdicts import bisecting, retiming
from harness.verdicts.choosing import CaseFilter
from harness.verdicts.commits import CannotBuildError
from harness.verdicts.comparing import compare
from tests.verdicts.nights import Project, case, failure

GOOD, SLOW, BROKEN = case(1), case(1.2), None


def bisect(project, monkeypatch, rows):
    """`rows` has what each commit builds."""

    def build_at(runs, commit, *_):
        if rows[commit] is BROKEN:
            raise CannotBuildError("no zoo")
        return rows[commit]

    monkeypatch.setattr(bisecting, "build_at", build_at)
    good, *_, bad = rows
    project.run(rows[bad])
    return bisecting.bisect(project.results, good, bad, CaseFilter(), None, print)


@pytest.mark.parametrize(
    ("rows", "first_bad"),
    [
        ([GOOD, SLOW], 1),
        ([GOOD, GOOD, BROKEN, failure(), GOOD, GOOD, SLOW, SLOW], 6),
        ([GOOD, case(1, nodes=11), case(1, nodes=11), case(1.2, nodes=11)], 3),
        ([GOOD, GOOD, case(1, nodes=11), case(1, nodes=12)], 2),
        ([GOOD, SLOW, failure(), SLOW, failure("wrong"), failure("wrong")], 4),
    ],
)
def test_the_first_commit_with_the_fault_of_bad(project, monkeypatch, rows, first_bad):
    rows = {project.commit(): row for row in rows}
    assert bisect(project, monkeypatch, rows).first_bad.commit == list(rows)[first_bad]


def test_it_says_when_it_cannot_tell(project, monkeypatch):
    rows = {project.commit(): row for row in (GOOD, GOOD, BROKEN, SLOW, SLOW)}
    result = bisect(project, monkeypatch, rows)
    assert (result.first_bad, result.suspects) == (None, list(rows)[2:4])


def test_it_blames_nobody_if_bad_is_not_bad(project, monkeypatch):
    result = bisect(project, monkeypatch, {project.commit(): row for row in (GOOD, SLOW, case(1.001))})
    assert result.first_bad is None
    assert "BAD is not worse" in result.note


def test_it_looks_inside_a_merge(project, monkeypatch):
    rows = {project.commit(): GOOD}
    project.git("switch", "-qc", "topic")
    rows |= {project.commit(): row for row in (GOOD, SLOW, SLOW)}
    project.git("switch", "-q", "main")
    rows |= {project.commit(): GOOD}
    project.git("merge", "-q", "--no-edit", "topic")
    rows |= {project.commit(): SLOW, project.git("rev-parse", "HEAD~"): SLOW}
    rows |= {project.commit(): SLOW}
    assert bisect(project, monkeypatch, rows).first_bad.commit == list(rows)[2]


def test_a_lost_baseline_that_builds_other_bytes_gives_no_verdict(tmp_path, monkeypatch):
    project = Project(tmp_path / "project")
    project.night(GOOD)
    project.night(SLOW)
    monkeypatch.setattr(retiming, "build_at", lambda *_: SLOW)
    comparison = compare(project.results)
    assert (comparison.exit, comparison.cases[0].verdict) == (3, None)
    assert "is gone and cannot be rebuilt" in comparison.cases[0].notes[0]
