"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from harness.errors import InputError

DEFAULT_ZOO = Path("modelzoo.toml")

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL.onnx", show_default=False)]
ZooFile = Annotated[Path, typer.Option("--zoo", help="The zoo file.")]
ResultsFolder = Annotated[
    Path | None, typer.Option("--results", help="The results folder.  [default: results/ beside the zoo]")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RangeTexts = Annotated[
    list[str] | None, typer.Option("--range", metavar="DIM=LOW:HIGH", help="A dim's inclusive range.")
]
PointTexts = Annotated[list[str] | None, typer.Option("--at", metavar="DIM=SIZE", help="A dim's size.")]
InputTexts = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=DIM,DIM", help="Name or override an input's dims: x=batch,3,h,w."),
]


def parse_point(texts: list[str] | None) -> dict[str, int]:
    return {name: int(size) for name, size in _matches(texts, r"(.+)=\s*(\d+)", "--at batch=2")}


def parse_ranges(texts: list[str] | None) -> dict[str, tuple[int, int]]:
    found = _matches(texts, r"(.+)=\s*(\d+):(\d+)", "--range batch=1:4")
    return {name: (int(low), int(high)) for name, low, high in found}


def parse_inputs(texts: list[str] | None) -> dict[str, list[int | str]]:
    shapes: dict[str, list[int | str]] = {}
    for text in texts or ():
        name, equals, dims = text.rpartition("=")
        if not equals:
            raise InputError(f"cannot read {text!r}; write it like --input x=batch,3,h,w")
        words = [word.strip() for word in dims.split(",") if word.strip()]
        shapes[name] = [int(word) if word.isdecimal() else word for word in words]
    return shapes


def _matches(texts: list[str] | None, pattern: str, example: str) -> list[list[str]]:
    """The groups of each comma-separated item."""
    found = []
    for item in (item for text in texts or () for item in text.split(",")):
        if not (match := re.fullmatch(pattern, item.strip())):
            raise InputError(f"cannot read {item!r}; write it like {example}")
        found.append([group.strip() for group in match.groups()])
    return found
