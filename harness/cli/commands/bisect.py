from typing import Annotated

import typer

from harness.cli.options import DEFAULT_ZOO, AsJson, ResultsFolder, ZooFile
from harness.cli.verdict_options import ModelName, PointName, SettingName, VariantName, VerdictSeconds, say
from harness.errors import Exit
from harness.store.folder import results_folder


def command(
    good: Annotated[str, typer.Argument(help="A commit, branch, tag or run id.", show_default=False)],
    bad: Annotated[str, typer.Argument(help="A later one.", show_default=False)],
    zoo: ZooFile = DEFAULT_ZOO,
    results: ResultsFolder = None,
    model: ModelName = None,
    variant: VariantName = None,
    point: PointName = None,
    setting: SettingName = None,
    seconds: VerdictSeconds = None,
    as_json: AsJson = False,
) -> None:
    """Find the first bad commit for a case, without touching your checkout."""
    import json
    from dataclasses import asdict

    from harness.report.verdict_tables import print_bisection
    from harness.verdicts.bisecting import bisect
    from harness.verdicts.choosing import CaseFilter

    chosen = CaseFilter(model, variant, point, setting)
    result = bisect(results_folder(results, zoo), good, bad, chosen, seconds, say)
    if as_json:
        commit = result.first_bad.commit if result.first_bad else None
        print(json.dumps(asdict(result) | {"case": result.case._asdict(), "first_bad": commit}, indent=2))
    else:
        print_bisection(result)
    raise typer.Exit(Exit.FINE if result.first_bad else Exit.FAILED_WORK)
