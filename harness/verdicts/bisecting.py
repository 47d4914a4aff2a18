"""Finding the commit at which a case went bad."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from harness.errors import InputError
from harness.store.comparisons import read_comparisons
from harness.store.status import TIMED
from harness.timing import Timer
from harness.timing.environments import installed_version
from harness.verdicts.baselines import StoredCases
from harness.verdicts.choosing import CaseFilter
from harness.verdicts.commits import CannotBuildError, build_at
from harness.verdicts.comparing import compare
from harness.verdicts.differences import PEAK_MEMORY, causes, figure_changes, status_rank, timed_content
from harness.verdicts.lineage import Runs
from harness.verdicts.measuring import Budget
from harness.verdicts.records import Key, Outcome, Row, settings_of
from harness.verdicts.retiming import CannotTimeError, Retimed, Retimer
from harness.verdicts.statistics import Verdict


class Mark(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Step:
    commit: str
    subject: str
    mark: Mark
    why: str


@dataclass
class Bisection:
    case: Key
    steps: list[Step] = field(default_factory=list)
    first_bad: Step | None = None
    suspects: list[str] = field(default_factory=list)  # Where it cannot tell, the commits that are left.
    causes: list[str] = field(default_factory=list)
    note: str | None = None


def bisect(
    results: Path, good: str, bad: str, chosen: CaseFilter, seconds: float | None, say: Callable[[str], None]
) -> Bisection:
    runs = Runs(results)
    good, bad = (runs.commit(name) or runs.named(name)[-1]["commit"] or name for name in (good, bad))
    if good == bad or runs.git("merge-base", "--is-ancestor", good, bad) is None:
        raise InputError(f"GOOD ({good[:10]}) must be an ancestor of BAD ({bad[:10]}) in this clone")
    run, case = _choose_case(runs, good, bad, chosen, say)
    result = Bisection(Key.of(case))
    with Timer() as timer:
        most_steps = int(runs.git("rev-list", "--count", f"{good}..{bad}") or 1).bit_length() + 1
        judge = _Judge(Retimer(runs, timer, say), run, case, most_steps, Budget(seconds))
        try:
            judge.learn_symptom(good, bad)
        except (CannotBuildError, CannotTimeError) as error:
            result.note = str(error)
            return result
        _search(runs, good, bad, judge, result, say)
    return result


def _search(
    runs: Runs, good: str, bad: str, judge: "_Judge", result: Bisection, say: Callable[[str], None]
) -> None:
    steps: dict[str, Step] = {}
    goods, commit = [good], bad
    while True:
        subject = runs.git("log", "-1", "--no-show-signature", "--format=%s", commit) or ""
        step = steps[commit] = Step(commit, subject, *judge.mark(commit))
        say(f"{commit[:10]} {step.mark}: {step.why}")
        goods += [commit] if step.mark == Mark.GOOD else []
        bad = commit if step.mark == Mark.BAD else bad
        # Git lists first the commits that best halve what is left, merges and all.
        listed = runs.git("rev-list", "--bisect-all", bad, "--not", *goods, "--") or ""
        left = [line.split()[0] for line in listed.splitlines()]
        if not (untried := [each for each in left if each not in steps]):
            break
        commit = untried[0]
    result.steps = list(steps.values())
    if left == [bad]:
        result.first_bad, result.causes = steps[bad], judge.causes(bad)
    else:
        result.suspects = (runs.git("rev-list", "--reverse", bad, "--not", *goods, "--") or "").split()
        result.note = "the commits before the first known bad one could not be judged"


class _Judge:
    """Tells whether a commit shows what is wrong with BAD: its status, else its latency, else its figures."""

    def __init__(self, retimer: Retimer, run: Row, case: Row, cases: int, budget: Budget) -> None:
        self._retimer, self._run, self._case, self._cases, self._budget = retimer, run, case, cases, budget
        self._rows: dict[str, Row] = {}
        self._retimed: dict[tuple[str, ...], Retimed] = {}

    def learn_symptom(self, good: str, bad: str) -> None:
        self._good, self._bad = self._row(good), self._row(bad)
        if self._good["failed"]:
            raise CannotBuildError(f"the case already fails at GOOD: {self._good['cause']}")
        self._by_status = status_rank(self._bad) > status_rank(self._good)
        if self._by_status:
            return
        retimed = self._retime(self._bad)
        self._by_latency = retimed is not None and retimed.measurement.latency.verdict == Verdict.SLOWER
        self._figures = set() if self._by_latency else self._worse_figures(self._bad, retimed)
        if not self._by_latency and not self._figures:
            verdict = retimed.measurement.latency.verdict if retimed else Verdict.IDENTICAL
            raise CannotTimeError(
                f"BAD is not worse than GOOD when both are built and timed here (latency: {verdict}); "
                "if it was, look at onnxruntime, the job's settings, the machine and files outside git"
            )

    def mark(self, commit: str) -> tuple[Mark, str]:
        try:
            row = self._row(commit)
            if status_rank(row) > status_rank(self._good):
                alike = self._by_status and _failure(row) == _failure(self._bad)
                return Mark.BAD if alike else Mark.SKIPPED, f"{row['status']}: {row['cause']}"
            if self._by_status:
                return Mark.GOOD, row["status"]
            if self._by_latency:
                return self._mark_latency(row)
            worse = self._figures & self._worse_figures(
                row, self._retime(row) if PEAK_MEMORY in self._figures else None
            )
            return (
                (Mark.BAD, f"worse {', '.join(sorted(worse))}") if worse else (Mark.GOOD, "figures no worse")
            )
        except (CannotBuildError, CannotTimeError) as error:
            return Mark.SKIPPED, str(error)

    def causes(self, commit: str) -> list[str]:
        row = self._row(commit)
        retimed = self._retimed.get(timed_content(row))
        return causes(self._good, row, ({}, {})) + (
            [retimed.structure] if retimed and retimed.structure else []
        )

    def _mark_latency(self, row: Row) -> tuple[Mark, str]:
        known = timed_content(row) in self._retimed and row is not self._bad
        if (retimed := self._retime(row)) is None:
            return Mark.GOOD, "the same bytes as GOOD, so not timed"
        latency = retimed.measurement.latency
        mark = {Verdict.SLOWER: Mark.BAD, Verdict.INCONCLUSIVE: Mark.SKIPPED}.get(latency.verdict, Mark.GOOD)
        return mark, f"{latency.verdict}, {latency.ratio - 1:+.1%}" + known * " (bytes already timed)"

    def _worse_figures(self, row: Row, retimed: Retimed | None) -> set[str]:
        changes = [*figure_changes(self._good, row), retimed.memory if retimed else None]
        return {change.figure for change in changes if change and change.worse}

    def _retime(self, row: Row) -> Retimed | None:
        content = timed_content(row)
        if content == timed_content(self._good) or not {row["status"], self._good["status"]} <= set(TIMED):
            return None
        if content not in self._retimed:
            gated = row | {"gate": self._case["gate"]}
            self._retimed[content] = self._retimer.retime(self._good, gated, self._cases, self._budget)
        return self._retimed[content]

    def _row(self, commit: str) -> Row:
        """Built here even if it has a run, so that nothing but the commit differs between rows."""
        if commit not in self._rows:
            key, settings = Key.of(self._case), settings_of(self._case)
            built = build_at(self._retimer.runs, commit, self._run, key, settings)
            self._rows[commit] = dict.fromkeys(self._case) | built | {"onnxruntime": installed_version()}
        return self._rows[commit]


def _failure(row: Row) -> tuple[str, ...]:
    """A commit that fails in another way, such as by a syntax error, hides whether it has this fault."""
    exception = (row["cause"] or "").split(":")
    return row["status"], row["stage"], *(part.strip() for part in exception if part.endswith("Error"))


def _choose_case(
    runs: Runs, good: str, bad: str, chosen: CaseFilter, say: Callable[[str], None]
) -> tuple[Row, Row]:
    """The run and the row of the one case that was named or, among several, of the first that regressed."""
    run = ([each for each in runs.all if each["commit"] == bad] or [runs.latest()])[-1]
    rows = StoredCases(runs.results, [run["run"]]).of(run)
    keys = chosen.among(rows)
    if len(keys) != 1:
        stored = read_comparisons(runs.results).filter(head_run=run["run"], outcome=Outcome.REGRESSED.value)
        regressed = {Key.of(row) for row in stored.iter_rows(named=True)}
        if not regressed and {good, bad} <= {each["commit"] for each in runs.all}:
            cases = compare(runs.results, good, run["run"], say=say).cases
            regressed = {case.key for case in cases if case.outcome == Outcome.REGRESSED}
        # With nothing to go by, a model's one variant is a likelier subject than its original.
        variants = [key for key in keys if key.variant != "original"]
        likely = [key for key in keys if key in regressed] or (variants if len(variants) == 1 else [])
        if not likely:
            shown = "; ".join(map(str, keys[:10]))
            raise InputError(f"choose a case with --model, --variant, --point and --setting, among: {shown}")
        others = f", the first of {len(likely)} that regressed" if len(likely) > 1 else ""
        say(f"bisecting {likely[0]}{others}")
        keys = likely
    return run, rows[keys[0]]
