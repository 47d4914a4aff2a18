from typing import Annotated

import typer

from harness.cli.options import DEFAULT_ZOO, ZooFile
from harness.errors import Exit


def command(
    models: Annotated[list[str] | None, typer.Argument(help="Only these.  [default: all]")] = None,
    zoo: ZooFile = DEFAULT_ZOO,
    family: Annotated[list[str] | None, typer.Option(help="Only this family; may be repeated.")] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Only pin what has no pin yet.")] = False,
) -> None:
    """Pin the zoo's downloads as they are today."""
    from harness.zoo import load_zoo
    from harness.zoo.pinning import update_pins

    outcomes = update_pins(load_zoo(zoo), family or (), models or (), keep=keep)
    changes = []
    for outcome in outcomes:
        print(f"{outcome.change:<9}  {outcome.source}  {outcome.detail}", flush=True)
        changes.append(outcome.change)
    if not changes:
        print("Nothing to pin: none of these models is downloaded.")
    raise typer.Exit(Exit.FAILED_WORK if "failed" in changes else Exit.FINE)
