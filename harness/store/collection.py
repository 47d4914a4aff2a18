"""Bounding the artifact store. Tables are never touched."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from harness.store.artifacts import Artifacts, MissingArtifactError
from harness.store.folder import CACHE, PENDING, SCRATCH
from harness.store.pending import no_run_in_progress
from harness.store.reading import read

IDLE_DAYS = 14


@dataclass(frozen=True)
class Collected:
    kept_bytes: int
    freed_bytes: int


def collect(results: Path, most_bytes: int, baselines: Callable[[], Iterable[str]]) -> Collected:
    """Keep the baselines whatever their size, then the most recently used artifacts that fit."""
    store = Artifacts(results)
    with no_run_in_progress(results):
        sizes = {path.name: path.stat().st_size for path in store.folder.glob("chunks/*/*")}
        protected = set(baselines())
        digests, chunks, kept_bytes = set[str](), set[str](), 0
        for digest in [*protected, *_most_recent_first(results)]:
            with suppress(MissingArtifactError):
                more = (store.manifest(digest).chunks - chunks) & sizes.keys()
                more_bytes = sum(sizes[chunk] for chunk in more)
                if digest in protected or kept_bytes + more_bytes <= most_bytes:
                    digests.add(digest)
                    chunks |= more
                    kept_bytes += more_bytes
        # Manifests first: an interruption must not leave one that has lost its chunks.
        for path in [*store.folder.glob("manifests/*"), *store.folder.glob("chunks/*/*")]:
            if path.stem not in (digests if path.parent.name == "manifests" else chunks):
                path.unlink()
        for path in _idle(results):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    return Collected(kept_bytes, sum(sizes.values()) - kept_bytes)


def _most_recent_first(results: Path) -> list[str]:
    cases = read(results, "cases", columns=["artifact", "feeds", "source"]).reverse()
    digests = cases.select(digest=pl.concat_list(pl.all()).explode())["digest"]
    return digests.drop_nulls().unique(maintain_order=True).to_list()


def _idle(results: Path) -> Iterator[Path]:
    """Abandoned runs and remembered steps that nothing has used lately, and what killed runs left."""
    now = time.time()
    for name, days in ((PENDING, IDLE_DAYS), (CACHE, IDLE_DAYS), (SCRATCH, 1)):
        for path in (results / name).glob("[!.]*"):
            if path.name != "lock" and now - path.stat().st_mtime > days * 24 * 3600:
                yield path
