from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import AsJson, InputTexts, PointTexts, parse_inputs, parse_point
from harness.cli.verdict_options import VerdictSeconds, say
from harness.errors import Exit, InputError
from harness.runtime.settings import CPU, Optimization, Settings

_VERSION = "The onnxruntime release for {}, installed on demand.  [default: this one]"


def command(
    a: Annotated[Path, typer.Argument(metavar="A.onnx", show_default=False)],
    b: Annotated[
        Path | None, typer.Argument(metavar="B.onnx", help="A again, under another runtime.")
    ] = None,
    at: PointTexts = None,
    inputs: InputTexts = None,
    feeds: Annotated[Path | None, typer.Option(help="An .npz file with an array for each input.")] = None,
    runtime_a: Annotated[str | None, typer.Option(metavar="VERSION", help=_VERSION.format("A"))] = None,
    runtime_b: Annotated[str | None, typer.Option(metavar="VERSION", help=_VERSION.format("B"))] = None,
    threads: Annotated[int, typer.Option(min=1)] = 1,
    optimization: Optimization = "all",
    provider: Annotated[
        list[str] | None, typer.Option(help="An execution provider; may be repeated.")
    ] = None,
    gate: Annotated[float, typer.Option(help="The least change that counts.")] = 0.02,
    seconds: VerdictSeconds = None,
    as_json: AsJson = False,
) -> None:
    """Is B slower than A? Needs no zoo."""
    import json
    from dataclasses import asdict

    from harness.report.verdict_tables import print_duel
    from harness.timing import TimerFailure
    from harness.verdicts.ab import Conditions, ab

    if b is None and runtime_a == runtime_b:
        raise InputError("give two models, or one and --runtime-a or --runtime-b")
    settings = Settings(threads, optimization, tuple(provider or [CPU]))
    conditions = Conditions(parse_point(at), parse_inputs(inputs), feeds, settings, (runtime_a, runtime_b))
    try:
        duel = ab(a, b or a, conditions, gate, seconds, say)
    except TimerFailure as error:
        say(f"error: {error}")
        raise typer.Exit(Exit.FAILED_WORK) from None
    if as_json:
        print(json.dumps(asdict(duel), indent=2))
    else:
        print_duel(duel)
    raise typer.Exit(Exit.REGRESSION if duel.verdict == "slower" else Exit.FINE)
