"""Stored rows as the verdicts see them, and what a comparison makes of them."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from harness.errors import Exit
from harness.runtime.settings import Settings
from harness.verdicts.statistics import Verdict

Row = dict[str, Any]  # Of a stored table.


class Key(NamedTuple):
    model: str
    variant: str
    point: str
    setting: str

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Key":
        return cls(row["model"], row["variant"], row["point"], row["setting"])

    def __str__(self) -> str:
        details = [self.point, self.setting if self.setting != Settings().label else ""]
        return " ".join(filter(None, [f"{self.model}/{self.variant}", *details]))

    @property
    def sizes(self) -> dict[str, int]:
        return {dim: int(size) for dim, size in re.findall(r"(.+?)=(\d+)(?: |$)", self.point)}


def settings_of(row: Row) -> Settings:
    return Settings(row["threads"], row["optimization"], tuple(row["providers"]))


class Outcome(StrEnum):
    """What a case means for the run, the most pressing first."""

    REGRESSED = "regressed"
    FAILED = "failed"  # It does not work, or could not be judged.
    INCONCLUSIVE = "inconclusive"
    IMPROVED = "improved"
    ACCEPTED = "accepted"
    NEW = "new"  # It has no baseline, and becomes one.
    UNCHANGED = "unchanged"


class StatusChange(StrEnum):
    NEWLY_FAILING = "newly failing"
    WRONG = "wrong"
    NO_LONGER_CHECKED = "no longer checked"
    STILL_FAILING = "still failing"
    FIXED = "fixed"
    ADDED = "added"
    REMOVED = "removed"


@dataclass(frozen=True)
class FigureChange:
    figure: str
    base: float
    head: float | None  # None: its analysis broke.
    worse: bool


@dataclass(frozen=True)
class OperatorChange:
    """One kind of operator, in the graphs as onnxruntime optimised them."""

    op: str
    base_nodes: int
    head_nodes: int
    base_ms: float
    head_ms: float


@dataclass
class CaseResult:
    """A row of the comparisons table; docs/verdicts.md explains the fields."""

    model: str
    variant: str
    point: str
    setting: str
    family: str | None = None
    outcome: Outcome = Outcome.UNCHANGED
    change: StatusChange | None = None
    base_status: str | None = None
    head_status: str | None = None
    verdict: Verdict | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    confidence: float | None = None
    detectable: float | None = None
    pairs: int | None = None
    gate: float | None = None
    base_ms: float | None = None
    head_ms: float | None = None
    figures: list[FigureChange] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)
    structure: str | None = None
    operators: list[OperatorChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    base_run: str | None = None
    base_commit: str | None = None
    base_artifact: str | None = None
    head_artifact: str | None = None
    question: str | None = None  # A hash of all that the latency verdict depends on.
    advances: bool = False  # A confirmed improvement, to which the baseline moves.

    @property
    def key(self) -> Key:
        return Key(self.model, self.variant, self.point, self.setting)


@dataclass
class Comparison:
    head_run: str
    head_commit: str | None
    base: str | None  # As the user named it. None: each case's default baseline.
    cases: list[CaseResult]
    notes: list[str]
    measured_nothing: bool

    @property
    def counts(self) -> dict[Outcome, int]:
        counts = Counter(case.outcome for case in self.cases)
        return {outcome: counts[outcome] for outcome in Outcome if counts[outcome]}

    @property
    def exit(self) -> Exit:
        if Outcome.REGRESSED in self.counts:
            return Exit.REGRESSION
        return Exit.FAILED_WORK if self.measured_nothing or Outcome.FAILED in self.counts else Exit.FINE
