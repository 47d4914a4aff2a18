"""What the commands `profile`, `memory` and `export` share."""

import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli import options
from harness.errors import Exit, InputError, describe

if TYPE_CHECKING:
    from harness.shapes import Engine

BoundTexts = Annotated[
    list[str] | None,
    typer.Option("--bound", metavar="TENSOR=ELEMENTS", help="The most elements of a data-dependent tensor."),
]
InPlace = Annotated[
    bool, typer.Option("--in-place/--no-in-place", help="Let operators work in place, and reshapes be views.")
]
Alignment = Annotated[int, typer.Option(metavar="BYTES", help="Of every offset and size.")]
OperatorModules = Annotated[
    list[str] | None,
    typer.Option("--operators", metavar="MODULE", help="A module that registers custom operators."),
]


def open_engine(
    path: Path, ranges: list[str] | None, inputs: list[str] | None, operators: list[str] | None
) -> "Engine":
    from harness.graph.loading import load
    from harness.shapes import shape_engine

    import_operators(operators)
    return shape_engine(load(path), options.parse_ranges(ranges), options.parse_inputs(inputs))


def import_operators(modules: list[str] | None) -> None:
    for module in modules or ():
        sys.path.append(str(Path.cwd()))
        try:
            importlib.import_module(module)
        except Exception as error:
            raise InputError(f"cannot import {module!r}: {describe(error)}") from error


def parse_bounds(texts: list[str] | None) -> dict[str, int]:
    bounds = {}
    for text in texts or ():
        if not (match := re.fullmatch(r"(.+?)\s*=\s*(\d+)\s*", text)):
            raise InputError(f"cannot read {text!r}; write it like --bound boxes=4000")
        bounds[match[1]] = int(match[2])
    return bounds


@contextmanager
def measuring() -> Iterator[None]:
    """A model that onnxruntime cannot run is failed work, not bad usage."""
    from harness.timing import TimerFailure

    try:
        yield
    except TimerFailure as failure:
        print(f"error: cannot measure the model ({failure.status}): {failure.cause}", file=sys.stderr)
        raise typer.Exit(Exit.FAILED_WORK) from failure
