from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import DEFAULT_ZOO, ZooFile


def command(
    models: Annotated[list[Path], typer.Argument(help="ONNX files, or folders of them.", show_default=False)],
    zoo: ZooFile = DEFAULT_ZOO,
) -> None:
    """Write a zoo for your own model files, or add them to the one you have."""
    from harness.zoo.starter import add_models

    added = add_models(zoo, models)
    for name in added:
        print(f"added {name}")
    if added:
        print(f"Check the sizes in {zoo}, then measure them with `harness run`.")
    else:
        print(f"{zoo} has all of them already.")
