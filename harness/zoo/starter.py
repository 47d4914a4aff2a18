"""Writing a zoo for a user's own model files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import tomli_w

from harness.errors import InputError
from harness.files import replacing
from harness.graph.inputs import free_dims, graph_inputs
from harness.graph.loading import load
from harness.zoo.documents import as_written
from harness.zoo.feeds import Feeder
from harness.zoo.reading import load_zoo
from harness.zoo.schema import Zoo

_HEADER = """\
# Paths are relative to this file. `harness run` measures every model here.

[variants]  # name = passes in order; `original` always exists
fused = ["fuse"]
"""


def add_models(zoo_path: Path, given: Sequence[Path]) -> dict[str, Path]:
    """Write a new zoo, or append to one, and return the models that were not in it yet."""
    zoo = load_zoo(zoo_path) if zoo_path.exists() else None
    text = zoo_path.read_bytes().decode() if zoo else _HEADER
    new = _named(_new_files(given, zoo), set(zoo.models if zoo else ()))
    variants = ["fused"] if zoo is None or "fused" in zoo.variants else []
    newline = "\r\n" if "\r\n" in text else "\n"
    for name, path in new.items():
        lines = ["", *_entry(name, path, zoo_path.absolute().parent, variants), ""]
        text += ("" if text.endswith("\n") else newline) + newline.join(lines)
    if new:
        with replacing(zoo_path.resolve()) as draft:
            draft.write_bytes(text.encode())
            try:
                load_zoo(draft)
            except InputError as error:
                cause = str(error).replace(f"{draft}: ", "")
                raise InputError(f"{zoo_path}: left as it was, since adding to it gives: {cause}") from error
    return new


def _new_files(given: Iterable[Path], zoo: Zoo | None) -> Iterator[Path]:
    entries = zoo.models.values() if zoo else ()
    seen = {_absolute(zoo.folder / each.source.path) for each in entries if zoo and each.source.path}
    for path in given:
        files = _models_below(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path}: there is no .onnx file in this folder")
        for file in map(_absolute, files):
            if file not in seen:
                seen.add(file)
                yield file


def _absolute(path: Path) -> Path:
    # A link to a model stays a link: Git LFS and DVC may point it elsewhere at the next commit.
    return path.parent.resolve() / path.name


def _models_below(folder: Path) -> list[Path]:
    """Hidden folders and virtual environments are left out: the onnx package alone has dozens of models."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        found += [Path(parent, name) for name in files if name.lower().endswith(".onnx") and name[0] != "."]
    return sorted(found)


def _named(files: Iterable[Path], taken: set[str]) -> dict[str, Path]:
    """Each file under its stem or, where that is not its alone, under its folder's name too."""
    files = list(files)
    stems = [file.stem for file in files]
    named: dict[str, Path] = {}
    for file in files:
        is_plain = stems.count(file.stem) == 1 and file.stem not in taken
        name = wanted = file.stem if is_plain else f"{file.parent.name}-{file.stem}"
        count = 1
        while name in taken or name in named:
            count += 1
            name = f"{wanted}-{count}"
        named[name] = file
    return named


def _entry(name: str, path: Path, folder: Path, variants: list[str]) -> Iterator[str]:
    model = load(path)
    yield f"[models.{as_written(name)}]"
    yield f"source = {{ path = {_toml(Path(os.path.relpath(path, folder.resolve())).as_posix())} }}"
    inputs = graph_inputs(model)
    try:
        point = Feeder(model).complete({})
    except InputError as error:
        yield f"# To do: {' '.join(str(error).split())}"
        point = {}
    # The names that the model leaves out are written down, so that they can be changed.
    unnamed = {
        each.name: each.dims
        for each in inputs
        if each.dims and [str(dim) for dim in each.dims] != [str(dim) for dim in each.value.shape or ()]
    }
    if unnamed:
        yield f"inputs = {_toml(unnamed)}"
    if point and free_dims(inputs):
        yield "# These sizes are a guess: give the ones that you run it at, and their inclusive ranges."
        yield f"points = [{_toml(point)}]"
        yield f"# dims = {_toml({dim: (size, 2 * size) for dim, size in point.items()})}"
    yield f"variants = {_toml(variants)}"


def _toml(value: object) -> str:
    """On one line, which tomli_w does not offer for tables and arrays."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{as_written(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").removesuffix("\n")
