"""How an onnxruntime session is set up."""

from dataclasses import dataclass
from typing import Literal

Optimization = Literal["off", "basic", "extended", "layout", "all"]
CPU = "CPUExecutionProvider"


@dataclass(frozen=True)
class Settings:
    threads: int = 1
    optimization: Optimization = "all"
    providers: tuple[str, ...] = (CPU,)

    @property
    def label(self) -> str:
        """The name of these settings in tables, such as `threads=1 opt=all CPU`."""
        providers = "+".join(name.removesuffix("ExecutionProvider") for name in self.providers)
        return f"threads={self.threads} opt={self.optimization} {providers}"


# What every variant is checked against: the optimiser is itself wrong on some models.
REFERENCE = Settings(optimization="off")
