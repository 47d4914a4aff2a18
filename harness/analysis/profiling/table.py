"""A profile's rows as a frame and as a file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from harness.analysis.profiling.counting import COUNTS
from harness.errors import InputError
from harness.files import replacing

_INTEGERS = pl.List(pl.Int64)
_COLUMNS: dict[str, Any] = {
    "node": pl.String,
    "op": pl.String,
    **dict.fromkeys(COUNTS, pl.Int64),
    **dict.fromkeys(("input_shapes", "output_shapes"), pl.List(_INTEGERS)),
    **dict.fromkeys(("in_channels", "out_channels"), pl.Int64),
    **dict.fromkeys(("kernel", "stride", "dilation", "padding"), _INTEGERS),
    "groups": pl.Int64,
    "bias": pl.Boolean,
    "prunable": pl.Boolean,
    "sensitivity": pl.Float64,
    "note": pl.String,
}
_ON_REQUEST: dict[str, Any] = {
    "zero_share": pl.Float64,
    "two_of_four": pl.Boolean,
    "sparse_macs": pl.Int64,
    "microseconds": pl.Float64,
    "macs_per_second": pl.Float64,
}
SUFFIXES = (".csv", ".json", ".parquet")


def to_frame(rows: Sequence[dict[str, Any]]) -> pl.DataFrame:
    schema = _COLUMNS | {name: dtype for name, dtype in _ON_REQUEST.items() if rows and name in rows[0]}
    if any((row[name] or 0) >= 2**63 for row in rows for name in COUNTS):
        raise InputError("at this point a node's count does not fit in 64 bits")
    # polars builds nested lists from Python one by one, which takes longer than the whole profile.
    return pl.read_json(json.dumps(rows).encode(), schema=schema)


def write_rows(rows: Sequence[dict[str, Any]], path: Path) -> None:
    """As CSV, JSON or Parquet, by the suffix."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: a profile is written as {', '.join(SUFFIXES)}")
    frame = to_frame(rows)
    with replacing(path) as draft:
        if suffix == ".parquet":
            frame.write_parquet(draft)
        elif suffix == ".json":
            frame.write_json(draft)
        else:
            _for_spreadsheets(frame).write_csv(draft)


def _for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    """Lists become JSON, and a quote keeps a name from being run as a formula."""
    lists = [
        pl.Series(
            name, [None if cell is None else json.dumps(cell) for cell in frame[name].to_list()], pl.String
        )
        for name, dtype in frame.schema.items()
        if isinstance(dtype, pl.List)
    ]
    return frame.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1"), *lists)
