"""Reading finished runs."""

import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from harness.errors import InputError
from harness.store.folder import RUNS, set_aside
from harness.store.schema import TABLES
from harness.store.tables import DamagedTableError, parse_tables, verified_bytes

# A run that has lost one of its other tables is still a good baseline.
_ESSENTIAL = ("run", "cases")


def results(folder: str | os.PathLike[str] = "results", table: str = "cases") -> pl.DataFrame:
    """A table of every finished run in `folder`, oldest run first."""
    if table not in TABLES:
        raise InputError(f"there is no table {table!r}; choose from {', '.join(TABLES)}")
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: no such results folder")
    return read(Path(folder), table)


def run_ids(folder: Path) -> list[str]:
    """Oldest first: an id begins with the time of the run's start."""
    return sorted(path.name for path in (folder / RUNS).glob("[!.]*/"))


def find_run(folder: Path, run: str | None) -> str:
    """The run whose id begins or ends with `run`, or else the last one."""
    found = [each for each in run_ids(folder) if not run or each.startswith(run) or each.endswith(run)]
    if not found:
        raise InputError(f"{folder}: there is no finished run" + (f" {run!r}" if run else ""))
    if run and len(found) > 1:
        raise InputError(f"{folder}: {run!r} could be any of {len(found)} runs; give more of the id")
    return found[-1]


def read(
    folder: Path, table: str, runs: Sequence[str] | None = None, columns: Sequence[str] | None = None
) -> pl.DataFrame:
    """A table of some runs or of all. What is damaged is named, set aside and left out."""
    contents = []
    for run in run_ids(folder) if runs is None else runs:
        path = folder / RUNS / run / f"{table}.parquet"
        try:
            if table in _ESSENTIAL or path.exists():
                contents.append(verified_bytes(path))
        except DamagedTableError as error:
            set_aside(folder, path.parent if table in _ESSENTIAL else path, str(error))
    return parse_tables(contents, TABLES[table], columns)
