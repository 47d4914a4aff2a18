"""Comparisons, duels, bisections and calibrations on a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.report import comparison_words as words
from harness.report import units
from harness.report.columns import print_columns
from harness.verdicts.records import Comparison, Outcome
from harness.verdicts.statistics import Verdict

if TYPE_CHECKING:
    from harness.verdicts.ab import Duel
    from harness.verdicts.bisecting import Bisection
    from harness.verdicts.calibration.trials import Tally

_STYLES = {
    Outcome.REGRESSED: "red",
    Outcome.FAILED: "red",
    Outcome.INCONCLUSIVE: "yellow",
    Outcome.IMPROVED: "green",
}
_MOST_QUIET_ROWS = 20


def print_comparison(comparison: Comparison, everything: bool = False) -> None:
    """Of a large run, only the cases that changed or were timed."""
    cases = comparison.cases
    if not everything and len(cases) > _MOST_QUIET_ROWS:
        cases = [case for case in cases if case.outcome not in words.QUIET or case.pairs]
    _print(words.title(comparison), "")
    print_columns(
        words.COLUMNS, [words.cells(case) for case in cases], [_STYLES.get(c.outcome) for c in cases]
    )
    for case in cases:
        if lines := words.details(case):
            _print("", str(case.key), *(f"  {line}" for line in lines))
    if hidden := len(comparison.cases) - len(cases):
        _print(f"{hidden} identical or new cases are not listed; --all lists them.")
    _print("", *words.summary(comparison))


def print_duel(duel: "Duel") -> None:
    if duel.verdict == Verdict.IDENTICAL:
        _print("identical: equal bytes under one runtime need no timing")
        return
    point = " ".join(f"{dim}={size}" for dim, size in duel.point.items())
    _print(
        f"{duel.verdict}: B takes {words.percent(duel.ratio)} ({words.interval(duel.low, duel.high)}, "
        f"{100 * duel.confidence:.4g}% confidence) against A; the gate is {100 * duel.gate:g}%",
        f"A {units.figure(duel.base_ms)} ms, B {units.figure(duel.head_ms)} ms" + (point and f" at {point}"),
        f"{duel.pairs} pairs of processes could have seen a change of {duel.detectable:.1%}",
        *words.explanation(duel.structure, duel.operators),
    )


def print_bisection(result: "Bisection") -> None:
    if step := result.first_bad:
        _print(f"{result.case}: the first bad commit is {step.commit} {step.subject}", f"  {step.why}")
        _print(*(f"  cause: {cause}" for cause in result.causes))
    else:
        _print(f"{result.case}: cannot tell: {result.note}")
        _print(*(f"  it could be {commit}" for commit in result.suspects))


def print_tallies(tallies: Sequence["Tally"]) -> None:
    verdicts = [verdict for verdict in Verdict if verdict != Verdict.IDENTICAL]
    names = [
        "machine",
        "neighbour",
        "threads",
        "run size",
        "models",
        "truth",
        "trials",
        *verdicts,
        "mean",
        "sd",
        "median s",
    ]
    rows = [
        [
            *(each.machine, "hungry" if each.neighbour else "none", each.threads, each.run_size, each.models),
            *(f"+{each.slowdown}%", each.trials, *(each.verdicts.get(verdict, 0) for verdict in verdicts)),
            *(f"{each.mean_ratio - 1:+.2%}", f"{each.spread:.2%}", f"{each.median_seconds:.1f}"),
        ]
        for each in tallies
    ]
    print_columns(names, [list(map(str, row)) for row in rows])


def _print(*lines: str) -> None:
    for line in lines:
        print(units.printable(line))
