"""What a pass may know about its job, and where it reports."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from harness.errors import InputError, suggest

if TYPE_CHECKING:  # The driver and the workers read `Skip`, and have no other use for onnx-ir.
    from harness.graph.inputs import InputShapes, Point, Ranges


class Refusal(Exception):  # noqa: N818  (an answer, not an error)
    """Raised, before anything has changed, by a rule that fits a node but must leave it alone."""


@dataclass(frozen=True)
class Skip:
    """A place where a rule would have applied, and why it did not."""

    rule: str
    node: str
    reason: str


@dataclass
class PassContext:
    ranges: Ranges = field(default_factory=dict)
    point: Point | None = None
    inputs: InputShapes = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    applied: Counter[str] = field(default_factory=Counter)
    skipped: list[Skip] = field(default_factory=list)

    def apply(self, rule: str, count: int = 1) -> None:
        if count:
            self.applied[rule] += count

    def read_options(self, pass_name: str, **defaults: Any) -> Mapping[str, Any]:
        """The options over their defaults. A mistyped one, which would do nothing, is refused."""
        for name in self.options:
            if name not in defaults:
                raise InputError(f"{pass_name} has no option {name!r}; {suggest(name, defaults)}")
        return {**defaults, **self.options}

    def skip(self, rule: str, node: str | None, reason: str) -> None:
        self.skipped.append(Skip(rule, node or "", reason))
