"""Timing two stored rows of a case again, side by side."""

import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import InputError
from harness.store.artifacts import Artifacts, MissingArtifactError
from harness.store.figures import FIGURES
from harness.timing import Subject, Timer, TimerFailure
from harness.timing.environments import python_with
from harness.verdicts.commits import CannotBuildError, build_at
from harness.verdicts.differences import PEAK_MEMORY, figure_change
from harness.verdicts.explaining import explain_slowdown, structural_change
from harness.verdicts.lineage import Runs
from harness.verdicts.measuring import Budget, Measurement, measure
from harness.verdicts.records import FigureChange, Key, OperatorChange, Row, settings_of
from harness.verdicts.statistics import Verdict

_PEAK_MEMORY = next(figure for figure in FIGURES if figure.name == PEAK_MEMORY)
_SIDES = {"a": "the baseline", "b": "the candidate"}


class CannotTimeError(Exception):
    """There is no verdict. Old clocks are never compared in its place."""


@dataclass(frozen=True)
class Retimed:
    measurement: Measurement
    memory: FigureChange | None
    structure: str | None
    operators: list[OperatorChange]


@dataclass(frozen=True)
class Retimer:
    runs: Runs
    timer: Timer
    say: Callable[[str], None]
    uninstallable: dict[str, InputError] = field(default_factory=dict)  # So that each is tried once.

    def retime(self, base: Row, head: Row, cases: int, budget: Budget) -> Retimed:
        with tempfile.TemporaryDirectory(prefix="harness-") as folder:
            a = self._subject(base, Path(folder, "a"), _SIDES["a"])
            b = self._subject(head, Path(folder, "b"), _SIDES["b"])
            try:
                measurement = measure(self.timer, a, b, head["gate"], cases, budget)
            except TimerFailure as error:
                raise CannotTimeError(f"{_SIDES[error.side]} cannot be timed: {error.cause}") from None
            if measurement.latency.verdict == Verdict.SLOWER:
                operators, structure = explain_slowdown(self.timer, a, b, measurement.milliseconds)
            else:
                operators, structure = [], structural_change(a.model, b.model)
        peaks = (statistics.median(side.peak_rss_bytes) for side in (measurement.base, measurement.head))
        return Retimed(measurement, figure_change(_PEAK_MEMORY, *peaks), structure, operators)

    def _subject(self, row: Row, folder: Path, side: str) -> Subject:
        artifacts = Artifacts(self.runs.results)

        def checkout() -> tuple[Path, Path]:
            return artifacts.checkout(row["artifact"], folder), artifacts.checkout(row["feeds"], folder)

        try:
            try:
                model, feeds = checkout()
            except MissingArtifactError:
                self._rebuild(row)
                model, feeds = checkout()
            return Subject(model, feeds, settings_of(row), self._python(row["onnxruntime"]))
        except (MissingArtifactError, CannotBuildError) as error:
            raise CannotTimeError(f"the artifact of {side} is gone and cannot be rebuilt: {error}") from None
        except InputError as error:
            raise CannotTimeError(f"{side} cannot be timed: {error}") from None

    def _python(self, version: str) -> Path | None:
        if version not in self.uninstallable:
            try:
                return python_with(version, self.say)
            except InputError as error:
                self.uninstallable[version] = error
        raise self.uninstallable[version]

    def _rebuild(self, row: Row) -> None:
        """Artifacts go by content, so the stored row needs nothing but the same bytes to be there again."""
        if not row["commit"]:
            raise CannotBuildError("its run was made outside git")
        self.say(f"{Key.of(row)}: rebuilding it at {row['commit'][:10]}")
        run = next((run for run in self.runs.all if run["run"] == row["run"]), self.runs.latest())
        rebuilt = build_at(self.runs, row["commit"], run, Key.of(row), settings_of(row))
        if rebuilt["failed"]:
            raise CannotBuildError(rebuilt["cause"])
        if (rebuilt["artifact"], rebuilt["feeds"]) != (row["artifact"], row["feeds"]):
            why = "the run had uncommitted changes" if row["dirty"] else "something outside git has changed"
            raise CannotBuildError(f"{row['commit'][:10]} now builds other bytes; {why}")
