"""A run's progress, on standard error: bars on a terminal, plain lines anywhere else."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from harness.report import units
from harness.runner.cases import Case
from harness.runner.progress import Progress

_LINES_A_DOWNLOAD = 4


@contextmanager
def shown_progress() -> Iterator[Progress]:
    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    if not console.is_terminal or os.environ.get("CI"):
        yield _Lines(console)
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[detail]}", markup=False),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True) as display:
        yield _Bars(console, display)


class _Lines(Progress):
    def __init__(self, console: Console) -> None:
        self._console = console
        self._done = self._total = 0
        self._quarters: dict[str, int] = {}

    def say(self, news: str) -> None:
        self._console.print(units.printable(news))

    def phase(self, name: str, total: int) -> None:
        self._done, self._total = 0, total
        self.say(f"{name}: {total}")

    def downloading(self, model: str, done_bytes: int, total_bytes: int | None) -> None:
        quarter = _LINES_A_DOWNLOAD * done_bytes // total_bytes if total_bytes else 0
        if quarter != self._quarters.get(model):
            self._quarters[model] = quarter
            self.say(f"Downloading {model}: {_bytes_so_far(done_bytes, total_bytes)}")

    def built(self, case: Case) -> None:
        self._step(case, _fault(case) or ("built" if case.rebuilt else "reused"))

    def timed(self, case: Case) -> None:
        latency = case.timed and f"{units.figure(case.timed.timings.median_ms)} ms"
        self._step(case, latency or _fault(case))

    def _step(self, case: Case, outcome: str | None) -> None:
        self._done += 1
        self.say(f"[{self._done}/{self._total}] {_name(case)}: {outcome}")


class _Bars(_Lines):
    def __init__(self, console: Console, display: bars.Progress) -> None:
        super().__init__(console)
        self._display = display
        self._downloads: dict[str, bars.TaskID] = {}

    def phase(self, name: str, total: int) -> None:
        self._done, self._total = 0, total
        self._bar = self._display.add_task(name, total=total, detail=f"0/{total}")

    def downloading(self, model: str, done_bytes: int, total_bytes: int | None) -> None:
        if model not in self._downloads:
            self._downloads[model] = self._display.add_task(
                f"Downloading {units.printable(model)}", detail=""
            )
        detail, unfinished = _bytes_so_far(done_bytes, total_bytes), done_bytes != total_bytes
        self._display.update(
            self._downloads[model], completed=done_bytes, total=total_bytes, detail=detail, visible=unfinished
        )

    def _step(self, case: Case, outcome: str | None) -> None:
        self._done += 1
        self._display.update(self._bar, advance=1, detail=f"{self._done}/{self._total} {_name(case)}")
        if _fault(case):
            self.say(f"{_name(case)}: {outcome}")


def _name(case: Case) -> str:
    return units.printable(f"{case.order.entry.name} / {case.variant.name}")


def _fault(case: Case) -> str | None:
    problem = case.failure or (None if case.is_ready_to_time else case.checked)
    return f"{problem.status}: {problem.cause}" if problem else None


def _bytes_so_far(done_bytes: int, total_bytes: int | None) -> str:
    return units.size(done_bytes) + (f" of {units.size(total_bytes)}" if total_bytes else "")
