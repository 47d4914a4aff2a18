"""Operators that cut tensors along their axes."""

from collections.abc import Sequence

import numpy as np

from harness.shapes.algebra import (
    Dim,
    Expr,
    at_most,
    ceil_divide,
    choice,
    equal,
    is_known,
    maximum,
    minimum,
    negate,
    total,
)
from harness.shapes.call import Call
from harness.shapes.rules.layout import exact_part
from harness.shapes.rules.table import rule
from harness.shapes.tensor import Dims, Tensor, from_array

# Exporters write "the end" as 10^9 - 1, 2^31 - 1, 2^32, 2^63 - 1 and the like.
_STANDS_FOR_THE_END = 10**9 - 1
# onnxruntime takes these two as "as far as it goes" in either direction.
_OPEN_ENDS = (2**31 - 1, 2**63 - 1)


@rule("Slice DynamicSlice")
def slice_(call: Call) -> Tensor:
    x, dims = call.input(0), list(call.dims(0))
    starts, ends = call.listed("starts", 1) or (), call.listed("ends", 2) or ()
    listed = call.listed("axes", 3) or range(len(starts))
    steps = call.listed("steps", 4) or (1,) * len(starts)
    if any(isinstance(axis, Expr) for axis in listed):
        return Tensor(x.dtype, tuple(call.fresh(dim) for dim in dims))
    array = None if x.values is None else x.array()
    for listed_axis, start, end, step in zip(listed, starts, ends, steps, strict=True):
        axis = call.axis(listed_axis, len(dims))
        call.require(negate(equal(step, 0)), "a step is 0")
        first, dims[axis] = _cut(call, dims[axis], start, end, step)
        count = dims[axis]
        if array is not None and isinstance(first, int) and isinstance(count, int) and isinstance(step, int):
            array = array.take(np.array([first + index * step for index in range(count)], np.int64), axis)
        else:
            array = None
    return Tensor(x.dtype, tuple(dims)) if array is None else from_array(x.dtype, array)


def _cut(call: Call, dim: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim, Dim]:
    """The first index taken, and how many are."""
    forward = at_most(1, step)
    if isinstance(forward, Expr):
        if not forward.known:
            return call.fresh(dim), call.fresh(dim)
        ahead, back = (_cut_one_way(call, dim, start, end, step, way) for way in (True, False))
        return choice(forward, ahead[0], back[0]), choice(forward, ahead[1], back[1])
    first, count = _cut_one_way(call, dim, start, end, step, bool(forward))
    if isinstance(count, Expr) and not (is_known(start) and is_known(end)) and count.depth > 3:
        count = call.scope.inference.size_for(call, count, dim)
    return first, count


def _cut_one_way(call: Call, dim: Dim, start: Dim, end: Dim, step: Dim, forward: bool) -> tuple[Dim, Dim]:
    start = _position(call, dim, start)
    end = (dim if forward else -1) if end in _OPEN_ENDS else _position(call, dim, end)
    if forward:
        length = minimum(end - start, end, dim - start, dim)
        return maximum(start, 0), ceil_divide(maximum(length, 0), maximum(step, 1))
    start = maximum(start, 0)
    length = minimum(start - end, start + 1, dim - 1 - end, dim)
    return minimum(start, dim - 1), ceil_divide(maximum(length, 0), maximum(-step, 1))


def _position(call: Call, dim: Dim, index: Dim) -> Dim:
    """`index` counted from the front. It may still lie outside the axis."""
    if isinstance(index, int) and abs(index) >= _STANDS_FOR_THE_END:
        limit = index if index > 0 else -index - 1
        if limit >= 2**62 or not is_known(dim) or call.assume_within(dim, limit):
            return dim if index > 0 else -1
    return choice(at_most(0, index), index, index + dim)


@rule("Split")
def split(call: Call) -> Sequence[Tensor]:
    x, dims, count = call.input(0), call.dims(0), len(call.node.outputs)
    axis = call.axis(call.attribute("axis", 0), len(dims))
    if listed := call.listed("split", 1):
        sizes = tuple(map(call.size, listed))
        if len(sizes) != count:
            raise call.error(f"it has {len(sizes)} sizes for {count} outputs")
        call.same(dims[axis], total(sizes), "the axis and the sum of the parts,")
    elif "num_outputs" in call.attributes:
        size = ceil_divide(dims[axis], count)
        sizes = (*[size] * (count - 1), call.size(dims[axis] - size * (count - 1)))
    else:
        sizes = (exact_part(call, dims[axis], count),) * count
    return pieces(x, dims, axis, sizes)


def pieces(x: Tensor, dims: Dims, axis: int, sizes: Dims) -> list[Tensor]:
    numbers = [size for size in sizes if isinstance(size, int)]
    if x.values is not None and len(numbers) == len(sizes):
        return [from_array(x.dtype, part) for part in np.split(x.array(), np.cumsum(numbers)[:-1], axis)]
    return [Tensor(x.dtype, (*dims[:axis], size, *dims[axis + 1 :])) for size in sizes]
