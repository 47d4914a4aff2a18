"""Building one variant outside a run, for a baseline whose artifact is gone or a commit under bisection."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from harness.errors import InputError, suggest
from harness.runner import tasks
from harness.runner.building import Builder
from harness.runner.memo import Memo
from harness.runner.progress import Progress
from harness.runner.request import Request
from harness.runner.rows import case_tables
from harness.runner.workers import LocalWorkers
from harness.runtime.settings import Settings
from harness.zoo.lock import Lock


def rebuild(
    zoo_path: Path,
    model: str,
    variant: str,
    results: Path,
    points: Sequence[dict[str, int]] | None = None,
    settings: Sequence[Settings] | None = None,
) -> pl.DataFrame:
    """The variant's cases: built, checked and analysed, but not timed. Only its artifacts are stored."""
    request = Request.read(zoo_path, None, results, models=[model])
    matches = [each for each in request.selections if each.entry.name == model]
    variants = {each.name: each for match in matches for each in match.variants}
    if variant not in variants:
        raise InputError(
            f"{zoo_path}: model {model!r} has no variant {variant!r}; {suggest(variant, variants)}"
        )
    selection = replace(
        matches[0],
        variants=[variants[variant]],
        points=list(points or matches[0].points),
        settings=list(settings or matches[0].settings),
    )
    depot = request.depot
    builder = Builder(depot, LocalWorkers(depot), Memo(depot.results, None), Lock(request.zoo), Progress())
    try:
        cases = asyncio.run(builder.build(request.order(selection), selection))
    except BaseException:
        tasks.stop_step_server()
        raise
    return case_tables({}, cases)["cases"]
