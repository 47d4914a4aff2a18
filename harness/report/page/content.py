"""What the report shows: the last result of each case at one commit, with its verdict and its past."""

from collections import defaultdict
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import polars as pl

from harness.analysis.memory.drawing import draw_plan
from harness.store.comparisons import read_comparisons
from harness.store.reading import read
from harness.store.schema import CASE_KEY, PLAN_COLUMNS
from harness.store.status import Status
from harness.verdicts.history import SERIES, History, history
from harness.verdicts.lineage import Runs
from harness.verdicts.records import CaseResult, FigureChange, Key, OperatorChange, Outcome, Row
from harness.zoo import ORIGINAL

_NEEDS_ATTENTION = (Outcome.REGRESSED, Outcome.FAILED, Outcome.INCONCLUSIVE)


@dataclass(frozen=True)
class Content:
    head: Row
    runs: list[str]
    uncompared: list[str]
    worse: list[CaseResult]
    better: list[CaseResult]
    families: dict[str, list[Row]]
    failures: list[Row]
    plans: list[tuple[str, str]]  # A case's name, and its drawing.
    chart: dict[str, Any]
    change_points: list[Row]


def gather(results: Path, head: str | None) -> Content:
    runs = Runs(results)
    last = runs.named(head)[-1] if head else runs.latest()
    # A family at a time makes several runs of one commit.
    alike = ("commit", "dirty", "zoo")
    ids = [
        run["run"]
        for run in runs.all
        if run["run"] <= last["run"] and all(run[each] == last[each] for each in alike)
    ]
    still_in_zoo = read(results, "run", [last["run"]], ["zoo_models"])["zoo_models"].explode().to_list()
    cases = read(results, "cases", ids).filter(pl.col("model").is_in(still_in_zoo))
    cases = cases.unique(CASE_KEY, keep="last", maintain_order=True)
    shown = sorted(set(cases["run"]))
    verdicts, compared = _verdicts(results, cases, shown)
    rows = _with_best(cases).to_dicts()
    families = defaultdict(list)
    for row in rows:
        row["verdict"] = verdicts.get(Key.of(row))
        row["name"] = str(Key.of(row))
        families[row["family"]].append(row)
    in_order = sorted(verdicts.values(), key=lambda case: (list(Outcome).index(case.outcome), case.key))
    chart, change_points = _past(history(results, head=last["run"]), runs)
    return Content(
        head=last,
        runs=shown,
        uncompared=[run for run in shown if run not in compared],
        worse=[case for case in in_order if case.outcome in _NEEDS_ATTENTION],
        better=[case for case in in_order if case.outcome in (Outcome.IMPROVED, Outcome.ACCEPTED)],
        families=dict(families),
        failures=[row for row in rows if row["cause"] or row["note"]],
        plans=_plans(results, rows, shown),
        chart=chart,
        change_points=change_points,
    )


def _verdicts(results: Path, cases: pl.DataFrame, runs: list[str]) -> tuple[dict[Key, CaseResult], set[str]]:
    """Each case's verdict from its own run's last comparison, by default baselines where there is one."""
    stored = read_comparisons(results).filter(pl.col("head_run").is_in(runs))
    preferred = pl.col("comparison").sort_by(pl.col("base").is_null(), "comparison").last().over("head_run")
    stored = stored.filter(pl.col("comparison") == preferred).sort("head_run", maintain_order=True)
    run_of = {Key.of(row): row["run"] for row in cases.select("run", *CASE_KEY).iter_rows(named=True)}
    verdicts = {}
    for row in stored.iter_rows(named=True):
        if row["head_run"] >= run_of.get(Key.of(row), ""):
            row["figures"] = [FigureChange(**each) for each in row["figures"]]
            row["operators"] = [OperatorChange(**each) for each in row["operators"]]
            verdicts[Key.of(row)] = CaseResult(**{each.name: row[each.name] for each in fields(CaseResult)})
    return verdicts, set(stored["head_run"])


def _with_best(cases: pl.DataFrame) -> pl.DataFrame:
    """Mark the fastest variant whose outputs were found within budget, if it surely passes the gate."""
    is_original = pl.col("variant") == ORIGINAL.name
    gain = (
        pl.when(pl.col("status") != Status.OK)
        .then(None)
        .when(is_original)
        .then(1.0)
        .when(pl.col("error").is_not_null(), pl.col("speedup_low") > 1 + pl.col("gate"))
        .then("speedup")
    )
    place = ("model", "point", "setting")
    return cases.with_columns(
        best=((gain == gain.max().over(place)) & (pl.len().over(place) > 1)).fill_null(False)
    )


def _plans(results: Path, rows: list[Row], runs: list[str]) -> list[tuple[str, str]]:
    """For originals, best variants and regressions: all of them would make the page too heavy."""
    wanted = {
        (row["run"], row["model"], row["variant"], row["point"])
        for row in rows
        if row["variant"] == ORIGINAL.name
        or row["best"]
        or (row["verdict"] and row["verdict"].outcome == Outcome.REGRESSED)
    }
    return [
        (
            f"{plan['model']}/{plan['variant']} {plan['point']}",
            draw_plan(zip(*(plan[column] for column in PLAN_COLUMNS), strict=True)),
        )
        for plan in read(results, "plans", runs).iter_rows(named=True)
        if (plan["run"], plan["model"], plan["variant"], plan["point"]) in wanted
    ]


def _past(past: History, runs: Runs) -> tuple[dict[str, Any], list[Row]]:
    """The chart's data, and the change points, the newest first."""
    labels = {
        run["run"]: [(run["commit"] or run["run"])[:8], run["subject"] or "", f"{run['started']:%Y-%m-%d}"]
        for run in runs.all
    }
    grouped = past.points.group_by(SERIES, maintain_order=True).agg(
        pl.col("cpu").first(), "position", pl.col("value").round_sig_figs(4)
    )
    several_machines = past.points["machine"].n_unique() > 1
    series: dict[tuple[str, ...], Row] = {}
    for row in grouped.iter_rows(named=True):
        name = str(Key.of(row)) + (f" on {row['cpu']} ({row['machine'][:6]})" if several_machines else "")
        series[_series_of(row)] = {"name": name, "x": row["position"], "y": row["value"], "changes": []}
    change_points = past.change_points.sort("position", descending=True, maintain_order=True).to_dicts()
    for row in change_points:
        series[_series_of(row)]["changes"].append(row["position"])
        row |= {"name": series[_series_of(row)]["name"], "label": labels[row["run"]]}
    at = {position: labels[run] for position, run in past.points.select("position", "run").unique().rows()}
    return {"series": list(series.values()), "commits": at}, change_points


def _series_of(row: Row) -> tuple[str, ...]:
    return tuple(row[column] for column in SERIES)
