"""Stored comparisons, each `comparisons/<id>.parquet`, with a row a case. See docs/verdicts.md."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from harness.files import replacing
from harness.store.folder import set_aside
from harness.store.schema import CASE_KEY
from harness.store.tables import DamagedTableError, parse_tables, verified_bytes, write_table

COMPARISONS = "comparisons"

_TEXT, _NUMBER, _WHOLE, _FLAG = pl.String(), pl.Float64(), pl.Int64(), pl.Boolean()
SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("comparison", "head_run", "head_commit", "base", *CASE_KEY, "family"), _TEXT),
        **dict.fromkeys(("outcome", "change", "base_status", "head_status", "verdict"), _TEXT),
        **dict.fromkeys(("ratio", "low", "high", "confidence", "detectable"), _NUMBER),
        "pairs": _WHOLE,
        **dict.fromkeys(("gate", "base_ms", "head_ms"), _NUMBER),
        "figures": pl.List(pl.Struct({"figure": _TEXT, "base": _NUMBER, "head": _NUMBER, "worse": _FLAG})),
        "causes": pl.List(_TEXT),
        "structure": _TEXT,
        "operators": pl.List(
            pl.Struct(
                {
                    "op": _TEXT,
                    "base_nodes": _WHOLE,
                    "head_nodes": _WHOLE,
                    "base_ms": _NUMBER,
                    "head_ms": _NUMBER,
                }
            )
        ),
        "notes": pl.List(_TEXT),
        **dict.fromkeys(("base_run", "base_commit", "base_artifact", "head_artifact", "question"), _TEXT),
        "advances": _FLAG,
    }
)


def write_comparison(results: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{secrets.token_hex(3)}"
    frame = pl.DataFrame([{**row, "comparison": name} for row in rows], schema=SCHEMA)
    with replacing(results / COMPARISONS / f"{name}.parquet") as draft:
        write_table(frame, draft)


def read_comparisons(results: Path, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """Oldest first. A damaged one is named, set aside and left out."""
    contents = []
    for path in sorted((results / COMPARISONS).glob("[!.]*.parquet")):
        try:
            contents.append(verified_bytes(path))
        except DamagedTableError as error:
            set_aside(results, path, str(error))
    return parse_tables(contents, SCHEMA, columns)


def latest_of_each_run(comparisons: pl.DataFrame) -> pl.DataFrame:
    """The rows of each run's last comparison with its default baselines."""
    by_default = comparisons.filter(pl.col("base").is_null())
    return by_default.filter(pl.col("comparison") == pl.col("comparison").max().over("head_run"))
