"""Turning a zoo entry's source into a model file on this machine."""

from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError
from harness.zoo.cache.shelf import OnProgress
from harness.zoo.lock import Pin
from harness.zoo.schema import ModelEntry
from harness.zoo.sources.building import build
from harness.zoo.sources.downloading import download_root


@dataclass(frozen=True)
class Fetched:
    path: Path
    pin: Pin | None  # None if nothing of it is downloaded.


def fetch(
    entry: ModelEntry, zoo_folder: Path, pin: Pin | None, on_progress: OnProgress | None = None
) -> Fetched:
    """The entry's model, downloaded as `pin` says or, with no pin, as it is now."""
    *builders, root = entry.source.chain
    if root.path:
        path, pin = local_file(root.path, zoo_folder), None
    elif root.builder:
        path, pin = build(root, zoo_folder, None), None
    else:
        path, pin = download_root(entry.source, pin, on_progress)
    for source in reversed(builders):
        path = build(source, zoo_folder, path)
    return Fetched(path, pin)


def local_file(name: str, zoo_folder: Path) -> Path:
    path = (zoo_folder / name).absolute()
    if not path.is_file():
        raise InputError(f"{path}: {'a folder, not a file' if path.is_dir() else 'no such file'}")
    return path
