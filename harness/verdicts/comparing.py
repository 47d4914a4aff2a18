"""Judging every case of a run against its baseline."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path

import polars as pl

from harness.errors import InputError
from harness.store.comparisons import read_comparisons, write_comparison
from harness.store.provenance import this_machine
from harness.store.reading import read
from harness.store.status import TIMED
from harness.timing import Timer
from harness.verdicts.baselines import Ledger, Matched, StoredCases, replay
from harness.verdicts.differences import PEAK_MEMORY, causes, figure_changes, status_change, timed_content
from harness.verdicts.lineage import Ancestor, Runs
from harness.verdicts.measuring import Budget
from harness.verdicts.records import CaseResult, Comparison, Key, OperatorChange, Outcome, Row, StatusChange
from harness.verdicts.retiming import CannotTimeError, Retimer
from harness.verdicts.statistics import IDENTICAL, Verdict

_INCONCLUSIVE_LIMIT = 3
_MOST_DOUBLINGS = 3
_WORSE = (
    StatusChange.NEWLY_FAILING,
    StatusChange.WRONG,
    StatusChange.NO_LONGER_CHECKED,
    StatusChange.REMOVED,
)
_LATENCY_FIELDS = (
    "ratio",
    "low",
    "high",
    "confidence",
    "detectable",
    "pairs",
    "base_ms",
    "head_ms",
    "structure",
)


@dataclass(frozen=True)
class Effort:
    seconds: float | None = None  # For one verdict.
    again: bool = False  # Time even what an earlier comparison settled as `same`.


def compare(
    results: Path,
    base: str | None = None,
    head: str | None = None,
    effort: Effort = Effort(),
    say: Callable[[str], None] = lambda _: None,
) -> Comparison:
    """Compare a run with `base`, or else with each case's default baseline, and store the comparison."""
    runs, stored = Runs(results), read_comparisons(results)
    head_run = runs.named(head)[-1] if head else runs.latest()
    ancestors = runs.before(head_run)
    ledger = _ledger_of(runs, base, head_run) if base else replay(runs, ancestors, head_run, stored)
    matches = ledger.match(head_run)
    rewrites = cache(partial(_rewrites, results))
    cases = [_without_timing(match, rewrites) for match in matches]

    related = [head_run["run"], *(ancestor.run["run"] for ancestor in ancestors)]
    earlier = _by_key(
        stored.filter(pl.col("head_run").is_in(related)), [case.key for case in cases if case.question]
    )
    waiting = [
        (case, match)
        for case, match in zip(cases, matches, strict=True)
        if case.question and (effort.again or not _carry_over(case, earlier[case.key]))
    ]
    with Timer() as timer:
        for number, (case, match) in enumerate(waiting, 1):
            say(f"timing {number}/{len(waiting)}: {case.key}")
            _time(case, match, Retimer(runs, timer, say), len(waiting), effort, earlier[case.key])
    for case in cases:
        _conclude(case, earlier[case.key])

    cases.sort(key=lambda case: (list(Outcome).index(case.outcome), case.key))
    timed = [match for match in matches if match.head and match.head["status"] in TIMED]
    nothing = not any(match.base or match.last or not base for match in timed)
    notes = _notes(runs, head_run, named=bool(head), left_out=len(set(ledger.standings) - _keys(matches)))
    comparison = Comparison(head_run["run"], head_run["commit"], base, cases, notes, nothing)
    heading = {"head_run": head_run["run"], "head_commit": head_run["commit"], "base": base}
    write_comparison(results, [asdict(case) | heading for case in cases])
    return comparison


def _ledger_of(runs: Runs, base: str, head: Row) -> Ledger:
    """A commit may have several runs, such as one a job. Each case has its last."""
    chosen = [run for run in runs.named(base) if run["run"] != head["run"]]
    if not chosen:
        raise InputError(f"{base!r} names the run to be judged, {head['run']}; there is no other to compare")
    ledger = Ledger(StoredCases(runs.results, [head["run"], *(run["run"] for run in chosen)]))
    for run in chosen:
        ledger.record(Ancestor(run, on_trunk=True), {})
    for standing in ledger.standings.values():
        standing.baseline = None if standing.last["failed"] else standing.last
    return ledger


def _without_timing(
    match: Matched, rewrites: Callable[[str], dict[tuple[str, str], dict[str, int]]]
) -> CaseResult:
    """All that the stored rows can say. It gets a `question` if the latency must be timed."""
    head, base = match.head, match.base
    case = CaseResult(*match.key, family=(head or match.last or {})["family"])
    if before := base or match.last:
        case.base_run, case.base_commit = before["run"], before["commit"]
        case.base_status, case.base_artifact = before["status"], before["artifact"]
    if head is None:
        case.change = StatusChange.REMOVED
    else:
        case.head_status, case.head_artifact, case.gate = head["status"], head["artifact"], head["gate"]
        case.change = status_change(before, head) if before else StatusChange.ADDED
        if case.change is None and match.last and match.last["failed"]:
            case.notes.append("it failed in the run before")
            case.change = StatusChange.FIXED
        if head["cause"] and (head["failed"] or case.change in _WORSE):
            case.notes.append(f"{head['status']} at the {head['stage']} stage: {head['cause']}")
    if match.acceptance:
        case.outcome = Outcome.ACCEPTED
        case.notes.append(f"accepted: {match.acceptance.reason}")
    elif head and head["failed"]:
        case.outcome = Outcome.FAILED
    elif head and match.lost:
        case.outcome = Outcome.FAILED
        case.notes.append(
            "it had regressed, and the run of its baseline has gone; restore that, or accept it"
        )
    elif head and not base:
        case.outcome = Outcome.NEW
    if head and base:
        applied = [rewrites(row["run"]).get(match.key[:2], {}) for row in (base, head)]
        case.causes = causes(base, head, (applied[0], applied[1]))
        _compare_rows(case, base, head)
    return case


