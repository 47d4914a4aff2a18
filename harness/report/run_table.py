"""One run on a terminal."""

import json
from collections.abc import Callable
from typing import Any

import polars as pl

from harness.report import units
from harness.report.columns import print_columns

Row = dict[str, Any]


def _latency(row: Row) -> str:
    return units.figure(row["latency_ms"]) + ("*" if row["timed_in"] not in (None, row["run"]) else "")


_FIGURES: dict[str, Callable[[Row], str]] = {
    "ms": _latency,
    "p90": lambda row: units.figure(row["p90_ms"]),
    "speed-up (95%)": lambda row: units.speedup(row["speedup"], row["speedup_low"], row["speedup_high"]),
    "error": lambda row: units.error(row["error"]),
    "nodes": lambda row: "" if row["nodes"] is None else f"{row['nodes']:,}",
    "file": lambda row: units.size(row["file_bytes"]),
    "peak RSS": lambda row: units.size(row["peak_rss_bytes"]),
}


def print_run(cases: pl.DataFrame) -> None:
    models = cases["model"].unique(maintain_order=True).to_list()
    rows = cases.sort(
        pl.col("model").cast(pl.Enum(models)), "point", "setting", maintain_order=True
    ).to_dicts()
    settings = cases["setting"].unique().to_list()
    columns = {name: [row[name] for row in rows] for name in ("model", "variant", "status")}
    for name, show in _FIGURES.items():
        cells = [show(row) for row in rows]
        width = max(map(len, [name, *cells]))
        columns[name.rjust(width)] = [cell and cell.rjust(width) for cell in cells]
    columns["at"] = [_where(row, with_setting=len(settings) > 1) for row in rows]
    colours = ["red" if row["failed"] else None for row in rows]
    print_columns(list(columns), list(zip(*columns.values(), strict=True)), colours)
    print()
    remarks = cases.select("model", "variant", "status", "stage", "cause", "note").unique(maintain_order=True)
    for model, variant, status, stage, cause, note in remarks.iter_rows():
        for remark in filter(None, (cause and f"{status} at {stage}: {cause}", note)):
            print(units.printable(f"{model} / {variant}: {remark}"))
    if (cases["timed_in"] != cases["run"]).any():
        print("* Carried over: the bytes, feeds, runtime, settings and hardware are unchanged.")
    built = len({(row["model"], row["variant"]) for row in rows if row["rebuilt"]})
    under = f" with {settings[0]}" if len(settings) == 1 else ""
    counts = f"{len(rows)} cases, {cases['failed'].sum()} failed, {built} variants built"
    print(f"Run {rows[0]['run']}{under}: {counts}.")


def _where(row: Row, with_setting: bool) -> str:
    dims = [f"{dim}={size}" for dim, size in json.loads(row["dims"] or "{}").items()]
    return " ".join([*dims, row["setting"]] if with_setting else dims)
