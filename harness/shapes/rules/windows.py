"""Convolution, pooling and other operators that slide a window."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.shapes.algebra import Dim, at_most, ceil_divide, maximum, minimum, product, truncating_divide
from harness.shapes.call import Call
from harness.shapes.rules.layout import exact_part
from harness.shapes.rules.table import rule
from harness.shapes.tensor import INT32, INT64, Dims, Tensor


class Window(NamedTuple):
    """One spatial axis."""

    size: Dim
    kernel: Dim
    reach: Dim  # The kernel with its dilation.
    stride: int
    before: Dim
    after: Dim

    @property
    def room(self) -> Dim:
        """How far the window can slide."""
        return self.size + self.before + self.after - self.reach


def _windows(call: Call, space: Dims, kernel: Sequence[Dim]) -> Iterator[Window]:
    count = len(space)
    strides, dilations = (call.attribute(name) or (1,) * count for name in ("strides", "dilations"))
    pads = (call.attribute("auto_pad", "NOTSET") in ("NOTSET", "") and call.attribute("pads")) or (
        0,
    ) * 2 * count
    if {len(kernel), len(strides), len(dilations), len(pads) / 2} != {count}:
        raise call.error(f"its kernel, strides, dilations and pads do not all fit {count} spatial axes")
    if min(*strides, *dilations, 1) < 1:
        raise call.error("its strides and dilations must be positive")
    for axis, size in enumerate(space):
        reach = (kernel[axis] - 1) * dilations[axis] + 1
        yield Window(size, kernel[axis], reach, strides[axis], pads[axis], pads[count + axis])


def _pads_to_same(call: Call) -> bool:
    return call.attribute("auto_pad") in ("SAME_UPPER", "SAME_LOWER")


def _channels_last(call: Call) -> bool:
    return bool(call.attribute("channels_last")) or call.node.op_type.startswith("Nhwc")


def _split(call: Call, rank: int | None) -> tuple[Dim, Dim, Dims]:
    """The batch size, the channels and the spatial dims of the first input."""
    dims = call.dims(0, rank)
    return (dims[0], dims[-1], dims[1:-1]) if _channels_last(call) else (dims[0], dims[1], dims[2:])


def _joined(call: Call, batch: Dim, channels: Dim, space: Sequence[Dim]) -> Dims:
    return (batch, *space, channels) if _channels_last(call) else (batch, channels, *space)


def _demand_fit(call: Call, window: Window, overhang: int = 0) -> None:
    condition = at_most(-overhang, window.room)
    call.require(condition, "a window of {} does not fit an axis of {}", window.reach, window.size)


def _convolved(call: Call, weight_index: int) -> Dims:
    weight = call.dims(weight_index)
    batch, channels, space = _split(call, len(weight))
    if call.node.domain != "com.microsoft.nchwc":
        call.same(channels, weight[1] * call.attribute("group", 1), "channel counts")
    sizes = []
    for window in _windows(call, space, weight[2:]):
        if _pads_to_same(call):
            sizes.append(ceil_divide(window.size, window.stride))
        else:
            _demand_fit(call, window)
            sizes.append(window.room // window.stride + 1)
    return _joined(call, batch, weight[0], sizes)


@rule("Conv DeformConv", microsoft="FusedConv", nchwc="Conv")
def conv(call: Call) -> Tensor:
    return Tensor(call.same_type(call.inputs[:2]), _convolved(call, 1))


@rule("ConvInteger")
def integer_conv(call: Call) -> Tensor:
    return Tensor(INT32, _convolved(call, 1))


@rule("QLinearConv", microsoft="QLinearConv")
def quantized_conv(call: Call) -> Tensor:
    return call.like(7, _convolved(call, 3))


@rule("ConvTranspose")
def conv_transpose(call: Call) -> Tensor:
    weight = call.dims(1)
    batch, channels, space = _split(call, len(weight))
    call.same(channels, weight[0], "channel counts")
    sizes = list(call.attribute("output_shape", ())[-len(space) :])
    if not sizes:
        extras = call.attribute("output_padding") or (0,) * len(space)
        for window, extra in zip(_windows(call, space, weight[2:]), extras, strict=True):
            size = (window.size - 1) * window.stride + window.reach + extra - window.before - window.after
            call.require(at_most(1, size), "its pads leave nothing of an axis of {}", window.size)
            sizes.append(minimum(size, window.size * window.stride) if _pads_to_same(call) else size)
    return call.like(0, (batch, weight[1] * call.attribute("group", 1), *sizes))


@rule(
    "AveragePool LpPool MaxPool",
    microsoft="MaxpoolWithMask NhwcMaxPool QLinearAveragePool",
    nchwc="AveragePool MaxPool",
)
def pool(call: Call) -> Sequence[Tensor]:
    kernel = call.attributes["kernel_shape"]
    batch, channels, space = _split(call, len(kernel) + 2)
    dims = _joined(call, batch, channels, [_pooled(call, window) for window in _windows(call, space, kernel)])
    return call.like(0, dims), Tensor(INT64, dims)


def _pooled(call: Call, window: Window) -> Dim:
    stride = window.stride
    if _pads_to_same(call):
        # onnxruntime pads for the kernel without its dilation.
        padding = (ceil_divide(window.size, stride) - 1) * stride + window.kernel - window.size
        if window.reach == window.kernel:
            return ceil_divide(window.size, stride)
        before = truncating_divide(padding + int(call.attribute("auto_pad") == "SAME_LOWER"), 2)
        window = window._replace(before=before, after=padding - before)
    # onnxruntime rounds toward zero, so a window that overhangs by less than a stride still counts.
    _demand_fit(call, window, overhang=stride - 1)
    if not call.attribute("ceil_mode"):
        return maximum(window.room // stride + 1, 1)
    # No window may start in the padding at the end.
    return minimum(ceil_divide(window.room, stride) + 1, ceil_divide(window.size + window.before, stride))


@rule(
    "GlobalAveragePool GlobalLpPool GlobalMaxPool",
    microsoft="QLinearGlobalAveragePool",
    nchwc="GlobalAveragePool GlobalMaxPool",
)
def global_pool(call: Call) -> Tensor:
    batch, channels, space = _split(call, None)
    return call.like(0, _joined(call, batch, channels, (1,) * len(space)))


@rule("MaxUnpool")
def max_unpool(call: Call) -> Tensor:
    if call.has(2):
        return call.like(0, map(call.size, call.integers(2)))
    batch, channels, space = _split(call, None)
    windows = _windows(call, space, call.attributes["kernel_shape"])
    sizes = [
        call.size((each.size - 1) * each.stride + each.kernel - each.before - each.after) for each in windows
    ]
    return call.like(0, (batch, channels, *sizes))


@rule("Col2Im")
def col2im(call: Call) -> Tensor:
    batch, columns, _ = call.dims(0, 3)
    channels = exact_part(call, columns, product(call.integers(2)))
    return call.like(0, (batch, channels, *map(call.size, call.integers(1))))


@rule("STFT")
def stft(call: Call) -> Tensor:
    batch, samples = call.dims(0)[:2]
    step = call.size(call.integers(1)[0])
    frame = call.dims(2, 1)[0] if call.has(2) else call.size(call.integers(3)[0])
    call.require(at_most(frame, samples), "a frame of {} does not fit {} samples", frame, samples)
    bins = frame // 2 + 1 if call.attribute("onesided", 1) else frame
    return call.like(0, (batch, (samples - frame) // step + 1, bins, 2))


@rule("DFT")
def dft(call: Call) -> Tensor:
    dims = list(call.dims(0))
    (listed,) = call.listed("axis", 2) or (1 if call.opset < 20 else -2,)
    axis = call.axis(listed, len(dims))
    onesided, inverse = call.attribute("onesided"), call.attribute("inverse")
    length = 2 * (dims[axis] - 1) if onesided and inverse else dims[axis]
    length = call.size(call.integers(1)[0] if call.has(1) else length)
    dims[axis] = length // 2 + 1 if onesided and not inverse else length
    dims[-1] = 1 if onesided and inverse else 2
    return call.like(0, dims)