def _compare_rows(case: CaseResult, base: Row, head: Row) -> None:
    if not head["failed"]:
        case.figures = figure_changes(base, head)
    if head["note"] and any(change.head is None for change in case.figures):
        case.notes.append(head["note"])
    if base["status"] not in TIMED or head["status"] not in TIMED or case.outcome == Outcome.ACCEPTED:
        return
    if timed_content(base) == timed_content(head):
        vars(case).update(asdict(IDENTICAL))
    else:
        inputs = (timed_content(base), timed_content(head), head["gate"], this_machine().kind)
        case.question = hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]


def _carry_over(case: CaseResult, earlier: Sequence[Row]) -> bool:
    """A baseline stays put after `same`; timing the same bytes every night would invite a false alarm."""
    asked = [row for row in earlier if row["question"] == case.question]
    if not asked or asked[-1]["verdict"] != Verdict.SAME:
        return False
    if any(change["figure"] == PEAK_MEMORY for change in asked[-1]["figures"]):
        return False
    vars(case).update({name: asked[-1][name] for name in _LATENCY_FIELDS}, verdict=Verdict.SAME)
    case.notes.append("not timed again: an earlier comparison settled these very bytes on this machine")
    return True


def _time(
    case: CaseResult, match: Matched, retimer: Retimer, cases: int, effort: Effort, earlier: Sequence[Row]
) -> None:
    assert match.base is not None and match.head is not None
    budget = Budget(effort.seconds, factor=2 ** min(_inconclusive_streak(case, earlier), _MOST_DOUBLINGS))
    try:
        retimed = retimer.retime(match.base, match.head, cases, budget)
    except CannotTimeError as error:
        case.outcome = Outcome.FAILED
        case.notes.append(str(error))
        return
    vars(case).update(asdict(retimed.measurement.latency))
    case.base_ms, case.head_ms = retimed.measurement.milliseconds
    case.structure, case.operators = retimed.structure, retimed.operators
    case.figures += [retimed.memory] if retimed.memory else []


def _conclude(case: CaseResult, earlier: Sequence[Row]) -> None:
    if case.outcome in (Outcome.ACCEPTED, Outcome.NEW):
        return
    settled = [r for r in earlier if r["question"] == case.question and r["verdict"] != Verdict.INCONCLUSIVE]
    unsettled = case.verdict == Verdict.INCONCLUSIVE or (case.question and case.verdict is None)
    if still_slower := bool(unsettled and settled and settled[-1]["verdict"] == Verdict.SLOWER):
        case.notes.append(f"these very bytes were {settled[-1]['ratio'] - 1:.1%} slower before, and stay red")
        case.operators = [OperatorChange(**each) for each in settled[-1]["operators"]]
    worse = any(change.worse for change in case.figures)
    if case.verdict == Verdict.SLOWER or still_slower or worse or case.change in _WORSE:
        case.outcome = Outcome.REGRESSED
    elif case.verdict == Verdict.INCONCLUSIVE:
        times = _inconclusive_streak(case, earlier) + 1
        case.outcome = Outcome.FAILED if times >= _INCONCLUSIVE_LIMIT else Outcome.INCONCLUSIVE
        case.notes.append(
            f"inconclusive {times} times in a row; try a quieter machine, a larger --seconds or a wider gate"
            if times >= _INCONCLUSIVE_LIMIT
            else "it gets twice the budget next time"
        )
    elif case.outcome != Outcome.FAILED:
        gained = case.figures or (case.change == StatusChange.FIXED and case.base_status != case.head_status)
        # A slowdown inside the gate must not ride into the baseline on a better figure, or it never adds up.
        case.advances = case.verdict == Verdict.FASTER or bool(gained and (case.low or 1) <= 1)
        if case.advances or case.figures or case.change == StatusChange.FIXED:
            case.outcome = Outcome.IMPROVED


def _inconclusive_streak(case: CaseResult, earlier: Sequence[Row]) -> int:
    on_this_baseline = (row for row in reversed(earlier) if row["base_run"] == case.base_run)
    return len(
        list(itertools.takewhile(lambda row: row["verdict"] == Verdict.INCONCLUSIVE, on_this_baseline))
    )


def _by_key(comparisons: pl.DataFrame, keys: Sequence[Key]) -> dict[Key, list[Row]]:
    """The earlier verdicts of some cases, oldest first."""
    rows = defaultdict(list)
    models = pl.col("model").is_in([key.model for key in keys])
    for row in comparisons.filter(models, pl.col("verdict").is_not_null()).iter_rows(named=True):
        rows[Key.of(row)].append(row)
    return rows


def _keys(matches: Sequence[Matched]) -> set[Key]:
    return {Key.of(row) for match in matches for row in (match.head, match.last) if row}


def _rewrites(results: Path, run: str) -> dict[tuple[str, str], dict[str, int]]:
    counts: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for row in read(results, "rewrites", [run]).filter(outcome="applied").iter_rows(named=True):
        counts[row["model"], row["variant"]][row["rule"]] = row["count"]
    return counts


def _notes(runs: Runs, head: Row, *, named: bool, left_out: int) -> list[str]:
    notes = []
    checked_out = runs.commit("HEAD")
    if not named and checked_out and checked_out != head["commit"]:
        notes.append(f"The checked-out commit, {checked_out[:10]}, has no run: this is about the last run.")
    if head["dirty"]:
        notes.append("The run had uncommitted changes.")
    if left_out:
        notes.append(f"{left_out} earlier cases were no part of this run, and are not judged.")
    return notes
