"""`harness profile`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import analysis_options, options


def command(
    model: options.ModelFile,
    at: options.PointTexts = None,
    ranges: options.RangeTexts = None,
    inputs: options.InputTexts = None,
    operators: analysis_options.OperatorModules = None,
    nodes: Annotated[bool, typer.Option("--nodes", help="Print a row for each node too.")] = False,
    nested: Annotated[
        bool, typer.Option("--nested", help="Give the nodes in subgraphs and functions rows of their own.")
    ] = False,
    sparsity: Annotated[
        bool, typer.Option("--sparsity", help="Read the weights and count their zeros.")
    ] = False,
    measure: Annotated[bool, typer.Option("--measure", help="Time each node in onnxruntime.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the rows to a .csv, .json or .parquet file.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Count one model's MACs, other arithmetic, parameters and bytes."""
    from harness.analysis import Profile
    from harness.analysis.summaries import profile_document, profile_text

    engine = analysis_options.open_engine(model, ranges, inputs, operators)
    profile = Profile(engine, options.parse_point(at), nested=nested)
    rows = profile.rows(sparsity)
    measured = {}
    if measure:
        from harness.analysis.measuring import add_times
        from harness.zoo.feeds import Feeder

        feeds = Feeder(engine.model, options.parse_inputs(inputs))(profile.point)
        with analysis_options.measuring():
            measured["unmatched_microseconds"] = add_times(profile, rows, feeds)
    if output is not None:
        from harness.analysis.profiling.table import write_rows

        write_rows(rows, output)
    document = profile_document(profile, rows) | measured
    print(json.dumps(document) if as_json else profile_text(document, nodes or nested))
