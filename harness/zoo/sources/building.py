"""Calling a builder, and caching what it makes where that is safe."""

import contextlib
import inspect
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from pydantic import ValidationError, validate_call

from harness.errors import InputError
from harness.graph.loading import external_files, load
from harness.graph.saving import save
from harness.passes.registry import import_object
from harness.zoo.builders import BUILDERS
from harness.zoo.cache.recipes import identity, our_recipes
from harness.zoo.cache.shelf import digest, file_hash, file_hashes, open_shelf
from harness.zoo.source_schema import Source

_MODEL = "model.onnx"


def build(source: Source, zoo_folder: Path, base: Path | None) -> Path:
    zoo_folder = zoo_folder.absolute()
    ours = BUILDERS.get(source.builder or "")
    recipes = []  # A user's builder may read anything, so by default nothing identifies its result.
    if ours or source.cache:
        base_hashes = _base_hashes(source.base, base) if source.base and base else None
        recipes = our_recipes(ours, base_hashes) if ours else [digest(_code(source, zoo_folder), base_hashes)]
    with open_shelf("built", *identity(source)) as shelf:
        if recipes and (found := shelf.recall(recipes[0])):
            return found[0] / _MODEL
        if ours and ours.versions() is None:
            raise InputError(f"the builder {source.builder} needs torch: install harness's `export` extra")
        with shelf.drafting() as draft, contextlib.chdir(zoo_folder):
            save(_call(source, zoo_folder, base), draft / _MODEL)
            folder = shelf.keep(draft, file_hashes(draft))
        for recipe in recipes:
            shelf.remember(recipe, folder)
        return folder / _MODEL


def _code(source: Source, zoo_folder: Path) -> str:
    return file_hash(Path(inspect.getfile(inspect.unwrap(_function(source, zoo_folder)))))


def _base_hashes(source: Source, path: Path) -> object:
    if not source.path:
        return path.parent.name  # On a shelf, this is the hash of all its files.
    if path.suffix != ".onnx":
        # A checkpoint is read together with the files around it, such as its configuration.
        return {each.name: file_hash(each) for each in path.parent.iterdir() if each.is_file()}
    return [file_hash(path.parent / name) for name in [path.name, *external_files(load(path))]]


def _function(source: Source, zoo_folder: Path) -> Any:
    name = source.builder or ""
    if name in BUILDERS:
        return validate_call(pkgutil.resolve_name(BUILDERS[name].target))
    if str(zoo_folder) not in sys.path:
        sys.path.insert(0, str(zoo_folder))
    return import_object(name)


def _call(source: Source, zoo_folder: Path, base: Path | None) -> ir.Model:
    try:
        made = _function(source, zoo_folder)(*([base] if base else []), **source.args)
    except ValidationError as error:
        if source.builder not in BUILDERS:
            raise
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
