"""The user's own code and data, which lie under the zoo's folder."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.errors import InputError
from harness.zoo import Job, ModelEntry, Selection, Variant, Zoo

MOST_FILES = 20_000


def reads_users_files(variant: Variant) -> bool:
    """A user's pass may read anything, and a text among the options may name a file or a module."""
    return any(":" in name for name in variant.passes) or _holds_text(variant.options)


def _holds_text(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str)


def feed_files_digest(entry: ModelEntry, folder: Path) -> list[str]:
    return [_digest(folder / path) for path in entry.feed_files(folder)]


def user_files(zoo: Zoo, job: Job, selections: Sequence[Selection]) -> dict[str, Path]:
    """What tasks need of the zoo's folder, by relative name: Python files, feeds and the job's `ship`."""
    paths = [zoo.folder / path for each in selections for path in each.entry.feed_files(zoo.folder)]
    if zoo.operators or any(reads_users_files(variant) for each in selections for variant in each.variants):
        paths += _python_files(zoo.folder)
    for pattern in job.ship:
        if not (matches := [path for path in zoo.folder.glob(pattern) if path.is_file()]):
            raise InputError(f"job {job.name!r}: ship = {pattern!r} matches no file under {zoo.folder}")
        paths += matches
    return {os.path.relpath(path, zoo.folder): path for path in sorted(paths)}


def shippable(files: dict[str, Path]) -> dict[str, Path]:
    if len(files) > MOST_FILES:
        raise InputError(f"{len(files):,} files would go to the cluster; the limit is {MOST_FILES:,}")
    for name, path in files.items():
        if ".." in Path(name).parts:
            raise InputError(f"{path} is outside the zoo's folder, so it cannot go to the cluster")
    return files


def files_digest(files: dict[str, Path]) -> dict[str, str]:
    return {name: _digest(path) for name, path in files.items()}


def _digest(path: Path) -> str:
    if not path.is_file():
        return "missing"  # The step that reads it will say so.
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _python_files(folder: Path) -> Iterator[Path]:
    """Those that can be imported from `folder`, which leaves out hidden folders and environments."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name for name in folders if name.isidentifier() and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        yield from (Path(parent, name) for name in names if name.endswith(".py"))
