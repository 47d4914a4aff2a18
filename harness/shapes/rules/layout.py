"""Operators that rearrange, repeat, join or pad tensors."""

from collections.abc import Sequence

import numpy as np

from harness.shapes.algebra import (
    Dim,
    Expr,
    at_most,
    bounds,
    choice,
    either,
    equal,
    is_known,
    negate,
    product,
    provably_at_most,
    total,
)
from harness.shapes.call import BlockedError, Call
from harness.shapes.rules.broadcasting import broadcast
from harness.shapes.rules.elementwise import spread
from harness.shapes.rules.table import rule
from harness.shapes.tensor import INT32, INT64, Dims, Tensor, describe_dims, from_array, small_size

_LONGEST_SHAPE = 16


def _reshaped(x: Tensor, dims: Sequence[Dim]) -> Tensor:
    dims = tuple(dims)
    fits = x.values is not None and small_size(dims) == len(x.values)
    return Tensor(x.dtype, dims, x.values if fits else None, x.span)


@rule("Reshape")
def reshape(call: Call) -> Tensor:
    x = call.input(0)
    wanted = call.listed("shape", 1)
    if wanted is None:
        raise call.error("it has no target shape")
    if wanted.count(-1) > 1:
        raise call.error(f"{describe_dims(wanted)} has more than one -1")
    dims = [_target_dim(call, x.dims, axis, value) for axis, value in enumerate(wanted)]
    open_axes = [axis for axis, dim in enumerate(dims) if dim is None]
    given = [dim for dim in dims if dim is not None]
    if x.dims is None or len(open_axes) > 1:
        return _reshaped(x, _with_several_open(call, x.dims, wanted, dims))
    have, want = _without_common(x.dims, given)
    complaint = ("{} cannot be reshaped to {}", _Lazy(x.dims), _Lazy(wanted))
    if open_axes:
        rest = _left_over(call, have, want, given, wanted[open_axes[0]], complaint)
        given.insert(open_axes[0], rest)
    elif have != want:
        empty = [equal(dim, 0) for dim in given if dim in x.dims]
        call.require(either(equal(have, want), *empty), *complaint)
    return _reshaped(x, given)


class _Lazy:
    """Dims that are written out only if a message needs them."""

    def __init__(self, dims: Dims) -> None:
        self.dims = dims

    def __str__(self) -> str:
        return describe_dims(self.dims)


def _target_dim(call: Call, source: Dims | None, axis: int, value: Dim) -> Dim | None:
    """The dim that `value` asks for; None if it is, or may be, -1."""
    if bounds(value)[0] > 0:
        return value
    if source is not None and isinstance(value, Expr) and source[axis : axis + 1] == (value,):
        return value
    if not (isinstance(value, Expr) and value in (source or ())) and not provably_at_most(0, value):
        call.require(at_most(-1, value), "a dim would be {}", value)
        return None
    is_zero = equal(value, 0)
    if call.attribute("allowzero") or is_zero == 0:
        return value
    if source is None:
        return call.fresh(kind="unresolved")
    if axis >= len(source):
        call.require(negate(is_zero), "0 copies dim {}, which {} lacks", axis, _Lazy(source))
        return value
    return choice(is_zero, source[axis], value)


def _without_common(source: Dims, target: Sequence[Dim]) -> tuple[Dim, Dim]:
    """The products of both, once the dims that they share are taken out."""
    have, want = list(source), []
    for dim in target:
        if dim in have:
            have.remove(dim)
        else:
            want.append(dim)
    return product(have), product(want)


