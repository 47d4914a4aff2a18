"""What a task is told about the model that it works on."""

from dataclasses import dataclass

from harness.isolation.children import Limits
from harness.runner.operators import Operators
from harness.runtime.settings import Settings
from harness.zoo import ModelEntry


@dataclass(frozen=True)
class Order:
    entry: ModelEntry
    operators: Operators
    settings: tuple[Settings, ...]
    seconds_limit: float
    memory_limit_bytes: int | None

    def limits(self, machine_bytes: int) -> Limits:
        # Below the 95% at which Ray would kill the worker instead.
        return Limits(self.seconds_limit, self.memory_limit_bytes or int(0.8 * machine_bytes))
