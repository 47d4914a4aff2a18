"""`harness export`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import analysis_options, options


def command(
    model: options.ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")] = Path("export"),
    ranges: options.RangeTexts = None,
    at: options.PointTexts = None,
    inputs: options.InputTexts = None,
    operators: analysis_options.OperatorModules = None,
    bounds: analysis_options.BoundTexts = None,
    fuse: Annotated[bool, typer.Option("--fuse/--no-fuse", help="Run the fuse pass first.")] = True,
    in_place: analysis_options.InPlace = True,
    alignment: analysis_options.Alignment = 64,
    as_json: options.AsJson = False,
) -> None:
    """Write one model's fused graph, compute graph (.cg), shape engine (.se) and memory plan (.cm)."""
    from harness.analysis.export import export
    from harness.analysis.summaries import plan_document, plan_text
    from harness.graph.loading import load
    from harness.report.units import printable

    analysis_options.import_operators(operators)
    exported = export(
        load(model),
        options.parse_ranges(ranges),
        options.parse_point(at),
        options.parse_inputs(inputs),
        bounds=analysis_options.parse_bounds(bounds),
        fuse=fuse,
        in_place=in_place,
        alignment=alignment,
    )
    files = [str(path) for path in exported.save(output / model.stem)]
    plan = plan_document(exported.plan)
    if as_json:
        print(json.dumps({"files": files, "shape_inputs": exported.shape_inputs, "plan": plan}))
    else:
        print(plan_text(plan), *(f"Wrote {printable(file)}" for file in files), sep="\n")
