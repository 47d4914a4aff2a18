"""Calling a builder, and caching what it makes where that is safe."""

import contextlib
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from pydantic import ValidationError, validate_call

from harness.errors import InputError, describe
from harness.graph.loading import external_files, load
from harness.graph.saving import save
from harness.zoo.builders import BUILDERS
from harness.zoo.source_schema import Source
from harness.zoo.sources.shelf import digest, file_hash, file_hashes, open_shelf

_MODEL = "model.onnx"


def build(source: Source, zoo_folder: Path, base: Path | None) -> Path:
    zoo_folder = zoo_folder.absolute()
    recipe = _recipe(source, zoo_folder, base)
    with open_shelf("built", source.builder, source.args, source.label) as shelf:
        if recipe and (found := shelf.recall(recipe)):
            return found[0] / _MODEL
        with shelf.drafting() as draft, contextlib.chdir(zoo_folder):
            save(_call(source, zoo_folder, base), draft / _MODEL)
            folder = shelf.keep(draft, file_hashes(draft))
        if recipe:
            shelf.remember(recipe, folder)
        return folder / _MODEL


def _recipe(source: Source, zoo_folder: Path, base: Path | None) -> str | None:
    """A digest of all, besides its arguments, that decides the result. None if that is not known."""
    if source.builder in BUILDERS:
        code = BUILDERS[source.builder].fingerprint()
    elif source.cache:
        code = [file_hash(Path(inspect.getfile(inspect.unwrap(_function(source, zoo_folder)))))]
    else:
        return None  # A user's builder may read anything.
    return digest(code, _base_hashes(source.base, base) if source.base and base else None)


def _base_hashes(source: Source, path: Path) -> object:
    if not source.path:
        return path.parent.name  # On a shelf, this is the hash of all its files.
    if path.suffix != ".onnx":
        # A checkpoint is read together with the files around it, such as its configuration.
        return {each.name: file_hash(each) for each in path.parent.iterdir() if each.is_file()}
    return [file_hash(path.parent / name) for name in [path.name, *external_files(load(path))]]


def _function(source: Source, zoo_folder: Path) -> Callable[..., Any]:
    name = source.builder or ""
    if name in BUILDERS:
        return validate_call(pkgutil.resolve_name(BUILDERS[name].target))
    if str(zoo_folder) not in sys.path:
        sys.path.insert(0, str(zoo_folder))
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"cannot import the builder {name}: {describe(error)}") from error
    return function


def _call(source: Source, zoo_folder: Path, base: Path | None) -> ir.Model:
    try:
        made = _function(source, zoo_folder)(*([base] if base else []), **source.args)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        raise InputError(
            f"builder {source.builder}: {key} = {problem['input']!r}: {problem['msg']}"
        ) from error
    if isinstance(made, ir.Model):
        return made
    if isinstance(made, onnx.ModelProto):
        return ir.from_proto(made)
    if isinstance(made, str | os.PathLike):
        return load(zoo_folder / made)
    raise InputError(
        f"builder {source.builder} returned {type(made).__name__}, "
        "not an onnx_ir.Model, an onnx.ModelProto or a path"
    )
