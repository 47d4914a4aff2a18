"""A whole run."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from harness.errors import Exit
from harness.runner import tasks
from harness.runner.building import Builder
from harness.runner.cases import Case
from harness.runner.cluster import RayWorkers, ray_workers
from harness.runner.measuring import Measurer
from harness.runner.memo import Memo, key_of
from harness.runner.progress import Progress
from harness.runner.request import Request
from harness.runner.rows import Row, case_tables
from harness.runner.stopping import run_until_terminated
from harness.runner.user_files import files_digest, reads_users_files, shippable, user_files
from harness.runner.workers import require_a_machine
from harness.store.folder import results_folder
from harness.store.pending import PendingRun, pending_run
from harness.store.provenance import Checkout, code_digest, describe_checkout, library_versions, this_machine
from harness.store.schema import RUN, RUN_HEAD
from harness.zoo.lock import Lock


def run(
    zoo: str | os.PathLike[str] = "modelzoo.toml",
    job: str | os.PathLike[str] | None = None,
    results: str | os.PathLike[str] | None = None,
    *,
    families: Sequence[str] = (),
    models: Sequence[str] = (),
    address: str | None = None,
    resume: bool = False,
    fresh: bool = False,
) -> pl.DataFrame:
    """What `harness run` does, in silence. Returns the run's cases."""
    folder = results_folder(Path(results) if results else None, Path(zoo))
    request = Request.read(Path(zoo), Path(job) if job else None, folder, families, models)
    return carry_out(request, Progress(), address=address, resume=resume, fresh=fresh)


def carry_out(
    request: Request, progress: Progress, *, address: str | None, resume: bool, fresh: bool
) -> pl.DataFrame:
    """Build, check, time and store what is asked for, and return the run's cases."""
    checkout = describe_checkout(request.zoo.folder, request.results)
    lock = Lock(request.zoo)
    files = user_files(request.zoo, request.job, request.selections)
    # What a run must share with an unfinished one to take it up.
    identity = key_of(request.job, request.selections, checkout.commit, code_digest(), files_digest(files))

    def ship() -> str | None:
        return request.depot.artifacts.put(shippable(files)) if files else None

    with ray_workers(request.depot, address, ship) as workers:
        for selection in request.selections:
            require_a_machine(workers.machines, selection.settings, request.memory_limit_bytes)
        with pending_run(request.results, identity, resume) as pending:
            if resume:
                progress.say(
                    f"Resuming run {pending.id}." if pending.resumed else "There is no such run to resume."
                )
            memo = Memo(request.results, pending.folder / "steps", fresh)
            try:
                cases = run_until_terminated(_work(request, workers, memo, lock, progress, pending.id))
                record = _run_row(request, checkout, pending)
                tables = case_tables({name: record[name] for name in RUN_HEAD}, cases)
                pending.publish({"run": pl.DataFrame([record], schema=RUN), **tables})
            except BaseException:
                progress.say("The run is unfinished. What it did is kept: add --resume to do the rest.")
                raise
    return tables["cases"]


def exit_status(cases: pl.DataFrame) -> Exit:
    measured = cases["latency_ms"].is_not_null() | cases["resolved_share"].is_not_null()
    return Exit.FAILED_WORK if cases["failed"].any() or not measured.any() else Exit.FINE


async def _work(
    request: Request, workers: RayWorkers, memo: Memo, lock: Lock, progress: Progress, run: str
) -> list[Case]:
    builder = Builder(request.depot, workers, memo, lock, progress)
    progress.phase("Building", sum(len(each.variants) for each in request.selections))
    try:
        building = asyncio.gather(*(builder.build(request.order(each), each) for each in request.selections))
        if any(reads_users_files(variant) for each in request.selections for variant in each.variants):
            # These are never reused, so Ray is needed, and can start while the first models are fetched.
            await asyncio.sleep(0)
            workers.start()
        by_model = await building
    finally:
        tasks.stop_step_server()
        _save(lock, progress)
    cases = [case for model in by_model for case in model]
    # Only now, since Ray would let building overtake a task that waits for a whole node.
    progress.phase("Timing", sum(case.is_ready_to_time for case in cases))
    measurer = Measurer(workers, memo, progress, run, request.job.case_seconds)
    await asyncio.gather(*map(measurer.measure, by_model))
    return cases


def _save(lock: Lock, progress: Progress) -> None:
    try:
        lock.save()
    except OSError as error:
        # A read-only checkout is no reason to lose the run.
        progress.say(f"warning: {lock.path}: the new downloads are not pinned: {error.strerror}")


def _run_row(request: Request, checkout: Checkout, pending: PendingRun) -> Row:
    zoo, machine = request.zoo.folder.resolve() / request.zoo.path.name, this_machine()
    return {
        **asdict(checkout),
        **asdict(machine),
        "run": pending.id,
        "started": pending.started,
        "finished": datetime.now(UTC),
        "job": request.job.name,
        "zoo": os.path.relpath(zoo, request.results.resolve()),
        "zoo_in_repository": os.path.relpath(zoo, checkout.root) if checkout.root else None,
        "zoo_models": list(request.zoo.models),
        "only_families": list(request.families),
        "only_models": list(request.models),
        "machine": machine.kind,
        "harness_code": code_digest(),
        "versions": [{"library": name, "version": each} for name, each in library_versions().items()],
    }
