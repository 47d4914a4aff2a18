"""A run in progress. It appears under `runs/` in one step, whole, and is never written again."""

import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from harness.store.folder import PENDING, RUNS, untracked

if TYPE_CHECKING:
    import polars as pl

_TIME_FORMAT = "%Y%m%dT%H%M%S.%fZ"


@dataclass(frozen=True)
class PendingRun:
    results: Path
    id: str
    resumed: bool

    @property
    def folder(self) -> Path:
        return self.results / PENDING / self.id

    @property
    def started(self) -> datetime:
        return datetime.strptime(self.id.partition("-")[0], _TIME_FORMAT).replace(tzinfo=UTC)

    def publish(self, tables: Mapping[str, "pl.DataFrame"]) -> None:
        from harness.store.tables import write_table

        draft = self.folder / "tables"
        draft.mkdir(exist_ok=True)
        for name, frame in tables.items():
            write_table(frame, draft / f"{name}.parquet")
        (self.results / RUNS).mkdir(exist_ok=True)
        draft.rename(self.results / RUNS / self.id)
        shutil.rmtree(self.folder)


@contextmanager
def pending_run(results: Path, request: str, resume: bool) -> Iterator[PendingRun]:
    """Begin a run or, with `resume`, take up the last abandoned one that was begun for `request`."""
    pending = untracked(results, PENDING)
    earlier = sorted(pending.glob(f"*/{request}.request"), reverse=True) if resume else []
    unfinished = [path.parent.name for path in earlier if not (results / RUNS / path.parent.name).exists()]
    fresh = f"{datetime.now(UTC):{_TIME_FORMAT}}-{secrets.token_hex(3)}"
    for run in [*unfinished, fresh]:
        with claim(pending / run) as claimed:
            if claimed:
                (pending / run / f"{request}.request").touch()
                yield PendingRun(results, run, resumed=run != fresh)
                return


@contextmanager
def claim(folder: Path) -> Iterator[bool]:
    """Hold a pending run's folder; False if a live process has it. The system frees it on any death."""
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()
