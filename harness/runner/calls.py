"""Calling a task so that whatever is lost on the way costs one row."""

from collections.abc import Callable
from typing import Any

from harness.runner.records import Failure, Stage
from harness.runner.workers import Need, Result, WorkerLostError, Workers
from harness.store.artifacts import MissingArtifactError
from harness.store.status import Status


async def call(
    workers: Workers, stage: Stage, need: Need, task: Callable[..., Result | Failure], *arguments: Any
) -> Result | Failure:
    try:
        return await workers.call(need, task, *arguments)
    except WorkerLostError as error:
        return Failure(Status.CRASHED, stage, str(error), transient=True)
    except MissingArtifactError as error:
        return Failure(Status.FAILED, stage, str(error), transient=True)
