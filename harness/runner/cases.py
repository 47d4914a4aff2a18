"""A row of the results, as it fills up during a run."""

from dataclasses import dataclass, field

from harness.runner.orders import Order
from harness.runner.records import Analysed, Checked, Failure, Made, Timed
from harness.runtime.settings import Settings
from harness.store.provenance import Machine
from harness.store.status import TIMED
from harness.zoo import Variant


def point_label(point: dict[str, int]) -> str:
    return " ".join(f"{dim}={size}" for dim, size in sorted(point.items()))


@dataclass
class Case:
    order: Order
    variant: Variant
    point: dict[str, int]  # As the zoo gives it.
    settings: Settings
    failure: Failure | None = None
    source: str | None = None
    dims: dict[str, int] | None = None
    feeds: str | None = None
    made: Made | None = None
    checked: Checked | None = None
    analysed: Analysed = field(default_factory=Analysed)
    rebuilt: bool = False
    machine: Machine | None = None
    timed: Timed | None = None

    @property
    def point_label(self) -> str:
        return point_label(self.point)

    @property
    def is_ready_to_time(self) -> bool:
        return self.failure is None and self.checked is not None and self.checked.status in TIMED
