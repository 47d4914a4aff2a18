"""Accepting what a comparison reported, so that it becomes the baseline."""

from collections.abc import Callable
from pathlib import Path

from harness.errors import InputError
from harness.store.comparisons import latest_of_each_run, read_comparisons
from harness.verdicts.acceptances import REMOVED, Acceptance, acceptances_path, add_acceptances
from harness.verdicts.baselines import Matched, replay
from harness.verdicts.choosing import CaseFilter
from harness.verdicts.comparing import compare
from harness.verdicts.differences import figure_changes
from harness.verdicts.lineage import Runs
from harness.verdicts.records import Key, Outcome


def accept(
    results: Path, reason: str, head: str | None, chosen: CaseFilter, say: Callable[[str], None]
) -> tuple[Path, list[Acceptance]]:
    """Accept the chosen cases that are red in a run. Returns the file, and what was added to it."""
    if not reason.strip():
        raise InputError("give a --reason: it is what the next reader of the file will have")
    runs = Runs(results)
    run = runs.named(head)[-1] if head else runs.latest()
    if not runs.zoo(run).exists():
        raise InputError(f"{runs.zoo(run)}: the run's zoo is not there, and acceptances are kept beside it")
    if latest_of_each_run(read_comparisons(results)).filter(head_run=run["run"]).is_empty():
        compare(results, head=run["run"], say=say)
    stored = read_comparisons(results)
    judged = latest_of_each_run(stored).filter(head_run=run["run"]).to_dicts()
    red = {Key.of(row) for row in judged if row["outcome"] in (Outcome.REGRESSED, Outcome.FAILED)}
    matches = replay(runs, runs.before(run), run, stored).match(run)
    wanted = red.intersection(chosen.among([match.key for match in matches]))
    new = [
        _acceptance(each, run["run"], reason)
        for each in matches
        if each.key in wanted and not each.acceptance
    ]
    path = acceptances_path(runs.zoo(run))
    if new:
        add_acceptances(path, new)
    return path, new


def _acceptance(match: Matched, run: str, reason: str) -> Acceptance:
    head, base = match.head, match.base
    content = {name: head[name] for name in ("status", "artifact", "feeds", "onnxruntime")} if head else {}
    figures = {}
    if head and base and head["artifact"] == base["artifact"]:
        figures = {each.figure: each.head for each in figure_changes(base, head) if each.head is not None}
    fields = {**match.key._asdict(), "status": REMOVED, **content}
    return Acceptance(**fields, figures=figures, since=run, reason=reason.strip())
