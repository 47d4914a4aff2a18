"""What a run asks of the machines that do its work, and the simplest of them: this process."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from harness.errors import InputError
from harness.runner.depot import Depot
from harness.runtime.settings import Settings
from harness.store.provenance import Machine, this_machine

Result = TypeVar("Result")


class WorkerLostError(Exception):
    """The task's worker or node died each time that it was tried."""


@dataclass(frozen=True)
class Need:
    settings: Sequence[Settings] = ()
    memory_bytes: int = 0  # An estimate, which decides how many tasks run at once.
    # Takes a whole machine of this kind; tasks with one `affinity` go to one node.
    alone_on: Machine | None = None
    affinity: str = ""


class Workers(Protocol):
    @property
    def machines(self) -> list[Machine]: ...

    async def call(self, need: Need, task: Callable[..., Result], *arguments: Any) -> Result:
        """Run `task(depot, *arguments)`."""


class LocalWorkers:
    """One task at a time, with no Ray."""

    def __init__(self, depot: Depot) -> None:
        self._depot = depot
        self._turn = asyncio.Lock()

    @property
    def machines(self) -> list[Machine]:
        return [this_machine()]

    async def call(self, need: Need, task: Callable[..., Result], *arguments: Any) -> Result:
        async with self._turn:
            return await asyncio.to_thread(task, self._depot, *arguments)


def can_run(machine: Machine, settings: Sequence[Settings]) -> bool:
    return all(
        each.threads <= machine.cores and set(each.providers) <= set(machine.providers) for each in settings
    )


def require_a_machine(
    machines: Sequence[Machine], settings: Sequence[Settings], memory_bytes: int | None
) -> None:
    """A request that nothing can meet is an error, never a wait or a quiet fall-back."""
    providers = sorted({name for machine in machines for name in machine.providers})
    for each in settings:
        if missing := [name for name in each.providers if name not in providers]:
            raise InputError(f"provider {missing[0]!r} is not available; available: {', '.join(providers)}")
    if not any(can_run(machine, settings) for machine in machines):
        threads, cores = (
            max(each.threads for each in settings),
            max((each.cores for each in machines), default=0),
        )
        raise InputError(
            f"no machine has the providers asked for and {threads} cores; the most cores are {cores}"
        )
    if memory_bytes and memory_bytes > (most := max(machine.memory_bytes for machine in machines)):
        raise InputError(
            f"memory_gib is {memory_bytes / 2**30:g}, but no machine has over {most / 2**30:.1f} GiB"
        )
