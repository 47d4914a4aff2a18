from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import DEFAULT_ZOO, AsJson, ResultsFolder, ZooFile
from harness.cli.verdict_options import Head, VerdictSeconds, say
from harness.store.folder import results_folder


def command(
    base: Annotated[
        str | None, typer.Argument(help="A commit, branch, tag or run id.  [default: each case's baseline]")
    ] = None,
    head: Head = None,
    zoo: ZooFile = DEFAULT_ZOO,
    results: ResultsFolder = None,
    as_json: AsJson = False,
    markdown: Annotated[Path | None, typer.Option(help="Also write Markdown to this file.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Also write JUnit XML to this file.")] = None,
    seconds: VerdictSeconds = None,
    again: Annotated[bool, typer.Option("--again", help="Time even what was settled as the same.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="List the identical cases too.")] = False,
) -> None:
    """Judge a run: is any case slower, bigger or wrong, and why?"""
    from harness.report import comparison_files
    from harness.report.verdict_tables import print_comparison
    from harness.verdicts.comparing import Effort, compare

    comparison = compare(results_folder(results, zoo), base, head, Effort(seconds, again), say)
    if as_json:
        print(comparison_files.as_json(comparison))
    else:
        print_comparison(comparison, everything)
    for path, render in ((markdown, comparison_files.as_markdown), (junit, comparison_files.as_junit)):
        if path:
            # In place, since it may be /dev/stdout or a file that CI holds open.
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(comparison), encoding="utf-8")
    raise typer.Exit(comparison.exit)
