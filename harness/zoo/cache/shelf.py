"""The cache of one source: a folder for each version of it, checked by hash before it is used."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from harness.files import cache_folder, replacing

OnProgress = Callable[[int, int], None]  # Bytes done, and in all (0 if unknown), of the current file.

_KEEP_UNUSED_SECONDS = 14 * 24 * 3600


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_hashes(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_hash(path) for path in files}


class Shelf:
    """Folders are named by the hash of their files. An alias, such as a commit, remembers one of them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def holding(self, hashes: dict[str, str]) -> Path | None:
        found = self._intact(digest(hashes))
        return found[0] if found else None

    def remember(self, alias: str, kept: Path) -> None:
        with replacing(self.folder / f"{digest(alias)}.alias") as note:
            note.write_text(kept.name)

    def recall(self, alias: str) -> tuple[Path, dict[str, str]] | None:
        name = self._remembered(alias)
        return self._intact(name) if name else None

    def remembers(self, alias: str) -> bool:
        return self._remembered(alias) is not None

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        # The name is fixed, so that what a killed process left goes with the next try.
        draft = self.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        (draft / "files").mkdir(parents=True)
        try:
            yield draft / "files"
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def keep(self, draft: Path, hashes: dict[str, str]) -> Path:
        kept = self.folder / digest(hashes)
        if not self.holding(hashes):
            shutil.rmtree(kept, ignore_errors=True)
            draft.rename(kept)
        self._drop_unused()
        return kept

    def _remembered(self, alias: str) -> str | None:
        note = self.folder / f"{digest(alias)}.alias"
        name = note.read_bytes().decode("ascii", "replace") if note.is_file() else ""
        return name if name.isalnum() and self.folder / name in self.folder.iterdir() else None

    def _intact(self, name: str) -> tuple[Path, dict[str, str]] | None:
        folder = self.folder / name
        hashes = file_hashes(folder)
        if not hashes or digest(hashes) != name:
            return None
        folder.touch()
        return folder, hashes

    def _drop_unused(self) -> None:
        for folder in self.folder.iterdir():
            if folder.is_dir() and time.time() - folder.stat().st_mtime > _KEEP_UNUSED_SECONDS:
                shutil.rmtree(folder)


def shelf_of(kind: str, *identity: object) -> Shelf:
    return Shelf(cache_folder() / kind / digest(*identity))


@contextmanager
def open_shelf(kind: str, *identity: object) -> Iterator[Shelf]:
    """One process at a time, so that two workers never download or build the same thing."""
    shelf = shelf_of(kind, *identity)
    shelf.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(shelf.folder / "lock"):
        yield shelf
