"""A comparison in words, for every format. Users' names in them are plain text, not yet escaped."""

from collections.abc import Sequence

from harness.report import units
from harness.verdicts.records import CaseResult, Comparison, FigureChange, OperatorChange, Outcome
from harness.verdicts.statistics import Verdict

COLUMNS = ("case", "outcome", "latency", "change", "interval", "can see", "ms")
QUIET = (Outcome.UNCHANGED, Outcome.NEW)


def title(comparison: Comparison) -> str:
    commit = f" at {comparison.head_commit[:10]}" if comparison.head_commit else ""
    return f"Run {comparison.head_run}{commit} against {comparison.base or 'its baselines'}"


def summary(comparison: Comparison) -> list[str]:
    counts = comparison.counts
    lines = [(", ".join(f"{count} {outcome}" for outcome, count in counts.items()) or "No cases") + "."]
    if comparison.measured_nothing:
        lines.append("Nothing was measured, or nothing that both runs have.")
    elif not comparison.base and all(case.base_run is None for case in comparison.cases):
        lines.append("No earlier run is among its ancestors: this first run is the baseline.")
    if Outcome.REGRESSED in counts and not comparison.base:
        lines.append("A regression stays until it is fixed, or accepted with `harness accept --reason ...`.")
    return lines + comparison.notes


def cells(case: CaseResult) -> list[str]:
    """One for each of COLUMNS."""
    outcome = (
        f"{case.outcome} ({case.change})" if case.change and case.outcome != Outcome.NEW else case.outcome
    )
    timed = ["", "", "", ""]
    if case.pairs and case.ratio and case.low and case.high and case.detectable:
        milliseconds = f"{units.figure(case.base_ms)} -> {units.figure(case.head_ms)}"
        timed = [percent(case.ratio), interval(case.low, case.high), f"{case.detectable:.1%}", milliseconds]
    return [str(case.key), str(outcome), str(case.verdict or ""), *timed]


def details(case: CaseResult) -> list[str]:
    """What happened, and then why."""
    lines = [*case.notes, *map(_figure, sorted(case.figures, key=lambda change: not change.worse))]
    if case.outcome != Outcome.UNCHANGED:
        lines += [f"cause: {cause}" for cause in case.causes]
        lines += explanation(case.structure, case.operators)
        if case.base_run and case.outcome != Outcome.NEW:
            commit = f" at {case.base_commit[:10]}" if case.base_commit else ""
            lines.append(f"baseline: run {case.base_run}{commit}")
    return lines


def explanation(structure: str | None, operators: Sequence[OperatorChange]) -> list[str]:
    lines = [f"structure: {structure}"] if structure else []
    return lines + [
        f"operator {each.op}: {units.figure(each.base_ms)} -> {units.figure(each.head_ms)} ms, "
        f"{each.base_nodes} -> {each.head_nodes} nodes"
        for each in operators
    ]


def headline(case: CaseResult) -> str:
    """All that is wrong, in one line."""
    parts = [str(case.change or "")]
    if case.ratio and case.verdict not in (Verdict.IDENTICAL, Verdict.SAME):
        parts.append(f"{case.verdict} {percent(case.ratio)}")
    parts += [_figure(change) for change in case.figures if change.worse]
    return "; ".join(filter(None, parts)) or next(iter(case.notes), str(case.outcome))


def percent(ratio: float) -> str:
    return f"{ratio - 1:+.1%}"


def interval(low: float, high: float) -> str:
    return f"{percent(low)} to {percent(high)}"


def _figure(change: FigureChange) -> str:
    before, after = (
        "unknown" if value is None else f"{value:,.0f}" if float(value).is_integer() else f"{value:.4g}"
        for value in (change.base, change.head)
    )
    return f"{change.figure}: {before} -> {after} ({'worse' if change.worse else 'better'})"
