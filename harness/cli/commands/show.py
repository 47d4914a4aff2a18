import json
from typing import Annotated

import typer

from harness.cli.options import DEFAULT_ZOO, AsJson, ResultsFolder, ZooFile
from harness.store.folder import results_folder


def command(
    run: Annotated[
        str | None, typer.Argument(help="The start or end of a run's id.  [default: the last]")
    ] = None,
    zoo: ZooFile = DEFAULT_ZOO,
    results: ResultsFolder = None,
    as_json: AsJson = False,
    pytest_benchmark: Annotated[
        bool, typer.Option("--pytest-benchmark", help="Print JSON for `pytest-benchmark compare`.")
    ] = False,
) -> None:
    """Print a stored run."""
    from harness.report.pytest_benchmark import as_pytest_benchmark
    from harness.report.run_table import print_run
    from harness.store.reading import find_run, read

    folder = results_folder(results, zoo)
    run = find_run(folder, run)
    if pytest_benchmark:
        print(json.dumps(as_pytest_benchmark(folder, run)))
    elif as_json:
        print(read(folder, "cases", [run]).write_json())
    else:
        print_run(read(folder, "cases", [run]))
