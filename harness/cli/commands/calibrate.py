from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import AsJson, PointTexts, parse_point
from harness.cli.verdict_options import say


def command(
    trials: Annotated[int, typer.Option(min=0, help="Verdicts for each size of slowdown.")] = 20,
    slowdown: Annotated[list[int] | None, typer.Option(help="0, 3 or 5 percent.  [default: all]")] = None,
    neighbour: Annotated[
        bool, typer.Option("--neighbour", help="Fight for every core and for memory.")
    ] = False,
    threads: Annotated[int, typer.Option(min=1, help="For each session.")] = 1,
    run_size: Annotated[int, typer.Option(min=1, help="Judge each as one of this many timed cases.")] = 1,
    model: Annotated[Path | None, typer.Option(help="Time this file against a copy of itself.")] = None,
    at: PointTexts = None,
    stop_after: Annotated[
        float | None, typer.Option(min=0, help="Begin no trial after these seconds.")
    ] = None,
    tally: Annotated[Path | None, typer.Option(help="Add up with the earlier trials in this folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Count how often verdicts are right on this machine, on changes of known size."""
    import json
    from dataclasses import asdict

    from harness.report.verdict_tables import print_tallies
    from harness.verdicts.calibration.trials import BLOCKS, Piece, calibrate

    slowdowns = slowdown or list(BLOCKS)
    piece = Piece(trials, slowdowns, neighbour, threads, run_size, stop_after, model, parse_point(at))
    tallies = calibrate(piece, tally, say)
    if as_json:
        print(json.dumps([asdict(each) for each in tallies], indent=2))
    else:
        print_tallies(tallies)
