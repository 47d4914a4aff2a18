"""What a user asks of a run, checked before any work starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.errors import InputError
from harness.runner.depot import Depot
from harness.runner.operators import Operators, registered_operators
from harness.runner.orders import Order
from harness.zoo import Job, Selection, Zoo, load_job, load_zoo, select


@dataclass(frozen=True)
class Request:
    zoo: Zoo
    job: Job
    selections: list[Selection]
    results: Path
    families: Sequence[str] = ()
    models: Sequence[str] = ()

    @classmethod
    def read(
        cls,
        zoo_path: Path,
        job_path: Path | None,
        results: Path,
        families: Sequence[str] = (),
        models: Sequence[str] = (),
    ) -> "Request":
        zoo = load_zoo(zoo_path)
        job = load_job(job_path) if job_path else Job()
        if results.exists() and not results.is_dir():
            raise InputError(f"{results}: the results folder is a file")
        return cls(zoo, job, select(zoo, job, families, models), results.absolute(), families, models)

    @property
    def depot(self) -> Depot:
        return Depot(self.results, self.zoo.folder.resolve())

    @property
    def memory_limit_bytes(self) -> int | None:
        return int(self.job.memory_gib * 2**30) if self.job.memory_gib else None

    @cached_property
    def operators(self) -> Operators:
        return Operators(tuple(self.zoo.operators), registered_operators())

    def order(self, selection: Selection) -> Order:
        operators, settings = self.operators, tuple(selection.settings)
        return Order(selection.entry, operators, settings, self.job.build_seconds, self.memory_limit_bytes)
