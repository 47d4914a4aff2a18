"""What each step of a run produces."""

from dataclasses import dataclass, field
from typing import Literal

from harness.passes.context import Skip
from harness.passes.registry import Kind
from harness.runtime.settings import Settings
from harness.store.status import Status
from harness.timing.subject import Timings

Stage = Literal["fetch", "prepare", "transform", "check", "analyse", "time"]
PlanRow = tuple[str, int, int, int, int]  # tensor, offset, size, first step, last step


@dataclass(frozen=True)
class Failure:
    status: Status
    stage: Stage
    cause: str
    # A lost worker or artifact is not the model's fault, so a resumed run tries again.
    transient: bool = False


@dataclass(frozen=True)
class Made:
    """A variant's bytes."""

    artifact: str
    file_bytes: int
    nodes: int
    kind: Kind = "exact"
    budget: float | None = None
    one_point: bool = False
    applied: dict[str, int] = field(default_factory=dict)
    skipped: list[Skip] = field(default_factory=list)


@dataclass(frozen=True)
class Prepared:
    """The original, and for each of its points every free dim and the artifact that holds its feeds."""

    made: Made
    dims: list[dict[str, int]]
    feeds: list[str]


@dataclass(frozen=True)
class Checked:
    status: Status
    cause: str | None = None
    error: float | None = None
    noise_floor: float | None = None
    lossy: bool | None = None


@dataclass(frozen=True)
class Analysed:
    figures: dict[str, int | float | None] = field(default_factory=dict)
    plan: list[PlanRow] = field(default_factory=list)
    note: str | None = None


@dataclass(frozen=True)
class Assessed:
    checks: list[Checked]  # One for each of the settings.
    analyses: list[Analysed]  # One for each of the points.


@dataclass(frozen=True)
class TimingOrder:
    artifacts: tuple[str, ...]  # One alone, or an original and its variant.
    feeds: str
    settings: Settings


@dataclass(frozen=True)
class Timed:
    run: str
    nice: int
    timings: Timings
    speedup: tuple[float, float, float] | None = None  # The estimate and its interval.
    pairs: int | None = None
    original: Timings | None = None
