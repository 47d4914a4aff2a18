"""The paired schedule. The replicate is a fresh pair of processes, never an iteration."""

import itertools
import math
import os
import random
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, get_args

from harness.isolation.children import Child, ChildError, ForkServer, Limits
from harness.runtime.settings import CPU
from harness.timing.subject import Side, Subject, TimerFailure, Timings

# Forks share their server's address layout, so a server is replaced before that can pass for an effect.
_FORKS_A_SERVER = 48
# A turn lasts at least this long, so that the quickest models are timed with warm caches too.
_TURN_SECONDS = 0.0005
# Refilling the caches after the other side's turn takes up to about 1 ms, and both sides pay it.
# Beside a run this long, a second sample is worth more than a warm-up.
_SELF_WARMING_SECONDS = 0.03
# Beyond this, or the time that a pair took to load, time is better spent on another pair than on rounds.
_PAIR_SECONDS = 0.08
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 16


@dataclass(frozen=True)
class Pair:
    """One replicate. The samples of the two sides line up, round by round."""

    a: Timings
    b: Timings

    @property
    def log_ratio(self) -> float:
        """Of b's time over a's."""
        rounds = zip(self.a.samples_ms, self.b.samples_ms, strict=True)
        return statistics.median(math.log(b / a) for a, b in rounds)


class TimerProcess(Child):
    """Answers the requests of `TimedSession`. Its failures name its side."""

    def __init__(self, server: ForkServer, side: Side, limits: Limits) -> None:
        super().__init__(server, limits)
        self._side = side

    def ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        try:
            answer = super().ask(method, *arguments, **options)
            if method == "peak_rss_bytes":
                self.check_memory(answer)  # A peak may be too brief for the watch to see.
        except ChildError as error:
            raise TimerFailure(self._side, error.status, error.cause) from None
        return answer


class Timer:
    """Times any number of cases. The limits hold for each process; the seconds, for each request to it."""

    def __init__(self, seconds_limit: float | None = 600, memory_limit_bytes: int | None = None) -> None:
        self._limits = Limits(seconds_limit, memory_limit_bytes)
        self._servers: dict[Path | None, ForkServer] = {}
        self._random = random.Random()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._servers:
            self._servers.popitem()[1].close()

    def pairs(self, a: Subject, b: Subject) -> Iterator[Pair]:
        return (Pair(timings["a"], timings["b"]) for timings in self.replicates([a, b]))

    def replicates(
        self, subjects: Sequence[Subject], seconds_each: float = _PAIR_SECONDS
    ) -> Iterator[dict[Side, Timings]]:
        """Of one subject or two, without end. Each runs for `seconds_each`, or as long as it loaded."""
        sides = list(zip(get_args(Side), subjects, strict=False))
        start_orders = [dict(sides), dict(reversed(sides))]
        self._random.shuffle(start_orders)
        for order in itertools.cycle(start_orders):
            yield self._replicate(order, seconds_each)

    @contextmanager
    def opened(
        self, subjects: Mapping[Side, Subject], profile_prefix: Path | None = None
    ) -> Iterator[dict[Side, tuple[TimerProcess, float]]]:
        """A fresh process for each subject, all on the same cores, with the seconds it took to load."""
        cores = self._cores([subject.settings.threads for subject in subjects.values()])
        servers = {python: self._server(python) for python in {each.python for each in subjects.values()}}
        with ExitStack() as stack:
            opened = {}
            for side, subject in subjects.items():
                process = TimerProcess(servers[subject.python], side, self._limits)
                stack.enter_context(closing(process))
                files = str(Path(subject.model).absolute()), str(Path(subject.feeds).absolute())
                opened[side] = process, process.ask("open", *files, subject.settings, cores, profile_prefix)
            yield opened

    def _replicate(self, subjects: Mapping[Side, Subject], seconds: float) -> dict[Side, Timings]:
        with self.opened(subjects) as opened:
            processes = {side: process for side, (process, _) in opened.items()}
            # On one thread, processor time is the latency less what other programs took from it.
            cpu_clock = all(
                subject.settings.threads == 1
                and tuple(subject.settings.providers) == (CPU,)
                and processes[side].ask("has_fine_cpu_clock")
                for side, subject in subjects.items()
            )
            # The first run plans the memory and the second allocates it.
            rough = {side: process.ask("turn", 1, 1, cpu_clock) for side, process in processes.items()}
            turns = _turns(rough)
            round_seconds = sum(rough[side] * sum(turns[side]) for side in subjects)
            seconds = max(seconds, sum(load for _, load in opened.values()))
            rounds = min(max(2 * round(seconds / round_seconds / 2), _FEWEST_ROUNDS), _MOST_ROUNDS)
            timings = {side: Timings(load_ms=[1000 * load]) for side, (_, load) in opened.items()}
            for side in self._order(list(subjects), rounds):
                timings[side].samples_ms.append(1000 * processes[side].ask("turn", *turns[side], cpu_clock))
            for side, process in processes.items():
                timings[side].peak_rss_bytes.append(process.ask("peak_rss_bytes"))
            return timings

    def _order(self, sides: list[Side], rounds: int) -> list[Side]:
        """Whose turn it is: each side goes first in half of the rounds, at random."""
        orders = [sides, sides[::-1]] * (rounds // 2)
        self._random.shuffle(orders)
        return list(itertools.chain.from_iterable(orders))

    def _cores(self, thread_counts: list[int]) -> list[int]:
        if 0 in thread_counts or not hasattr(os, "sched_getaffinity"):
            return []
        allowed = sorted(os.sched_getaffinity(0))
        count = min(max(thread_counts), len(allowed))
        first = self._random.randrange(len(allowed) - count + 1)
        return allowed[first : first + count]

    def _server(self, python: Path | None) -> ForkServer:
        server = self._servers.get(python)
        if server and (server.forks >= _FORKS_A_SERVER or not server.alive):
            self._servers.pop(python).close()
        if python not in self._servers:
            self._servers[python] = ForkServer("harness.runtime.timed_session:SESSION", python)
        return self._servers[python]


def _turns(rough_seconds: Mapping[Side, float]) -> dict[Side, tuple[int, int]]:
    """The untimed and the timed runs in each side's turn.

    Sides of about one speed get equal turns: a longer turn is a warmer one, which would favour the faster.
    """
    quickest = min(rough_seconds.values())
    turns = {}
    for side, seconds in rough_seconds.items():
        timed = math.ceil(_TURN_SECONDS / (quickest if seconds < 4 * quickest else seconds))
        turns[side] = (0 if quickest > _SELF_WARMING_SECONDS else math.ceil(timed / 2), timed)
    return turns
