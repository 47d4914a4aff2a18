"""A history on a terminal and as JSON."""

import json
from collections import defaultdict

import numpy as np
import polars as pl

from harness.report import units
from harness.report.columns import print_columns
from harness.verdicts.history import SERIES, Floats, History
from harness.verdicts.records import Key, Row

_BARS = "▁▂▃▄▅▆▇█"
_TREND_WIDTH = 24
_LEAST_TREND_SPAN = 0.2  # Of the top value, so that noise looks flat.
_MOST_CHANGES = 5


def print_history(history: History) -> None:
    changes = defaultdict(list)
    for change in history.change_points.iter_rows(named=True):
        changes[tuple(change[name] for name in SERIES)].append(change)
    several_machines = history.points["machine"].n_unique() > 1
    rows, lines = [], []
    for key, series in history.points.partition_by(SERIES, as_dict=True).items():
        values, name = series["value"].to_numpy(), str(Key(*key[:-1]))
        machine = f"{series['cpu'][0]} ({key[-1]})" if several_machines else ""
        ends = map(units.figure, (values[0], values[-1]))
        rows.append([name, machine, str(len(values)), *ends, _trend(values), str(len(changes[key]) or "")])
        lines += [
            f"{name}{machine and ' on ' + machine}: {_change(each)}" for each in changes[key][-_MOST_CHANGES:]
        ]
    figure = history.figure
    print_columns(["case", "machine", "runs", f"first {figure}", "last", "trend", "change points"], rows)
    print("\n".join(["", *map(units.printable, lines or ["No change points."])]))


def history_json(history: History) -> str:
    """The runs are listed once, and each point gives its run's position among them."""
    runs = history.points.select("position", "run", "commit").unique().sort("position")
    series = history.points.group_by(SERIES, maintain_order=True).agg(
        pl.first("cpu"), positions="position", values="value", carried="carried"
    )
    tables = {"runs": runs, "series": series, "change_points": history.change_points}
    fields = "".join(f', "{name}": {table.write_json()}' for name, table in tables.items())
    return f'{{"version": 1, "figure": {json.dumps(history.figure)}{fields}}}'


def _change(change: Row) -> str:
    before, after = change["before"], change["after"]
    share = f" ({after / before - 1:+.1%})" if before else ""
    where = change["commit"][:10] if change["commit"] else f"run {change['run']}"
    why = f"{', '.join(change['changed'])} changed" if change["changed"] else "same bytes and runtime"
    return f"{units.figure(before)} -> {units.figure(after)}{share} at {where}; {why}"


def _trend(values: Floats) -> str:
    means = np.array(
        [part.sum() / len(part) for part in np.array_split(values, min(len(values), _TREND_WIDTH))]
    )
    span = max(float(np.ptp(means)), _LEAST_TREND_SPAN * means.max()) or 1
    return "".join(_BARS[round(level)] for level in (means - means.min()) / span * (len(_BARS) - 1))
