"""How a check can end."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CheckResult:
    status: Literal["ok", "wrong", "unverifiable"]
    error: float | None = None  # The worst one that the verdict rests on.
    noise_floor: float | None = None  # How far rounding alone moves the original's outputs, if measured.
    cause: str | None = None
    lossy: bool = False  # Whether the error was held to a budget, and may be more than rounding.


class Unrunnable(Exception):  # noqa: N818  (named after the status that it causes)
    """onnxruntime refuses the original, so there is nothing to compare with."""
