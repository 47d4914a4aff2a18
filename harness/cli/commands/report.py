from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import DEFAULT_ZOO, ResultsFolder, ZooFile
from harness.cli.verdict_options import Head
from harness.store.folder import results_folder


def command(
    head: Head = None,
    zoo: ZooFile = DEFAULT_ZOO,
    results: ResultsFolder = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The page.  [default: report.html in the results]")
    ] = None,
) -> None:
    """Write one HTML page: what got worse, the variants, history, memory plans and failures."""
    from harness.report.page import write_page

    folder = results_folder(results, zoo)
    path = output or folder / "report.html"
    write_page(folder, head, path)
    print(path)
