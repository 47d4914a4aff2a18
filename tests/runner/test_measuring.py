"""How a model's cases are shared out between timing tasks. These need no Ray."""

import asyncio

from harness.runner.building import Builder
from harness.runner.measuring import Measurer
from harness.runner.memo import Memo
from harness.runner.progress import Progress
from harness.runner.request import Request
from harness.runner.workers import LocalWorkers, WorkerLostError
from harness.zoo.lock import Lock
from tests.projects import make_project

ZOO = """
    [variants]
    fused = ["fuse"]
    again = ["fuse", "fuse"]
    renames = ["ours:renames"]
    [models.conv]
    source = { path = "conv.onnx" }
    dims = { batch = [1, 9] }
    variants = ["fused", "again", "renames"]
"""


class Watched(LocalWorkers):
    """Loses its worker to any task that times the artifact `deadly`."""

    def __init__(self, depot, deadly=None):
        super().__init__(depot)
        self.deadly, self.batches = deadly, []

    async def call(self, need, task, order, cases, *arguments):
        self.batches.append(cases)
        if any(self.deadly in case.artifacts for case in cases):
            raise WorkerLostError("lost")
        return await super().call(need, task, order, cases, *arguments)


def measured(folder, deadly=None):
    request = Request.read(folder / "modelzoo.toml", folder / "job.toml", folder / "results")
    (selection,), memo = request.selections, Memo(request.results, None)
    builder = Builder(request.depot, LocalWorkers(request.depot), memo, Lock(request.zoo), Progress())
    cases = asyncio.run(builder.build(request.order(selection), selection))
    artifacts = {case.variant.name: case.made.artifact for case in cases}
    workers = Watched(request.depot, artifacts.get(deadly))
    asyncio.run(Measurer(workers, memo, Progress(), "run", 0.001).measure(cases))
    return cases, workers.batches


def test_equal_bytes_are_timed_once_in_tasks_of_about_one_length(tmp_path):
    make_project(tmp_path, ZOO, f"points = [{{ batch = {list(range(1, 10))} }}]")
    cases, batches = measured(tmp_path)
    assert len(cases) == 36 and all(case.timed for case in cases)
    assert [len(batch) for batch in batches] == [9, 9]
    assert measured(tmp_path)[1] == []


def test_a_case_that_takes_the_worker_costs_only_its_own_row(tmp_path):
    cases, _ = measured(make_project(tmp_path, ZOO), deadly="renames")
    assert {case.variant.name: case.failure and case.failure.cause for case in cases} == {
        "original": None,
        "fused": None,
        "again": None,
        "renames": "lost",
    }
    assert all(case.timed for case in cases if not case.failure)
