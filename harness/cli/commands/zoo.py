import json
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import DEFAULT_ZOO, AsJson, ZooFile


def command(
    job: Annotated[Path | None, typer.Argument(help="A job file.  [default: the whole zoo]")] = None,
    zoo: ZooFile = DEFAULT_ZOO,
    family: Annotated[list[str] | None, typer.Option(help="Only this family; may be repeated.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="Only this model; may be repeated.")] = None,
    families: Annotated[
        bool, typer.Option("--families", help="Print only the families, one a line.")
    ] = False,
    extras: Annotated[bool, typer.Option("--extras", help="Print only the extras that a run needs.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a zoo and a job, and list what they would run."""
    from harness.zoo import Job, listing, load_job, load_zoo, select

    loaded = load_zoo(zoo)
    selections = select(loaded, load_job(job) if job else Job(), family or (), model or ())
    if families or extras:
        names = listing.families(selections) if families else listing.missing_extras(loaded, selections)
        print(json.dumps(names) + "\n" if as_json else "".join(f"{name}\n" for name in names), end="")
    else:
        rows = listing.records(loaded, selections)
        print(json.dumps(rows, indent=2) if as_json else listing.table(rows))
