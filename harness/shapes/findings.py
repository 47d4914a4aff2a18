"""What inference learns besides the shapes."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from harness.shapes.algebra import Dim, Expr
from harness.shapes.tensor import Tensor


class Demand(NamedTuple):
    """A condition that a point must meet."""

    condition: Expr
    node: str
    # False if the model would run without it, and only the formulas rest on it.
    by_model: bool = True


class Unknown(NamedTuple):
    """Where a symbol comes from that no point gives a size to."""

    node: str
    # data: it depends on the inputs' contents. iteration: a loop's counter. unresolved: no rule derives it.
    kind: Literal["data", "iteration", "unresolved"]
    at_most: Dim | None = None


class Blocker(NamedTuple):
    """A node whose outputs are unknown, though its inputs are not."""

    node: str
    op: str
    reason: str


@dataclass
class Findings:
    demands: dict[Expr, Demand] = field(default_factory=dict)
    unknowns: dict[str, Unknown] = field(default_factory=dict)
    blockers: list[Blocker] = field(default_factory=list)
    # Conditions on the point that decide a rank.
    undecided: list[Demand] = field(default_factory=list)
    # Outputs by operator, inputs and attributes, for each guard and opset. Their demands are recorded above.
    results: dict[Any, dict[Any, tuple[Tensor, ...]]] = field(default_factory=dict)
