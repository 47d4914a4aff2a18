"""A run in progress. It appears under `runs/` in one step, whole, and is never written again."""

import fcntl
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import InputError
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
    with _locked(pending, fcntl.LOCK_SH):
        earlier = sorted(pending.glob(f"*/{request}.request"), reverse=True) if resume else []
        fresh = f"{datetime.now(UTC):{_TIME_FORMAT}}-{secrets.token_hex(3)}"
        for run in [*(path.parent.name for path in earlier), fresh]:
            (pending / run).mkdir(exist_ok=True)
            with _locked(pending / run, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_ours:
                if is_ours and not (results / RUNS / run).exists():
                    (pending / run / f"{request}.request").touch()
                    yield PendingRun(results, run, resumed=run != fresh)
                    return


@contextmanager
def no_run_in_progress(results: Path) -> Iterator[None]:
    """Runs that begin meanwhile wait."""
    with _locked(untracked(results, PENDING), fcntl.LOCK_EX | fcntl.LOCK_NB) as is_ours:
        if not is_ours:
            raise InputError(f"{results}: a run is in progress; try again when it has ended")
        yield


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[bool]:
    """False if a live process has the folder. The system frees the lock on any death."""
    with (folder / "lock").open("a+") as file:
        try:
            fcntl.flock(file, how)
            is_ours = True
        except BlockingIOError:
            is_ours = False
        yield is_ours
