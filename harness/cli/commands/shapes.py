"""`harness shapes`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import analysis_options, options
from harness.errors import InputError


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL.onnx|ENGINE.se", show_default=False)],
    at: options.PointTexts = None,
    ranges: options.RangeTexts = None,
    inputs: options.InputTexts = None,
    operators: analysis_options.OperatorModules = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Write the engine (.se), or the model with its shapes filled in."
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Print every tensor's shape: as formulas, or as sizes with --at."""
    from harness.graph.saving import save
    from harness.shapes import load_engine
    from harness.shapes.annotation import annotated
    from harness.shapes.listing import as_document, as_text

    if model.suffix.lower() != ".se":
        engine = analysis_options.open_engine(model, ranges, inputs, operators)
    elif ranges or inputs or operators:
        raise InputError(f"{model}: an engine's ranges, inputs and operators were fixed when it was saved")
    else:
        engine = load_engine(model)
    point = options.parse_point(at) or None
    document = as_document(engine, point)
    if output is not None and output.suffix.lower() == ".se":
        engine.save(output)
    elif output is not None:
        save(annotated(engine, point), output)
    print(json.dumps(document) if as_json else as_text(document))
