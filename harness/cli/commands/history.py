from typing import Annotated

import typer

from harness.cli.options import DEFAULT_ZOO, AsJson, ResultsFolder, ZooFile
from harness.cli.verdict_options import Head, ModelName, PointName, SettingName, VariantName
from harness.store.folder import results_folder


def command(
    head: Head = None,
    zoo: ZooFile = DEFAULT_ZOO,
    results: ResultsFolder = None,
    figure: Annotated[str, typer.Option(help="A column of the cases table.")] = "latency_ms",
    model: ModelName = None,
    variant: VariantName = None,
    point: PointName = None,
    setting: SettingName = None,
    as_json: AsJson = False,
) -> None:
    """Show each case over the commits, and where it changed for good."""
    from harness.report.history_table import history_json, print_history
    from harness.verdicts.choosing import CaseFilter
    from harness.verdicts.history import history

    found = history(results_folder(results, zoo), figure, head, CaseFilter(model, variant, point, setting))
    if as_json:
        print(history_json(found))
    else:
        print_history(found)
