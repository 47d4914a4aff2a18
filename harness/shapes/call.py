"""A node as its shape rule sees it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import onnx_ir as ir

from harness.errors import InputError
from harness.graph.inputs import DEFAULT_RANGE
from harness.shapes.algebra import Dim, Expr, at_most, both, bounds, either, equal, is_known, negate, symbols
from harness.shapes.algebra.choices import complexity
from harness.shapes.findings import Demand
from harness.shapes.tensor import BOOL, Dims, Tensor, small_size

if TYPE_CHECKING:
    from harness.shapes.scope import Scope

LARGEST_DIM = 2**63 - 1


class ShapeError(InputError):
    """The model contradicts itself."""


class BlockedError(Exception):
    """A rule cannot tell even the rank. It has a message unless an input is to blame."""


class Call:
    __slots__ = ("attributes", "inputs", "node", "repeatable", "scope")

    def __init__(
        self, scope: Scope, node: ir.Node, inputs: tuple[Tensor | None, ...], attributes: dict[str, Any]
    ) -> None:
        self.scope = scope
        self.node = node
        self.inputs = inputs  # None for one that is left out.
        self.attributes = attributes
        self.repeatable = True  # Whether a like node on like inputs has the very same outputs.

    @property
    def label(self) -> str:
        return label_of(self.node)

    @property
    def opset(self) -> int:
        return self.scope.opsets.get(self.node.domain, 1)

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def input(self, index: int) -> Tensor:
        tensor = self.inputs[index] if index < len(self.inputs) else None
        if tensor is None:
            raise self.error(f"input {index} is missing")
        return tensor

    def dims(self, index: int, rank: int | None = None) -> Dims:
        """The dims of an input, which must have `rank` of them if that is given."""
        dims = self.input(index).dims
        if dims is None:
            if rank is None:
                raise BlockedError
            return tuple(self.fresh(kind="unresolved") for _ in range(rank))
        if rank is not None and len(dims) != rank:
            raise self.error(f"input {index} has rank {len(dims)}, but must have rank {rank}")
        return dims

    def like(self, index: int, dims: Iterable[Dim] | None = None) -> Tensor:
        """A tensor with the element type of an input, and its dims unless others are given."""
        tensor = self.input(index)
        return Tensor(tensor.dtype, tensor.dims if dims is None else tuple(dims))

    def integers(self, index: int) -> Dims:
        """The elements of a small integer input. Each one that depends on data becomes a symbol."""
        tensor = self.input(index)
        if tensor.values is not None:
            return tensor.values
        size = small_size(tensor.dims)
        if size is None:
            raise BlockedError(f"the length of input {index} is not fixed" if tensor.dims else "")
        self.repeatable = False
        value, named = self.node.inputs[index], self.scope.inference.named_elements
        if (self.scope, value) not in named:
            most, least = (1, 0) if tensor.dtype == BOOL else (None, -LARGEST_DIM)
            named[self.scope, value] = tuple(self.fresh(most, least) for _ in range(size))
        return named[self.scope, value]

    def listed(self, name: str, index: int) -> Dims | None:
        """Integers that are an attribute in older opsets and an input in newer ones."""
        if name in self.attributes:
            value = self.attributes[name]
            return (value,) if isinstance(value, int) else tuple(value)
        return self.integers(index) if self.has(index) else None

    def axis(self, axis: Dim, rank: int) -> int:
        if isinstance(axis, Expr):
            raise BlockedError("an axis is not a constant")
        if not -rank <= axis < rank:
            raise self.error(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def fresh(
        self,
        most: Dim | None = None,
        least: int = 0,
        kind: Literal["data", "iteration", "unresolved"] = "data",
    ) -> Dim:
        """A new symbol, for a dim that the sizes of the model's inputs do not decide."""
        self.repeatable = False
        high = LARGEST_DIM if most is None else min(max(bounds(most)[1], least), LARGEST_DIM)
        return self.scope.inference.fresh(self.node, least, high, kind, most)

    def size(self, value: Dim) -> Dim:
        """`value` as a dim, which it can only be where it is not negative."""
        if bounds(value)[0] >= 0:
            return value
        self.require(at_most(0, value), "a dim would be {}", value)
        is_raw_data = not is_known(value) and bounds(value)[0] < -DEFAULT_RANGE[1]
        return self.scope.inference.size_for(self, value) if is_raw_data else value

    def same(self, a: Dim, b: Dim, what: str = "dims") -> Dim:
        """Demand that two dims are equal, and give the simpler."""
        if a == b:
            return a
        self.require(equal(a, b), "{} {} and {} differ", what, a, b)
        return min(a, b, key=complexity)

    def same_type(self, tensors: Sequence[Tensor | None]) -> ir.DataType | None:
        dtype = None
        for tensor in tensors:
            if tensor is not None and tensor.dtype is not None and tensor.dtype is not dtype:
                if dtype is not None:
                    raise self.error(f"element types {dtype.name} and {tensor.dtype.name} differ")
                dtype = tensor.dtype
        return dtype

    def require(self, condition: Dim, complaint: str, *details: object) -> None:
        """Demand `condition` of the point. If no point meets it, the complaint is formatted and raised."""
        if condition == 0:
            raise self.error(complaint.format(*details))
        self.record(condition)

    def record(self, condition: Dim, by_model: bool = True) -> None:
        if condition != 1 and self.scope.guard != 1:
            condition = either(negate(self.scope.guard), condition)
        if isinstance(condition, Expr):
            self.scope.inference.findings.demands.setdefault(
                condition, Demand(condition, self.label, by_model)
            )

    def decided(self, condition: Dim) -> Dim:
        """`condition`, or its value if this pass is for the points on one side of it."""
        return self.scope.inference.decided.get(condition, condition)

    def ask_to_decide(self, condition: Expr) -> None:
        """A rank depends on `condition`: ask for a pass for each side of it."""
        if condition.known:
            self.scope.inference.findings.undecided.append(Demand(condition, self.label))

    def assume_within(self, dim: Dim, limit: int) -> bool:
        """Take `dim` to be at most `limit` in size, and refuse the points where it is not.

        This is done only for dims with no declared range, whose formulas would otherwise be cluttered with
        cases for sizes that nobody runs.
        """
        condition = both(at_most(dim, limit), at_most(-limit, dim))
        if not isinstance(condition, Expr):
            return bool(condition)
        if not condition.known or all(each.high < DEFAULT_RANGE[1] for each in symbols(dim).values()):
            return False
        self.record(condition, by_model=False)
        return True

    def error(self, complaint: str) -> ShapeError:
        return ShapeError(f"node {self.label!r} ({self.node.op_type}): {complaint}")


def label_of(node: ir.Node) -> str:
    return node.name or next((value.name for value in node.outputs if value.name), node.op_type)
