"""Options that the commands about verdicts share."""

import sys
from typing import Annotated

import typer

from harness.report.units import printable

_OR_PATTERN = "a name, or a pattern such as 'bert*'"

Head = Annotated[
    str | None,
    typer.Argument(help="A commit, branch, tag or run id.  [default: the checked-out commit's last run]"),
]
ModelName = Annotated[str | None, typer.Option("--model", help=f"Only this model: {_OR_PATTERN}.")]
VariantName = Annotated[str | None, typer.Option("--variant", help="Only this variant.")]
PointName = Annotated[str | None, typer.Option("--point", help="Only this point, such as 'batch=1 seq=128'.")]
SettingName = Annotated[
    str | None, typer.Option("--setting", help="Only this setting, such as 'threads=1 *'.")
]
VerdictSeconds = Annotated[
    float | None,
    typer.Option(
        "--seconds", min=0, help="The budget for one verdict.  [default: 30; more for a slow model]"
    ),
]


def say(news: str) -> None:
    """Progress goes beside the output, never into it."""
    print(printable(news), file=sys.stderr, flush=True)
