"""Every shape of a model, as formulas and at any point."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray

from harness.errors import InputError, suggest
from harness.graph.inputs import DEFAULT_RANGE, InputShapes, Point, Ranges, free_dims, graph_inputs
from harness.shapes.algebra import Dim, Program, evaluate, is_known
from harness.shapes.call import LARGEST_DIM
from harness.shapes.demands import describe_demands, narrowed, refusal
from harness.shapes.findings import Blocker, Demand, Unknown
from harness.shapes.inference import Inference
from harness.shapes.limits import check_structure
from harness.shapes.scope import Scope
from harness.shapes.table import Shape, ShapeTable
from harness.shapes.tensor import UNKNOWN, Tensor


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
        return self._table.shapes(self._evaluated(self._in_range(point or {})))

    def check(self, point: Point | None = None) -> dict[str, int]:
        """The point with a size for every dim, unless the engine refuses it."""
        sizes = self._in_range(point or {})
        self._evaluated(sizes)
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
        return self._table.sweep(sizes, grid, self._evaluated)

    def evaluate(self, dim: Dim, point: Point) -> int | None:
        return evaluate(dim, point)

    def values_at(self, name: str, point: Point | None = None) -> NDArray[Any] | None:
        """The contents of a small tensor that the sizes of the inputs decide."""
        tensor = self.tensors[name]
        if tensor.values is None or tensor.dtype is None or not all(map(is_known, tensor.values)):
            return None
        program = Program(tensor.values)
        slots = program.on_numbers(self.check(point))
        values = np.array([slots[root] for root in program.roots], tensor.dtype.numpy())
        return values.reshape(tensor.dims)  # type: ignore[arg-type]

    def save(self, path: str | os.PathLike[str]) -> None:
        from harness.shapes.engine_file import save_engine  # It builds on this module.

        save_engine(self, path)


def shape_engine(model: ir.Model, ranges: Ranges | None = None, inputs: InputShapes | None = None) -> Engine:
    """Infer every shape. `ranges` are inclusive; `inputs` names or overrides the inputs' dims."""
    check_structure(model)
    given = graph_inputs(model, inputs)
    declared = _complete(ranges or {}, free_dims(given))
    inference = Inference(model, declared)
    root = inference.run(given)
    demands = inference.findings.demands
    # Knowing that an image is large enough for its windows rules out the cases of empty and negative dims.
    if tighter := narrowed(list(demands.values()), declared):
        inference = Inference(model, declared | {name: limits for name, (limits, _) in tighter.items()})
        root = inference.run(given)
        demands = {demand.condition: demand for _, demand in tighter.values()} | inference.findings.demands
    tensors = {name: tensor for value, tensor in root.tensors.items() if (name := value.name)}
    checkable = [demand for demand in demands.values() if demand.condition.known]
    return Engine(
        tensors, declared, checkable, inference.findings.unknowns, inference.findings.blockers, root
    )


def _complete(ranges: Ranges, dims: list[str]) -> dict[str, tuple[int, int]]:
    unranged = [dim for dim in dims if dim not in ranges]
    complete = dict.fromkeys(dims, DEFAULT_RANGE)
    for name, limits in ranges.items():
        if name not in complete and unranged:
            raise InputError(f"the model has no dim {name!r}; {suggest(name, unranged)}")
        pair = (
            isinstance(limits, Sequence) and len(limits) == 2 and all(isinstance(x, Integral) for x in limits)
        )
        if not pair or not 0 <= limits[0] <= limits[1] <= LARGEST_DIM:
            raise InputError(
                f"the range of {name!r} must be (low, high) with 0 <= low <= high, not {limits!r}"
            )
        if name in complete:
            complete[name] = int(limits[0]), int(limits[1])
    return complete


def _whole_number(name: str, size: object, strangers: list[str]) -> int:
    if size is None:
        hint = f"; the model has no dim {strangers[0]!r}" if strangers else ""
        raise InputError(f"the point gives no size for {name!r}{hint}")
    if isinstance(size, bool) or not isinstance(size, Integral):
        raise InputError(f"the size of {name!r} must be a whole number, not {size!r}")
    return int(size)
