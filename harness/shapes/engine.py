"""Every shape of a model, as formulas and at any point."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray

from harness.errors import InputError
from harness.graph.inputs import Point
from harness.shapes.algebra import Dim, Expr, Program, evaluate, is_known
from harness.shapes.demands import describe_demands, refusal
from harness.shapes.findings import Blocker, Demand, Unknown
from harness.shapes.scope import Scope
from harness.shapes.table import Shape, ShapeTable
from harness.shapes.tensor import UNKNOWN, Tensor


class Fork(NamedTuple):
    """The engines for either side of a condition that decides a rank."""

    condition: Expr
    then: "Engine"
    otherwise: "Engine"


class Engine:
    def __init__(
        self,
        tensors: dict[str, Tensor],
        ranges: dict[str, tuple[int, int]],
        conditions: Sequence[Demand],
        unknowns: dict[str, Unknown],
        blockers: Sequence[Blocker],
        root: Scope | None = None,
    ) -> None:
        self.tensors = tensors
        self.ranges = ranges  # Of every free dim of the inputs.
        self.conditions = conditions
        self.unknowns = unknowns
        self.blockers = blockers
        self.fork: Fork | None = None
        self._root = root

    @property
    def root(self) -> Scope:
        if self._root is None:
            raise InputError("this needs an engine made from a model, not one loaded from a file")
        return self._root

    @property
    def model(self) -> ir.Model:
        return self.root.inference.model

    def __getitem__(self, value: ir.Value) -> Tensor:
        """Inside a function, whose calls may differ, this is unknown: ask the scope of one call."""
        return self.root.tensors.get(value) or self._inner_tensors.get(value, UNKNOWN)

    @cached_property
    def _inner_tensors(self) -> dict[ir.Value, Tensor]:
        tensors: dict[ir.Value, Tensor] = {}
        for scope in self.root.walk():
            for value, tensor in scope.tensors.items():
                tensors[value] = tensor if tensors.get(value, tensor) == tensor else UNKNOWN
        return tensors

    @cached_property
    def demands(self) -> list[str]:
        """What the model demands of its inputs, in words."""
        return describe_demands(self.conditions, self.ranges)

    @cached_property
    def _table(self) -> ShapeTable:
        return ShapeTable(self.tensors, [demand.condition for demand in self.conditions])

    def at(self, point: Point | None = None) -> dict[str, Shape]:
        """Every tensor's shape. An unknown dim is None, and so is a shape of unknown rank."""
        sizes = self._in_range(point or {})
        case = self._case(sizes)
        return case._table.shapes(case._evaluated(sizes))

    def case(self, point: Point | None = None) -> "Engine":
        """The engine whose formulas hold at `point`: this one, unless a rank depends on the point."""
        return self._case(self._in_range(point or {}))

    def _case(self, sizes: dict[str, int]) -> "Engine":
        if self.fork is None:
            return self
        return (self.fork.then if evaluate(self.fork.condition, sizes) else self.fork.otherwise)._case(sizes)

    def check(self, point: Point | None = None) -> dict[str, int]:
        """The point with a size for every dim, unless the engine refuses it."""
        sizes = self._in_range(point or {})
        self._case(sizes)._evaluated(sizes)
        return sizes

    def accepts(self, point: Point) -> bool:
        try:
            self.check(point)
        except InputError:
            return False
        return True

    def _evaluated(self, sizes: dict[str, int]) -> list[Any]:
        slots = self._table.program.on_numbers(sizes)
        if 0 in (verdicts := self._table.verdicts(slots)):
            raise InputError(refusal(self.conditions, verdicts.index(0), sizes, self.ranges))
        return slots

    def _in_range(self, point: Point) -> dict[str, int]:
        sizes = {}
        for name, (low, high) in self.ranges.items():
            size = point.get(name, low if low == high else None)
            if type(size) is not int:
                size = _whole_number(name, size, [other for other in point if other not in self.ranges])
            if not low <= size <= high:
                raise InputError(f"{name}={size} is outside its range, {low} to {high}; declare a wider one")
            sizes[name] = size
        return sizes

    def sweep(self, points: Mapping[str, ArrayLike]) -> dict[str, NDArray[np.int64] | None]:
        """Every tensor's shape at many points, given as arrays of sizes that broadcast together.

        A shape is a read-only array with the points' axes and then one for the dims; -1 is an unknown dim.
        """
        try:
            arrays = dict(zip(points, np.broadcast_arrays(*map(np.asarray, points.values())), strict=True))
        except ValueError as error:
            raise InputError(f"the arrays of a sweep must broadcast together: {error}") from error
        grid = next(iter(arrays.values())).shape if arrays else ()
        if 0 in grid:
            raise InputError("a sweep needs at least one point")
        for pick in (np.min, np.max):
            self._in_range({name: pick(array) for name, array in arrays.items()})
        sizes = {
            name: np.broadcast_to(arrays.get(name, low), grid).astype(np.int64).ravel()
            for name, (low, _) in self.ranges.items()
        }
        case = self
        if self.fork is not None:
            each_point = (dict(zip(sizes, row, strict=True)) for row in zip(*sizes.values(), strict=True))
            cases = {self._case(self.check(point)) for point in each_point}
            case = cases.pop() if len(cases) == 1 else self
        return case._table.sweep(sizes, grid, case._evaluated)

    def evaluate(self, dim: Dim, point: Point) -> int | None:
        return evaluate(dim, point)

    def values_at(self, name: str, point: Point | None = None) -> NDArray[Any] | None:
        """The contents of a small tensor that the sizes of the inputs decide."""
        tensor = self.case(point).tensors[name]
        if tensor.values is None or tensor.dtype is None or not all(map(is_known, tensor.values)):
            return None
        program = Program(tensor.values)
        slots = program.on_numbers(self.check(point))
        values = np.array([slots[root] for root in program.roots], tensor.dtype.numpy())
        return values.reshape(tensor.dims)  # type: ignore[arg-type]

    def save(self, path: str | os.PathLike[str]) -> None:
        from harness.shapes.engine_file import save_engine  # It builds on this module.

        save_engine(self, path)


def _whole_number(name: str, size: object, strangers: list[str]) -> int:
    if size is None:
        hint = f"; the model has no dim {strangers[0]!r}" if strangers else ""
        raise InputError(f"the point gives no size for {name!r}{hint}")
    if isinstance(size, bool) or not isinstance(size, Integral):
        raise InputError(f"the size of {name!r} must be a whole number, not {size!r}")
    return int(size)
