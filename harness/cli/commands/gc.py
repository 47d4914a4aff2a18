from typing import Annotated

import typer

from harness.cli.options import DEFAULT_ZOO, ResultsFolder, ZooFile
from harness.store.folder import results_folder


def command(
    zoo: ZooFile = DEFAULT_ZOO,
    results: ResultsFolder = None,
    max_gib: Annotated[float, typer.Option(min=0, max=2**30, help="The most that artifacts may take.")] = 8,
) -> None:
    """Drop the least recently used artifacts. Baselines and tables always stay."""
    from harness.report.units import size
    from harness.store.collection import collect
    from harness.store.reading import find_run
    from harness.verdicts.baselines import protected_artifacts

    folder = results_folder(results, zoo)
    find_run(folder, None)  # A mistyped folder must lose nothing.
    collected = collect(folder, int(max_gib * 2**30), lambda: protected_artifacts(folder))
    print(f"Kept {size(collected.kept_bytes)} of artifacts, and freed {size(collected.freed_bytes)}.")
