from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import DEFAULT_ZOO, ResultsFolder, ZooFile
from harness.cli.verdict_options import say
from harness.store.folder import results_folder


def command(
    job: Annotated[Path | None, typer.Argument(help="A job file.  [default: the whole zoo]")] = None,
    zoo: ZooFile = DEFAULT_ZOO,
    results: ResultsFolder = None,
    family: Annotated[list[str] | None, typer.Option(help="Only this family; may be repeated.")] = None,
    model: Annotated[list[str] | None, typer.Option(help="Only this model; may be repeated.")] = None,
    address: Annotated[str | None, typer.Option(help="Join this Ray cluster: host:port or auto.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the last interrupted run.")] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Build and time even what has not changed.")] = False,
    then_compare: Annotated[bool, typer.Option("--compare", help="Then judge it by its baselines.")] = False,
) -> None:
    """Build, check and time the zoo's variants, and store the results."""
    from harness.runner.request import Request

    request = Request.read(zoo, job, results_folder(results, zoo), family or (), model or ())

    from harness.report.progress import shown_progress
    from harness.report.run_table import print_run
    from harness.runner.run import carry_out, exit_status

    with shown_progress() as progress:
        cases = carry_out(request, progress, address=address, resume=resume, fresh=fresh)
    print_run(cases)
    status = exit_status(cases)
    if then_compare:
        from harness.report.verdict_tables import print_comparison
        from harness.verdicts.comparing import compare

        comparison = compare(request.results, head=cases["run"][0], say=say)
        print_comparison(comparison)
        status = comparison.exit or status
    raise typer.Exit(status)
