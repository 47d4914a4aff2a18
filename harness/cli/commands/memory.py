"""`harness memory`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import analysis_options, options
from harness.errors import InputError
from harness.files import replacing


def command(
    model: options.ModelFile,
    ranges: options.RangeTexts = None,
    at: options.PointTexts = None,
    inputs: options.InputTexts = None,
    operators: analysis_options.OperatorModules = None,
    bounds: analysis_options.BoundTexts = None,
    in_place: analysis_options.InPlace = True,
    alignment: analysis_options.Alignment = 64,
    measure: Annotated[
        bool, typer.Option("--measure", help="Measure onnxruntime's peak, at the top of the ranges.")
    ] = False,
    outputs: Annotated[
        list[Path] | None,
        typer.Option("--output", "-o", help="Write the plan to a .cm file, or draw it in an .svg file."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Put one model's activations in an arena, for one point or for the whole ranges."""
    from harness.analysis import plan_memory
    from harness.analysis.memory.drawing import draw_plan
    from harness.analysis.summaries import plan_document, plan_text

    for path in outputs or ():
        if path.suffix.lower() not in (".cm", ".svg"):
            raise InputError(f"{path}: a plan is written as .cm or drawn as .svg")
    engine = analysis_options.open_engine(model, ranges, inputs, operators)
    plan = plan_memory(
        engine,
        options.parse_point(at),
        bounds=analysis_options.parse_bounds(bounds),
        in_place=in_place,
        alignment=alignment,
    )
    for path in outputs or ():
        if path.suffix.lower() == ".cm":
            from harness.analysis.memory.storage import save_plan

            save_plan(plan, path)
        else:
            with replacing(path) as draft:
                draft.write_text(draw_plan(plan.rows), encoding="utf-8")
    document = plan_document(plan)
    if measure:
        from harness.analysis.measuring import largest_point, runtime_peak_bytes
        from harness.zoo.feeds import Feeder

        point = document["measured_at"] = largest_point(engine, plan.ranges)
        feeds = Feeder(engine.model, options.parse_inputs(inputs))(point)
        with analysis_options.measuring():
            document["onnxruntime_peak_bytes"] = runtime_peak_bytes(engine.model, feeds)
    print(json.dumps(document) if as_json else plan_text(document))
