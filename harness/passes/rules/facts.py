"""What rules may rely on about a value: the shape engine's proofs, for every size of the inputs."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from harness.errors import InputError
from harness.graph.constants import constant_tensor
from harness.graph.editing import all_nodes, nested_graphs
from harness.graph.inputs import DEFAULT_RANGE, free_dims, graph_inputs
from harness.passes.context import PassContext
from harness.shapes import Dim, Engine, Tensor, shape_engine
from harness.shapes.algebra import bounds, provably_equal, symbol
from harness.shapes.tensor import UNKNOWN, from_constant

_WHOLE = (ir.DataType.INT64, ir.DataType.INT32, ir.DataType.BOOL)


class Facts:
    def __init__(self, model: ir.Model, context: PassContext) -> None:
        self._model = model
        self._tensors: dict[ir.Value, Tensor] = {}
        self._varying: dict[tuple[Dim, ...], Dim] = {}
        ranges, inputs = _widened(model, context)
        try:
            self._learn(shape_engine(model, ranges, inputs))
        except InputError as error:
            context.skip("shapes", None, f"the rules that need shapes are left out: {error}")

    def inherit(self, old: ir.Value, new: ir.Value) -> None:
        if new not in self._tensors and new.producer() is not None and new.graph is old.graph:
            self._tensors[new] = self._of(old)

    def dtype(self, value: ir.Value) -> ir.DataType | None:
        return self._of(value).dtype or value.dtype

    def dims(self, value: ir.Value | None) -> tuple[Dim, ...] | None:
        return None if value is None else self._of(value).dims

    def rank(self, value: ir.Value | None) -> int | None:
        dims = self.dims(value)
        return None if dims is None else len(dims)

    def fixed_dims(self, value: ir.Value) -> tuple[int, ...] | None:
        dims: Any = self.dims(value)
        return dims if dims is not None and all(isinstance(dim, int) for dim in dims) else None

    def positive_axes(self, value: ir.Value, axes: Iterable[int]) -> list[int] | None:
        rank = self.rank(value)
        return list(axes) if min(axes, default=0) >= 0 else [axis % rank for axis in axes] if rank else None

    def same_shape(self, one: ir.Value, other: ir.Value) -> bool:
        ours, theirs = self.dims(one), self.dims(other)
        if ours is None or theirs is None or len(ours) != len(theirs):
            return False
        return all(map(provably_equal, ours, theirs))

    def broadcasts_into(self, small: ir.Value, large: ir.Value) -> bool:
        """Whether broadcasting the two gives the shape of `large`."""
        ours, theirs = self.dims(small), self.dims(large)
        if ours is None or theirs is None or len(ours) > len(theirs):
            return ours == ()
        pairs = zip(reversed(ours), reversed(theirs), strict=False)
        return all(one == 1 or provably_equal(one, other) for one, other in pairs)

    def contents_key(self, value: ir.Value) -> Hashable:
        """Equal for small integer tensors that hold the same at every size. None if that is not known."""
        tensor = self._of(value)
        return tensor[:3] if tensor.values is not None and tensor.dtype in _WHOLE else None

    def fixed_contents(self, value: ir.Value) -> NDArray[Any] | None:
        dtype, _, values, *_ = self._of(value)
        if values is None or dtype not in _WHOLE or not all(isinstance(each, int) for each in values):
            return None
        assert dtype is not None
        return np.array(values, dtype.numpy()).reshape(self.fixed_dims(value))

    def reshape_target(self, source: ir.Value, result: ir.Value) -> list[int] | None:
        """A constant target with which Reshape always gives `source` the shape of `result`."""
        before, after = self.dims(source) or (), self.dims(result)
        if after is None or 0 in after:
            return None
        target = [
            dim
            if isinstance(dim, int)
            else 0
            if axis < len(before) and provably_equal(dim, before[axis])
            else -1
            for axis, dim in enumerate(after)
        ]
        # With an empty dim beside it, -1 could stand for any size.
        may_be_empty = any(code == 0 and bounds(dim)[0] < 1 for code, dim in zip(target, after, strict=True))
        return target if target.count(-1) <= (0 if may_be_empty else 1) else None

    def _of(self, value: ir.Value) -> Tensor:
        if value not in self._tensors:
            if (constant := constant_tensor(value, self._model)) is None:
                return UNKNOWN
            self._tensors[value] = from_constant(constant)
        return self._tensors[value]

    def _learn(self, engine: Engine) -> None:
        seen: dict[ir.Value, list[Tensor]] = defaultdict(list)
        entered: set[ir.Node] = set()
        for scope in engine.root.walk():
            entered.update(scope.bodies)
            for value, tensor in scope.tensors.items():
                seen[value].append(tensor)
        functions = self._model.functions
        # A call that the engine did not follow could pass anything.
        if functions and any(
            n.op_identifier() in functions and n not in entered for n in all_nodes(self._model)
        ):
            main = set(nested_graphs(self._model.graph))
            seen = {value: tensors for value, tensors in seen.items() if value.graph in main}
        self._tensors = {
            value: each[0] if len(each) == 1 else self._common(each) for value, each in seen.items()
        }

    def _common(self, calls: Sequence[Tensor]) -> Tensor:
        """What holds in every call of a function. Dims that vary in step get the same symbol."""
        first = calls[0]
        if all(each == first for each in calls):
            return first
        dtype = first.dtype if all(each.dtype == first.dtype for each in calls) else None
        shapes = [each.dims for each in calls if each.dims is not None]
        if len(shapes) < len(calls) or len(set(map(len, shapes))) > 1:
            return Tensor(dtype)
        return Tensor(dtype, tuple(map(self._common_dim, zip(*shapes, strict=True))))

    def _common_dim(self, dims: tuple[Dim, ...]) -> Dim:
        if len(set(dims)) == 1:
            return dims[0]
        lows, highs = zip(*map(bounds, dims), strict=True)
        return self._varying.setdefault(
            dims, symbol(f"call#{len(self._varying)}", min(lows), max(highs), False)
        )


def _widened(
    model: ir.Model, context: PassContext
) -> tuple[dict[str, tuple[int, int]], dict[str, list[int | str]]]:
    """Ranges and inputs that leave free what the model leaves free: the result must run wherever it does."""
    inputs = {}
    for own, given in zip(graph_inputs(model), graph_inputs(model, context.inputs), strict=True):
        if own.dims is not None and given.dims is not None:
            pairs = zip(own.dims, given.dims, strict=True)
            inputs[own.name] = [named if isinstance(named, str) else dim for dim, named in pairs]
    may_be_empty = {dim for dim, (low, _) in context.ranges.items() if low == 0}
    dims = free_dims(graph_inputs(model, inputs))
    return {dim: (0, DEFAULT_RANGE[1]) for dim in dims if dim in may_be_empty}, inputs
