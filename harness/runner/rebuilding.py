"""Building one variant outside a run, for a baseline whose artifact is gone or a commit under bisection."""

import asyncio
from collections.abc import Sequence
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
from harness.zoo import Job, Selection, load_zoo, select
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
    zoo = load_zoo(zoo_path)
    for kind, name, known in (("model", model, zoo.models), ("variant", variant, zoo.variants)):
        if name not in known:
            raise InputError(f"{zoo_path}: there is no {kind} {name!r}; {suggest(name, known)}")
    # A job may ask for a variant that the model's own entry does not list.
    job = Job(variants=[variant])
    (chosen,) = select(zoo, job, models=[model])
    selection = Selection(
        chosen.entry, chosen.variants[-1:], list(points or chosen.points), list(settings or chosen.settings)
    )
    request = Request(zoo, job, [selection], results.absolute())
    depot = request.depot
    builder = Builder(depot, LocalWorkers(depot), Memo(depot.results, None), Lock(request.zoo), Progress())
    try:
        cases = asyncio.run(builder.build(request.order(selection), selection))
    except BaseException:
        tasks.stop_step_server()
        raise
    return case_tables({}, cases)["cases"]
