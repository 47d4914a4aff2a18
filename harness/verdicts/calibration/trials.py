"""Verdicts on known changes, taken in pieces whose counts add up."""

import itertools
import math
import secrets
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from harness.errors import InputError
from harness.files import replacing
from harness.graph.inputs import Point
from harness.runtime.settings import Settings
from harness.store.artifacts import Artifacts
from harness.store.models import put_model
from harness.store.provenance import this_machine
from harness.store.tables import DamagedTableError, parse_tables, verified_bytes, write_table
from harness.timing import Subject, Timer
from harness.verdicts.ab import Conditions, subjects
from harness.verdicts.calibration.neighbour import hungry_neighbour
from harness.verdicts.calibration.stacks import KINDS, write_stack
from harness.verdicts.measuring import measure
from harness.verdicts.statistics import Verdict

# The true slowdown in percent, and the blocks of the two sides.
BLOCKS = {0: (40, 40), 3: (33, 34), 5: (40, 42)}
_GROUP = {
    "machine": pl.String,
    "neighbour": pl.Boolean,
    "threads": pl.Int64,
    "run_size": pl.Int64,
    "models": pl.String,
    "slowdown": pl.Int64,
}
_OUTCOME = {"kind": pl.String, "verdict": pl.String, "ratio": pl.Float64, "seconds": pl.Float64}
_TRIALS = pl.Schema(_GROUP | _OUTCOME)


@dataclass(frozen=True)
class Piece:
    trials: int  # For each size of slowdown.
    slowdowns: Sequence[int] = tuple(BLOCKS)
    neighbour: bool = False
    threads: int = 1
    run_size: int = 1  # Each verdict is corrected as one of this many.
    seconds: float | None = None  # No trial begins after this.
    model: Path | None = None  # Timed against itself, in place of the built-in models.
    point: Point = field(default_factory=dict)


@dataclass(frozen=True)
class Tally:
    machine: str
    neighbour: bool
    threads: int
    run_size: int
    models: str
    slowdown: int
    trials: int
    verdicts: dict[str, int]
    mean_ratio: float
    spread: float  # The standard deviation of the ratios.
    median_seconds: float


def calibrate(piece: Piece, folder: Path | None, say: Callable[[str], None]) -> list[Tally]:
    """The counts of this piece or, given a folder to keep it in, of all the pieces there."""
    trials = _run(piece, say)
    return _tally(_add_piece(trials, folder) if folder else trials)


def _run(piece: Piece, say: Callable[[str], None]) -> pl.DataFrame:
    if unknown := set(piece.slowdowns) - set(BLOCKS):
        raise InputError(f"no slowdown of {unknown.pop()}%; choose from {', '.join(map(str, BLOCKS))}")
    if piece.threads > (cores := this_machine().cores):
        raise InputError(f"{piece.threads} threads need as many cores, and this machine has {cores}")
    deadline = time.monotonic() + (math.inf if piece.seconds is None else piece.seconds)
    rows = []
    with Timer() as timer, ExitStack() as stack:
        own = None
        if piece.model:
            own, *_ = stack.enter_context(subjects(piece.model, piece.model, Conditions(piece.point), say))
        if piece.neighbour:
            stack.enter_context(hungry_neighbour())
        for kind, slowdown in itertools.takewhile(lambda _: time.monotonic() < deadline, _plan(piece)):
            # New files for each trial, as on a real night: where a file lies in memory can matter.
            with tempfile.TemporaryDirectory(prefix="harness-") as folder:
                sides = _sides(own, kind, slowdown, Path(folder))
                base, head = (replace(side, settings=Settings(piece.threads)) for side in sides)
                result = measure(timer, base, head, cases=piece.run_size)
            verdict, ratio = result.latency.verdict, result.latency.ratio
            say(f"{kind} +{slowdown}%: {verdict}, {ratio - 1:+.2%}, in {result.seconds:.1f} s")
            models = kind if piece.model else "built-in"
            group = (this_machine().kind, piece.neighbour, piece.threads, piece.run_size, models, slowdown)
            rows.append((*group, kind, verdict, ratio, result.seconds))
    return pl.DataFrame(rows, schema=_TRIALS, orient="row")


def _add_piece(trials: pl.DataFrame, folder: Path) -> pl.DataFrame:
    if len(trials):
        with replacing(folder / f"piece-{secrets.token_hex(6)}.parquet") as draft:
            write_table(trials, draft)
    try:
        pieces = parse_tables([verified_bytes(path) for path in folder.glob("piece-*.parquet")], _TRIALS)
    except DamagedTableError as error:
        raise InputError(f"{folder}: {error}") from None
    return pieces.with_columns(pl.col("threads").fill_null(1))


def _tally(trials: pl.DataFrame) -> list[Tally]:
    groups = defaultdict(list)
    for row in trials.iter_rows(named=True):
        groups[tuple(row[name] for name in _GROUP)].append(row)
    return [
        Tally(
            **dict(zip(_GROUP, group, strict=True)),
            trials=len(rows),
            verdicts=dict(Counter(Verdict(row["verdict"]).value for row in rows)),
            mean_ratio=statistics.fmean(row["ratio"] for row in rows),
            spread=statistics.pstdev(row["ratio"] for row in rows),
            median_seconds=statistics.median(row["seconds"] for row in rows),
        )
        for group, rows in sorted(groups.items())
    ]


def _plan(piece: Piece) -> Iterator[tuple[str, int]]:
    """Interleaved, and begun at any kind, so that pieces which are cut short stay balanced."""
    first = secrets.randbelow(len(KINDS))
    for trial in range(first, first + piece.trials):
        if piece.model:
            yield piece.model.name, 0
        else:
            yield from ((KINDS[trial % len(KINDS)], slowdown) for slowdown in piece.slowdowns)


def _sides(own: Subject | None, kind: str, slowdown: int, folder: Path) -> tuple[Subject, Subject]:
    if own is None:
        base, head = BLOCKS[slowdown]
        return write_stack(kind, base, folder / "a.onnx"), write_stack(kind, head, folder / "b.onnx")
    artifacts = Artifacts(folder)
    digest = put_model(artifacts, own.model)
    first, second = (replace(own, model=artifacts.checkout(digest, folder / side)) for side in "ab")
    return first, second
