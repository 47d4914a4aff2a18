"""Operators that resize, crop or sample images."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import compress

from harness.shapes.algebra import Dim, ceil_divide, reals
from harness.shapes.algebra.reals import Real
from harness.shapes.call import Call
from harness.shapes.rules.table import rule
from harness.shapes.tensor import Tensor

_single = partial(reals.apply, "real_cast", 32)


@rule("Resize Upsample", nchwc="Upsample")
def resize(call: Call) -> Tensor:
    scales_at = 2 if call.node.op_type == "Resize" and call.opset >= 11 else 1
    by_sizes = call.has(3) and call.input(3).dims != (0,)
    stretch = call.attribute("keep_aspect_ratio_policy", "stretch") == "stretch"
    if by_sizes and stretch and "axes" not in call.attributes:
        return call.like(0, map(call.size, call.integers(3)))
    dims = list(call.dims(0))
    axes = [call.axis(axis, len(dims)) for axis in call.attribute("axes") or range(len(dims))]
    old = [dims[axis] for axis in axes]
    if by_sizes:
        sizes = [call.size(size) for size in call.integers(3)]
        new = sizes if stretch else _keeping_aspect(call, old, sizes)
    elif (scales := call.attribute("scales") or call.input(scales_at).values) is None:
        new = [call.fresh() for _ in axes]
    else:
        new = [_scaled(call, dim, scale) for dim, scale in zip(old, scales, strict=True)]
    for axis, size in zip(axes, new, strict=True):
        dims[axis] = size
    return call.like(0, dims)


def _scaled(call: Call, dim: Dim, scale: Real) -> Dim:
    if scale == 1:
        return dim
    scaled = reals.apply("real_multiply", 32, _single(dim), scale)
    return call.size(reals.to_integer("floor", scaled, call.assume_within))


def _keeping_aspect(call: Call, dims: Sequence[Dim], sizes: Sequence[Dim]) -> list[Dim]:
    # onnxruntime leaves alone an axis that is counted from the end.
    counted = [axis >= 0 for axis in call.attribute("axes") or range(len(dims))]
    if not any(counted):
        return list(dims)
    pick = "real_min" if call.attribute("keep_aspect_ratio_policy") == "not_larger" else "real_max"
    ratios = [
        reals.apply("real_divide", 32, _single(size), _single(dim))
        for dim, size in zip(dims, sizes, strict=True)
    ]
    scale = reduce(partial(reals.apply, pick, 32), compress(ratios, counted))
    scaled = [reals.apply("real_multiply", 32, scale, _single(dim)) for dim in dims]
    rounded = [reals.to_integer("floor", reals.apply("real_add", 64, each, 0.5)) for each in scaled]
    return [new if is_counted else old for new, old, is_counted in zip(rounded, dims, counted, strict=True)]


@rule("CenterCropPad")
def center_crop_pad(call: Call) -> Tensor:
    dims = list(call.dims(0))
    for axis, size in zip(call.attribute("axes") or range(len(dims)), call.integers(1), strict=True):
        dims[call.axis(axis, len(dims))] = call.size(size)
    return call.like(0, dims)


@rule("GridSample", microsoft="GridSample")
def grid_sample(call: Call) -> Tensor:
    grid = call.dims(1)
    batch, channels, *_ = call.dims(0, len(grid))
    return call.like(0, (call.same(batch, grid[0], "batch sizes"), channels, *grid[1:-1]))


@rule("AffineGrid")
def affine_grid(call: Call) -> Tensor:
    batch, _, *space = map(call.size, call.integers(1))
    return call.like(0, (batch, *space, len(space)))


@rule("RoiAlign MaxRoiPool")
def region_pool(call: Call) -> Tensor:
    size = call.attribute("pooled_shape") or (
        call.attribute("output_height", 1),
        call.attribute("output_width", 1),
    )
    return call.like(0, (call.dims(1, 2)[0], call.dims(0, 4)[1], *size))


@rule(microsoft="CropAndResize")
def crop_and_resize(call: Call) -> Tensor:
    return call.like(0, (call.dims(1, 2)[0], call.dims(0, 4)[1], *map(call.size, call.integers(3))))


@rule(nchwc="ReorderInput")
def to_blocked_layout(call: Call) -> Tensor:
    batch, *rest = call.dims(0)
    channels, space = (rest[-1], rest[:-1]) if call.attribute("channels_last") else (rest[0], rest[1:])
    # Blocks hold 8 or 16 channels, by processor.
    padded = {ceil_divide(channels, block) * block for block in (8, 16)}
    return call.like(0, (batch, padded.pop() if len(padded) == 1 else call.fresh(kind="unresolved"), *space))


@rule(nchwc="ReorderOutput")
def from_blocked_layout(call: Call) -> Tensor:
    batch, _, *space = call.dims(0)
    channels = call.attributes["channels"]
    return call.like(
        0, (batch, *space, channels) if call.attribute("channels_last") else (batch, channels, *space)
    )
