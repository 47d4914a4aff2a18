"""Operators that pick elements, by index or by their contents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.shapes.algebra import Dim, Expr, at_most, both, either, maximum, minimum, product, total
from harness.shapes.call import BlockedError, Call
from harness.shapes.rules import arithmetic
from harness.shapes.rules.elementwise import same_shape
from harness.shapes.rules.table import rule
from harness.shapes.tensor import BOOL, FLOAT_BITS, INT64, Dims, Tensor, from_array, small_size


@rule("Gather")
def gather(call: Call) -> Tensor:
    data, indices = call.input(0), call.input(1)
    source, picked = call.dims(0), call.dims(1)
    axis = call.axis(call.attribute("axis", 0), len(source))
    dims = (*source[:axis], *picked, *source[axis + 1 :])
    _demand_in_bounds(call, indices, source[axis])
    if data.values is None or indices.values is None or small_size(dims) is None:
        return Tensor(data.dtype, dims)
    if len(source) == 1:
        return Tensor(
            data.dtype, dims, tuple(_look_up(call, data, data.values, each) for each in indices.values)
        )
    rows = np.moveaxis(data.array(), axis, -1)
    lines = rows.reshape(-1, rows.shape[-1]) if rows.size else ()
    found = [_look_up(call, data, tuple(line), index) for line in lines for index in indices.values]
    table = np.array(found, object).reshape(*rows.shape[:-1], len(indices.values))
    return Tensor(data.dtype, dims, tuple(np.moveaxis(table, -1, axis).flat))


def _demand_in_bounds(call: Call, indices: Tensor, length: Dim) -> None:
    if indices.values:
        numbers = [each for each in indices.values if isinstance(each, int)]
        extremes: list[Dim] = [min(numbers), max(numbers)] if numbers else []
        for index in extremes + [each for each in indices.values if isinstance(each, Expr)]:
            inside = both(at_most(-length, index), at_most(index, length - 1))
            call.require(inside, "index {} is outside an axis of {}", index, length)
    elif indices.span is not None:
        least, greatest = indices.span
        inside = both(at_most(-length, least), at_most(greatest, length - 1))
        call.require(
            either(inside, at_most(greatest + 1, least)),
            "index {} is outside an axis of {}",
            greatest,
            length,
        )


def _look_up(call: Call, data: Tensor, table: tuple[Any, ...], index: Dim) -> Any:
    if isinstance(index, int):
        return table[index]
    if not index.known and data.dtype not in FLOAT_BITS:
        return call.fresh(maximum(*table), least=min(getattr(each, "low", each) for each in table))
    first, last = max(index.low, -len(table)), min(index.high, len(table) - 1)

    def search(low: int, high: int) -> Any:
        if low >= high:
            return table[high]
        middle = (low + high) // 2
        halves = search(low, middle), search(middle + 1, high)
        return arithmetic.compute(call, "Where", data.dtype, at_most(index, middle), *halves)

    return search(first, last)


@rule(microsoft="GatherBlockQuantized")
def gather_block_quantized(call: Call) -> Tensor:
    source = list(call.dims(0))
    if (dtype := call.input(0).dtype) is not None and dtype.bitwidth == 8:
        source[-1] *= 8 // call.attribute("bits", 4)  # Bytes hold several elements each.
    axis = call.axis(call.attribute("gather_axis", 0), len(source))
    return call.like(2, (*source[:axis], *call.dims(1), *source[axis + 1 :]))


@rule("GatherElements")
def gather_elements(call: Call) -> Tensor:
    data, indices = call.input(0), call.input(1)
    if data.values and indices.values and len(call.dims(0)) == 1:
        _demand_in_bounds(call, indices, len(data.values))
        values = tuple(_look_up(call, data, data.values, index) for index in indices.values)
        return Tensor(data.dtype, indices.dims, values)
    return Tensor(data.dtype, indices.dims)


@rule("GatherND", microsoft="GatherND")
def gather_nd(call: Call) -> Tensor:
    source, (*leading, depth) = call.dims(0), call.dims(1)
    if not isinstance(depth, int):
        raise BlockedError(f"the rank depends on {depth}")
    used = call.attribute("batch_dims", 0) + depth
    if used > len(source):
        raise call.error(f"it indexes {used} axes of a tensor of rank {len(source)}")
    return call.like(0, (*leading, *source[used:]))


@rule("ScatterND ScatterElements Scatter")
def scatter(call: Call) -> Tensor | Sequence[Tensor]:
    """Exporters write an assignment to one entry of a shape like this."""
    data, indices, updates = (call.input(index) for index in range(3))
    plain = call.attribute("reduction", "none") == "none" and data.values and len(call.dims(0)) == 1
    if not plain or indices.values is None or updates.values is None:
        return same_shape(call)
    if not all(isinstance(index, int) for index in indices.values):
        return same_shape(call)
    array = data.array()
    for index, update in zip(indices.values, updates.values, strict=False):
        array[index] = update
    return from_array(data.dtype, array)


@rule("TopK")
def top_k(call: Call) -> Sequence[Tensor]:
    dims = list(call.dims(0))
    axis = call.axis(call.attribute("axis", -1), len(dims))
    (count,) = call.listed("k", 1) or ()
    call.require(at_most(count, dims[axis]), "k is {}, on an axis of {}", count, dims[axis])
    from_data = call.has(1) and call.input(1).values is None
    dims[axis] = call.scope.inference.size_for(call, count, dims[axis]) if from_data else call.size(count)
    return call.like(0, dims), Tensor(INT64, tuple(dims))


@rule("NonZero")
def non_zero(call: Call) -> Tensor:
    x, dims = call.input(0), call.dims(0)
    if x.values is not None and dims and not any(isinstance(each, Expr) for each in x.values):
        return from_array(INT64, np.array(np.nonzero(x.array())).astype(object))
    count = _count_non_zero(call, x)
    if count is None:
        count = call.scope.inference.size_for(call, (call.node.inputs[0], "non-zero"), product(dims))
    return Tensor(INT64, (max(len(dims), 1), count))


def _count_non_zero(call: Call, x: Tensor) -> Dim | None:
    if x.values is not None:
        flags = [arithmetic.cast(call, each, x.dtype, BOOL) for each in x.values]
        return None if None in flags else total(flags)
    # Old exporters write a range as NonZero of a tensor of ones.
    if x.span is not None and at_most(1, x.span[0]) == 1:
        return x.size
    return None


@rule("Compress")
def compress(call: Call) -> Tensor:
    source, axis = call.dims(0), call.attribute("axis")
    dims: Dims = (product(source),) if axis is None else source
    axis = call.axis(axis or 0, len(dims))
    flags, length = call.input(1).values, dims[axis]
    if flags is None:
        count = call.fresh(minimum(length, call.dims(1, 1)[0]))
    else:
        count = total(flag * at_most(index + 1, length) for index, flag in enumerate(flags))
    return call.like(0, (*dims[:axis], count, *dims[axis + 1 :]))


@rule("Unique")
def unique(call: Call) -> Sequence[Tensor]:
    source, axis = call.dims(0), call.attribute("axis")
    dims: Dims = (product(source),) if axis is None else source
    axis = call.axis(axis or 0, len(dims))
    count = call.fresh(dims[axis])
    each = Tensor(INT64, (count,))
    return call.like(0, (*dims[:axis], count, *dims[axis + 1 :])), each, Tensor(INT64, (dims[axis],)), each


@rule("NonMaxSuppression")
def non_max_suppression(call: Call) -> Tensor:
    batch, classes, boxes = call.dims(1, 3)
    limit = call.input(2).values if call.has(2) else (0,)
    kept = minimum(boxes, maximum(limit[0], 0)) if limit else boxes
    return Tensor(INT64, (call.fresh(batch * classes * kept), 3))
