"""How a task gets at artifacts and the user's files: directly, or through the driver's node."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.files import cache_folder
from harness.store.artifacts import Artifacts
from harness.store.folder import SCRATCH, untracked

_NODE_CACHE_DAYS = 7


@dataclass(frozen=True)
class Depot:
    """On the driver's machine, where the results folder and the zoo's are at hand."""

    results: Path
    zoo_folder: Path

    @property
    def artifacts(self) -> Artifacts:
        return Artifacts(self.results)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        # Not the system's temporary folder, which is often in memory.
        with tempfile.TemporaryDirectory(dir=untracked(self.artifacts.results, SCRATCH)) as folder:
            yield Path(folder)

    def checkout(self, digest: str, scratch: Path) -> Path:
        return self.artifacts.checkout(digest, scratch)

    def user_folder(self, scratch: Path) -> Path:
        return self.zoo_folder

    def publish(self, digest: str) -> None:
        """See that an artifact put in `artifacts` is in the results folder, as it is here."""


@dataclass(frozen=True)
class RemoteDepot(Depot):
    """On a node that shares no file system with the driver, and keeps a cache of chunks by hash."""

    ask_driver: Callable[..., Any]  # Calls a method of the driver's `Artifacts`.
    user_files: str | None

    @property
    def artifacts(self) -> Artifacts:
        return Artifacts(_node_cache())

    def checkout(self, digest: str, scratch: Path) -> Path:
        cache = self.artifacts
        manifest = self.ask_driver("manifest", digest)
        for chunk in cache.lacking(manifest.chunks):
            cache.put_chunk(self.ask_driver("chunk", chunk))
        cache.put_manifest(digest, manifest)
        return cache.checkout(digest, scratch)

    def user_folder(self, scratch: Path) -> Path:
        if self.user_files is None:
            return scratch
        self.checkout(self.user_files, scratch)
        return scratch / self.user_files

    def publish(self, digest: str) -> None:
        manifest = self.artifacts.manifest(digest)
        for chunk in self.ask_driver("lacking", manifest.chunks):
            self.ask_driver("put_chunk", self.artifacts.chunk(chunk))
        self.ask_driver("put_manifest", digest, manifest)


def prune_node_cache() -> None:
    """Drop what no task on this node has used lately. The driver has it all."""
    for path in _node_cache().rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file() and time.time() - path.stat().st_mtime > _NODE_CACHE_DAYS * 24 * 3600:
                path.unlink()


def _node_cache() -> Path:
    return cache_folder() / "node"
