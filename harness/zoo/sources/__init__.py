"""Turning a zoo entry's source into a model file on this machine."""

from pathlib import Path

from harness.errors import InputError
from harness.zoo.lock import Pin
from harness.zoo.schema import ModelEntry
from harness.zoo.source_schema import Source
from harness.zoo.sources.building import build
from harness.zoo.sources.downloading import Fetched, download
from harness.zoo.sources.shelf import OnProgress

__all__ = ["Fetched", "fetch", "local_file"]


def fetch(
    entry: ModelEntry, zoo_folder: Path, pin: Pin | None, on_progress: OnProgress | None = None
) -> Fetched:
    """The entry's model, downloaded as `pin` says or, with no pin, as it is now."""
    return _fetch(entry.source, zoo_folder, pin, on_progress)


def local_file(name: str, zoo_folder: Path) -> Path:
    path = (zoo_folder / name).absolute()
    if not path.is_file():
        raise InputError(f"{path}: {'a folder, not a file' if path.is_dir() else 'no such file'}")
    return path


def _fetch(
    source: Source, zoo_folder: Path, pin: Pin | None, on_progress: OnProgress | None, is_base: bool = False
) -> Fetched:
    if source.path:
        return Fetched(local_file(source.path, zoo_folder), None)
    if not source.builder:
        # A base may be a checkpoint rather than an ONNX file.
        return download(source, pin, on_progress, is_model=not is_base or source.label.endswith(".onnx"))
    if not source.base:
        return Fetched(build(source, zoo_folder, None), None)
    base = _fetch(source.base, zoo_folder, pin, on_progress, is_base=True)
    return Fetched(build(source, zoo_folder, base.path), base.pin)