def _left_over(
    call: Call, have: Dim, want: Dim, given: list[Dim], asked: Dim, complaint: tuple[str, _Lazy, _Lazy]
) -> Dim:
    """The one dim that the number of elements decides."""
    empty = _is_empty(given)
    if asked != -1 and empty != 0:
        return choice(empty, call.fresh(), have // want) if want != 0 else call.fresh()
    if want == 0:
        raise call.error(complaint[0].format(*complaint[1:]))
    rest = have // want
    call.require(equal(rest * want, have), *complaint)
    call.require(negate(empty), "-1 has no value beside a dim of 0")
    if isinstance(asked, Expr) and asked.known:
        call.record(either(at_most(asked, 0), equal(asked, rest)))
    return rest


def _with_several_open(call: Call, source: Dims | None, wanted: Dims, dims: list[Dim | None]) -> list[Dim]:
    if source is None or not all(map(is_known, wanted)):
        return [call.fresh(kind="data" if source else "unresolved") if dim is None else dim for dim in dims]
    # At any one point, at most one of them is -1.
    stated = []
    for axis, (value, dim) in enumerate(zip(wanted, dims, strict=True)):
        copies = not call.attribute("allowzero") and axis < len(source)
        copied = choice(equal(value, 0), source[axis], value) if copies else value
        stated.append(choice(at_most(value, -1), 1, copied) if dim is None else dim)
    rest = product(source) // product(stated)
    sized = [choice(at_most(value, -1), rest, dim) for value, dim in zip(wanted, stated, strict=True)]
    call.record(at_most(total(at_most(value, -1) for value in wanted), 1))
    call.record(equal(product(sized), product(source)))
    return sized


@rule("Flatten")
def flatten(call: Call) -> Tensor:
    dims, axis = call.dims(0), call.attribute("axis", 1)
    axis = axis if axis == len(dims) else call.axis(axis, len(dims))
    return _reshaped(call.input(0), (product(dims[:axis]), product(dims[axis:])))


@rule("Squeeze")
def squeeze(call: Call) -> Tensor:
    dims, listed = call.dims(0), call.listed("axes", 1)
    if listed:
        axes = {call.axis(axis, len(dims)) for axis in listed}
        for axis in axes:
            call.require(equal(dims[axis], 1), "axis {} has size {}, not 1", axis, dims[axis])
    else:
        are_one = [call.decided(equal(dim, 1)) for dim in dims]
        for dim, is_one in zip(dims, are_one, strict=True):
            if isinstance(is_one, Expr):
                call.ask_to_decide(is_one)
                raise BlockedError(f"it has no axes, so the rank depends on whether {dim} is 1")
        axes = {axis for axis, is_one in enumerate(are_one) if is_one}
    return _reshaped(call.input(0), [dim for axis, dim in enumerate(dims) if axis not in axes])


@rule("Unsqueeze", microsoft="ExpandDims")
def unsqueeze(call: Call) -> Tensor:
    dims, listed = list(call.dims(0)), call.listed("axes", 1) or ()
    axes = sorted({call.axis(axis, len(dims) + len(listed)) for axis in listed})
    if len(axes) < len(listed):
        raise call.error(f"axes {describe_dims(listed)} repeat")
    for axis in axes:
        dims.insert(axis, 1)
    return _reshaped(call.input(0), dims)


@rule("Transpose")
def transpose(call: Call) -> Tensor:
    x, order = call.input(0), call.attribute("perm")
    dims = call.dims(0, len(order) if order else None)
    order = order or range(len(dims))[::-1]
    if sorted(order) != list(range(len(dims))):
        raise call.error(f"{list(order)} is not a permutation")
    if x.values is not None:
        return from_array(x.dtype, x.array().transpose(order))
    return Tensor(x.dtype, tuple(dims[axis] for axis in order), span=x.span)


@rule("Expand")
def expand(call: Call) -> Tensor:
    x = call.input(0)
    dims = broadcast(call, (call.dims(0), tuple(map(call.size, call.integers(1)))))
    size = None if x.values is None else small_size(dims)
    span = x.span if all(bounds(dim)[0] > 0 for dim in dims) else None
    return Tensor(x.dtype, dims, None if size is None else tuple(spread(x, dims, size)), span)


@rule("Tile")
def tile(call: Call) -> Tensor:
    x, repeats = call.input(0), tuple(map(call.size, call.integers(1)))
    dims = tuple(dim * times for dim, times in zip(call.dims(0, len(repeats)), repeats, strict=True))
    if x.values is not None and small_size(dims) is not None and small_size(repeats) is not None:
        return from_array(x.dtype, np.tile(x.array(), repeats))  # type: ignore[arg-type]
    return Tensor(x.dtype, dims)


@rule("Concat")
def concat(call: Call) -> Tensor:
    tensors = [call.input(index) for index in range(len(call.inputs))]
    dtype, axis = call.same_type(tensors), call.attribute("axis", 1)
    dims = joined_dims(call, [call.dims(index) for index in range(len(tensors))], axis)
    known = [tensor.values is not None for tensor in tensors]
    if not any(known) or (size := small_size(dims)) is None:
        return Tensor(dtype, dims)
    if len(dims) == 1 and (all(known) or (dtype in (INT64, INT32) and size <= _LONGEST_SHAPE)):
        return Tensor(
            dtype, dims, tuple(each for index in range(len(tensors)) for each in call.integers(index))
        )
    if all(known) and size:
        return from_array(dtype, np.concatenate([each.array() for each in tensors if each.values], axis))
    return Tensor(dtype, dims)


def joined_dims(call: Call, shapes: Sequence[Dims], axis: int) -> Dims:
    # onnxruntime passes over empty inputs, whatever their other dims.
    empty = {dims: _is_empty(dims) for dims in dict.fromkeys(shapes)}
    first = min(empty, key=lambda dims: bounds(empty[dims]))
    axis = call.axis(axis, len(first))
    joined = list(first)
    for dims, is_empty in empty.items():
        if len(dims) != len(joined) and is_empty != 1:
            raise call.error(f"the ranks of {describe_dims(first)} and {describe_dims(dims)} differ")
        for index, dim in enumerate(dims if len(dims) == len(joined) else ()):
            if index == axis or dim == joined[index]:
                continue
            if is_empty != 0 and empty[first] == 0 and is_known(is_empty):
                call.record(either(is_empty, equal(dim, joined[index])))
            else:
                joined[index] = call.same(joined[index], dim)
    joined[axis] = total(dims[axis] for dims in shapes if len(dims) == len(joined))
    return tuple(joined)


def _is_empty(dims: Sequence[Dim]) -> Dim:
    doubtful = [equal(dim, 0) for dim in dims if bounds(dim)[0] <= 0]
    return either(*doubtful) if doubtful else 0


@rule(microsoft="QLinearConcat")
def quantized_concat(call: Call) -> Tensor:
    shapes = [call.dims(index) for index in range(2, len(call.inputs), 3)]
    return call.like(1, joined_dims(call, shapes, call.attributes["axis"]))


@rule("Pad", microsoft="Pad")
def pad(call: Call) -> Tensor:
    x, dims = call.input(0), list(call.dims(0))
    pads = call.listed("paddings" if call.opset < 2 and not call.node.domain else "pads", 1) or ()
    axes = [call.axis(axis, len(dims)) for axis in call.integers(3)] if call.has(3) else range(len(dims))
    if len(pads) != 2 * len(axes):
        raise call.error(f"it has {len(pads)} pads for {len(axes)} axes")
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        dims[axis] = call.size(dims[axis] + before + after)
    fill = call.input(2).values if call.has(2) else (0,)
    plain = call.attribute("mode", "constant") == "constant" and x.dtype == INT64 and len(dims) == 1
    if plain and fill and x.values is not None and small_size(tuple(dims)) and min(map(bounds, pads))[0] >= 0:
        return Tensor(x.dtype, tuple(dims), fill * pads[0] + x.values + fill * pads[1])  # type: ignore[operator]
    return Tensor(x.dtype, tuple(dims))


@rule("DepthToSpace")
def depth_to_space(call: Call) -> Tensor:
    batch, channels, height, width = call.dims(0, 4)
    block = call.attributes["blocksize"]
    return call.like(0, (batch, exact_part(call, channels, block * block), height * block, width * block))


@rule("SpaceToDepth")
def space_to_depth(call: Call) -> Tensor:
    batch, channels, *space = call.dims(0, 4)
    block = call.attributes["blocksize"]
    return call.like(0, (batch, channels * block * block, *(exact_part(call, dim, block) for dim in space)))


def exact_part(call: Call, dim: Dim, parts: Dim) -> Dim:
    call.require(equal(dim % parts, 0), "{} is not a multiple of {}", dim, parts)
    return dim // parts
