from typing import Annotated

import typer

from harness.cli.options import DEFAULT_ZOO, ResultsFolder, ZooFile
from harness.cli.verdict_options import Head, ModelName, PointName, SettingName, VariantName, say
from harness.store.folder import results_folder


def command(
    reason: Annotated[str, typer.Option(help="Why the change is fine.", show_default=False)],
    head: Head = None,
    zoo: ZooFile = DEFAULT_ZOO,
    results: ResultsFolder = None,
    model: ModelName = None,
    variant: VariantName = None,
    point: PointName = None,
    setting: SettingName = None,
) -> None:
    """Accept a run's regressions, which makes them the baseline."""
    from harness.report.units import printable
    from harness.verdicts.accepting import accept
    from harness.verdicts.choosing import CaseFilter

    chosen = CaseFilter(model, variant, point, setting)
    path, added = accept(results_folder(results, zoo), reason, head, chosen, say)
    for each in added:
        print(printable(f"accepted {each.key} ({each.status})"))
    print(f"Commit {path}." if added else "Nothing to accept: no chosen case is red.")
