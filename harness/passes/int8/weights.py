"""Rounding weights to 8 bits."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from harness.graph.constants import is_overridable
from harness.graph.editing import Editor, is_op
from harness.passes.context import Refusal
from harness.passes.rewriting.products import largest_magnitudes, largest_pair_sums, unsigned
from harness.passes.rewriting.weights import Array, fixed_array

_LARGEST_INT8 = 127
_LARGEST_UINT8 = 255

# The integers of weights [..., K, N], and their scales and zero points [..., N].
Rounded = tuple[Array, Array, Array]


@dataclass(frozen=True)
class Weights:
    integers: ir.Value  # [..., K, N]
    scale: Array  # [..., N]
    zero_point: Array
    dtype: ir.DataType  # What they were.


def symmetric(weights: Array, *, signed: bool) -> Rounded:
    """Signed integers are scaled so that no pair of them can saturate (see `rewriting.products`)."""
    reach = largest_magnitudes(weights)
    if signed:
        # Rounding adds at most 1 to a pair's sum, which makes 128.
        reach = np.maximum(reach, largest_pair_sums(weights))
    scale = _usable(reach / _LARGEST_INT8)
    integers = _steps(weights, scale).astype(np.int8, order="C")
    zero_point = np.zeros(scale.shape, np.int8)
    return (integers, scale, zero_point) if signed else (unsigned(integers), scale, unsigned(zero_point))


def asymmetric(weights: Array) -> Rounded:
    """The finest grid: all of uint8 between each column's least and greatest weight."""
    low, high = weights.min(-2, initial=0), weights.max(-2, initial=0)
    scale = _usable((high - low) / _LARGEST_UINT8)
    zero_point = np.rint(-low / scale)
    steps = _steps(weights, scale)
    steps += zero_point[..., None, :]
    integers = steps.clip(0, _LARGEST_UINT8, out=steps).astype(np.uint8, order="C")
    return integers, scale, zero_point.astype(np.uint8)


def _usable(scale: Array) -> Array:
    return np.where(scale < np.finfo(np.float32).tiny, np.float32(1), scale)


def _steps(weights: Array, scale: Array) -> Array:
    steps: Array = weights / scale[..., None, :]
    np.rint(steps, out=steps)
    return steps


class WeightStore:
    """Quantises each weight once, however many nodes share it."""

    def __init__(self, editor: Editor, *, always_unsigned: bool) -> None:
        self.editor = editor
        self._always_unsigned = always_unsigned
        self._done: dict[tuple[ir.Value, bool, bool], Weights] = {}

    def get(self, value: ir.Value, rank: int, *, transposed: bool, precise: bool = False) -> Weights:
        """`precise` asks for all 8 bits, which only unsigned weights can have."""
        signed = not (precise or self._always_unsigned)
        key = (value, transposed, signed)
        if key not in self._done:
            array = self.read(value, rank)
            floats = array.astype(np.float32, copy=False)
            floats = floats.mT if transposed else floats
            # The LSTM kernel, whose weights have three axes, takes one zero point for all columns.
            is_symmetric = signed or rank > 2
            integers, scale, zero_point = (
                symmetric(floats, signed=signed) if is_symmetric else asymmetric(floats)
            )
            assert value.graph is not None
            # Where the floats are, so that every reader of theirs can see it.
            stored = self.editor.constant(
                value.producer() or value.graph[0], integers, f"{value.name}_quantised"
            )
            self._done[key] = Weights(stored, scale, zero_point, ir.DataType.from_numpy(array.dtype))
        return self._done[key]

    def read(self, value: ir.Value, rank: int) -> Array:
        if is_overridable(value, self.editor.model):
            raise Refusal("callers may override its weights; run remove_initializers_from_inputs")
        if is_op(value.producer(), "DequantizeLinear"):
            raise Refusal("it is quantised already; run qlinear")
        if (array := fixed_array(value, self.editor.model)) is None:
            raise Refusal("its second operand is not a constant")
        if array.dtype.name not in ("float32", "float16", "bfloat16"):
            raise Refusal(f"its weights are {array.dtype.name}")
        if array.ndim != rank or not array.size:
            raise Refusal(f"its weights have the shape {list(array.shape)}")
        if not np.isfinite(array).all():
            raise Refusal("its weights are not all finite")
        return array
