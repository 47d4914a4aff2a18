"""All shapes laid out for evaluation: each distinct dim and shape is worked out once a point."""

import math
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.shapes.algebra import Dim, Expr, Program
from harness.shapes.algebra.expr import parts
from harness.shapes.tensor import Tensor

Shape = tuple[int | None, ...] | None


class ShapeTable:
    def __init__(self, tensors: Mapping[str, Tensor], conditions: Sequence[Expr]) -> None:
        self._dims_of = {name: tensor.dims for name, tensor in tensors.items()}
        distinct = [dims for dims in dict.fromkeys(self._dims_of.values()) if dims is not None]
        hopeless = _never_known([dim for dims in distinct for dim in dims])
        # A dim that no point decides is the constant None, which spares evaluating its formula.
        shapes = {dims: tuple(None if dim in hopeless else dim for dim in dims) for dims in distinct}
        self.program = Program(
            [*conditions, *dict.fromkeys(dim for shape in shapes.values() for dim in shape)]
        )
        self._slots = {dims: [self.program.slot(dim) for dim in shape] for dims, shape in shapes.items()}
        self._condition_slots = self.program.roots[: len(conditions)]
        self.verdicts = _picker(self._condition_slots)

        varying = [dims for dims, shape in shapes.items() if any(isinstance(dim, Expr) for dim in shape)]
        position: dict[Any, int] = {dims: index for index, dims in enumerate(varying)}
        self._template: dict[str, Any] = {
            name: None if dims is None else shapes[dims] for name, dims in self._dims_of.items()
        }
        self._varying_names = [name for name, dims in self._dims_of.items() if dims in position]
        self._shape_pickers = [_picker(self._slots[dims]) for dims in varying]
        self._spread = _picker([position[self._dims_of[name]] for name in self._varying_names])

    def shapes(self, slots: list[Any]) -> dict[str, Shape]:
        shapes = self._template.copy()
        distinct = [pick(slots) for pick in self._shape_pickers]
        shapes.update(zip(self._varying_names, self._spread(distinct), strict=False))
        return shapes

    def sweep(
        self,
        sizes: Mapping[str, NDArray[np.int64]],
        grid: tuple[int, ...],
        at_one_point: Callable[[dict[str, int]], list[Any]],
    ) -> dict[str, NDArray[np.int64] | None]:
        count = math.prod(grid)
        slots = self._all_at_once(sizes)
        if slots is None:  # Point by point, which also words any refusal.
            rows = [at_one_point({name: int(each[i]) for name, each in sizes.items()}) for i in range(count)]
            slots = [[-1 if size is None else size for size in column] for column in zip(*rows, strict=True)]
        arrays: dict[Any, NDArray[np.int64] | None] = {None: None}
        for dims, dim_slots in self._slots.items():
            array = np.empty((len(dims), count), np.int64)
            try:
                for axis, slot in enumerate(dim_slots):
                    array[axis] = -1 if slots[slot] is None else slots[slot]
            except OverflowError as error:
                raise InputError("a dim of this sweep does not fit in 64 bits") from error
            array.flags.writeable = False
            arrays[dims] = array.T.reshape(*grid, len(dims))
        return {name: arrays[dims] for name, dims in self._dims_of.items()}

    def _all_at_once(self, sizes: Mapping[str, NDArray[np.int64]]) -> list[Any] | None:
        if any(name not in sizes for name in self.program.names):
            return None
        try:
            slots = self.program.on_arrays(sizes)
        except OverflowError:
            return None
        return slots if all(np.all(slots[slot]) for slot in self._condition_slots) else None


def _never_known(dims: list[Dim]) -> set[Dim]:
    """An unknown symbol makes a dim unknown at every point, unless a choice can pass it by."""
    hopeless: set[Dim] = set()
    for part in parts(dim for dim in dims if isinstance(dim, Expr) and not dim.known):
        lost = [isinstance(arg, Expr) and arg in hopeless for arg in part.args]
        if part.op == "choice":
            lost = [lost[0], lost[1] and lost[2]]
        if any(lost) or (part.op == "symbol" and not part.known):
            hopeless.add(part)
    return hopeless


def _picker(indices: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    if len(indices) > 1:
        return itemgetter(*indices)
    if indices:
        only = indices[0]
        return lambda items: (items[only],)
    return lambda _: ()
