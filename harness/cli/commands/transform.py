"""`harness transform`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import options
from harness.errors import Exit, InputError


def command(
    model: options.ModelFile,
    passes: Annotated[
        list[str] | None,
        typer.Argument(metavar="PASS...", help="Built-in names or module:function, in order."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to write the result; without it, nowhere.")
    ] = None,
    more_passes: Annotated[
        list[str] | None, typer.Option("--pass", "--passes", "-p", metavar="PASS,PASS", help="More passes.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--option", metavar="PASS.NAME=VALUE", help="An option of a pass.")
    ] = None,
    exclude: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Names of weights that strip_weights keeps, one a line."),
    ] = None,
    ranges: options.RangeTexts = None,
    at: options.PointTexts = None,
    inputs: options.InputTexts = None,
    check: Annotated[
        bool, typer.Option("--check", help="Compare with the original, and write nothing that is wrong.")
    ] = False,
    budget: Annotated[float | None, typer.Option(min=0, help="The error that --check allows.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Apply passes to one model, and say what they applied and skipped."""
    from harness.passes.files import parse_options, transform_file

    names = [name.strip() for text in (*(passes or ()), *(more_passes or ())) for name in text.split(",")]
    if not names:
        raise InputError("name at least one pass, as in: harness transform model.onnx fuse -o fused.onnx")
    by_pass = parse_options(settings or ())
    if exclude is not None:
        by_pass.setdefault("strip_weights", {})["exclude"] = str(exclude)
    report = transform_file(
        model,
        names,
        output,
        ranges=options.parse_ranges(ranges),
        point=options.parse_point(at) or None,
        inputs=options.parse_inputs(inputs),
        options=by_pass,
        check=check or budget is not None,
        budget=budget,
    )
    print(json.dumps(asdict(report), indent=2) if as_json else report.text())
    if report.is_wrong:
        raise typer.Exit(Exit.REGRESSION)
