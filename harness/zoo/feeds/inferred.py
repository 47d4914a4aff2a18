"""Values for an input that the zoo says nothing about, from how the graph uses it and what it is called."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from harness.graph.constants import constant_tensor
from harness.graph.inputs import GraphInput
from harness.zoo.feeds.sizes import is_batch
from harness.zoo.feeds.text import WORDS
from harness.zoo.feeds.uses import Use, size_along, whole_number

Array = NDArray[Any]

# (operator, position of the indices) -> position of the table, and its axis (None: the node's `axis`).
_LOOKUPS: dict[tuple[str, int], tuple[int, int | None]] = {
    ("Gather", 1): (0, None),
    ("GatherElements", 1): (0, None),
    ("Scatter", 1): (0, None),
    ("ScatterElements", 1): (0, None),
    ("GatherBlockQuantized", 1): (0, 0),
    ("EmbedLayerNormalization", 0): (2, 0),
    ("EmbedLayerNormalization", 1): (4, 0),
    ("EmbedLayerNormalization", 8): (3, 0),
    ("QEmbedLayerNormalization", 0): (2, 0),
    ("QEmbedLayerNormalization", 1): (4, 0),
    ("RotaryEmbedding", 3): (1, 0),
    ("SoftmaxCrossEntropyLoss", 1): (0, 1),
    ("NegativeLogLikelihoodLoss", 1): (0, 1),
    ("RoiAlign", 2): (0, 0),
}
_COORDINATES = {("GatherND", 1), ("ScatterND", 1)}

_LENGTHS = {("LSTM", 4), ("GRU", 4), ("RNN", 4), ("DynamicQuantizeLSTM", 4)}
_MASKS = {("EmbedLayerNormalization", 7), ("Attention", 3), ("MultiHeadAttention", 4)}
# Operands for which one plain value is valid whatever the other operands are.
_SAFE_VALUES: dict[tuple[str, int], float] = {
    ("ConstantOfShape", 0): 1,
    ("CumProd", 1): 0,
    ("CumSum", 1): 0,
    ("Dropout", 1): 0,
    ("Dropout", 2): 0,
    ("Expand", 1): 1,
    ("Loop", 0): 1,
    ("OneHot", 1): 1,
    ("Pad", 1): 0,
    ("Range", 0): 0,
    ("Range", 1): 1,
    ("Range", 2): 1,
    ("Resize", 2): 1,
    ("Slice", 1): 0,
    ("Slice", 2): 1,
    ("Slice", 4): 1,
    ("TensorScatter", 2): 0,
    ("Tile", 1): 1,
    ("TopK", 1): 1,
    ("Upsample", 1): 1,
}
_AXES = {("Pad", 3), ("Slice", 3), ("Unsqueeze", 1)}
_POSITIVE = {
    ("BatchNormalization", 4),
    ("DequantizeLinear", 1),
    ("Div", 1),
    ("Log", 0),
    ("Mod", 1),
    ("QuantizeLinear", 1),
    ("Reciprocal", 0),
    ("Sqrt", 0),
}
_WITHIN_ONE = {("Acos", 0), ("Asin", 0), ("Atanh", 0)}


@dataclass(frozen=True)
class Inference:
    """What is known of one input at one point."""

    model: ir.Model
    input: GraphInput
    uses: list[Use]
    fed: Mapping[ir.Value, tuple[int, ...]]
    all_inputs: list[GraphInput]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.fed[self.input.value]

    def values(self, dtype: ir.DataType, rng: np.random.Generator) -> Array | float:
        """An array, or something that broadcasts to one."""
        if dtype == ir.DataType.STRING:
            return rng.choice(np.array(WORDS, object), self.shape)
        if dtype == ir.DataType.BOOL:
            return self._booleans(rng)
        if (valid := self.index_range()) is not None:
            return self._indices(*valid, dtype, rng)
        if (operand := self._operand(rng)) is not None:
            return operand
        if self._is_called("mask") or self._reaches(_MASKS):
            return 1
        return self._integers(dtype, rng) if dtype.is_integer() else self._floats(rng)

    def index_range(self) -> tuple[int, int] | None:
        """The least and the greatest value that every table it indexes has a row for."""
        ranges = [
            (-use.offset, size - 1 - use.offset)
            for use in self.uses
            if use.offset is not None and (size := self._table_size(use)) is not None
        ]
        if not ranges:
            return None
        low = max(0, *(low for low, _ in ranges))
        return low, max(low, min(high for _, high in ranges))

    def _table_size(self, use: Use) -> int | None:
        """None if this is no look-up. A table of unknown size surely has one row."""
        node, key = use.node, (use.node.op_type, use.position)
        if key == ("OneHot", 0):
            return whole_number(node.inputs[1], use.calls, self.model) or 1
        if key in _COORDINATES:
            first = _attribute(use, "batch_dims")
            axes = range(first, first + (self._size(use, use.position, -1) or 0))
            return min((self._size(use, 0, axis) or 1 for axis in axes), default=1)
        if key in _LOOKUPS:
            table, axis = _LOOKUPS[key]
            return self._size(use, table, _attribute(use, "axis") if axis is None else axis) or 1
        return None

    def _indices(self, low: int, high: int, dtype: ir.DataType, rng: np.random.Generator) -> Array | float:
        if dtype.is_integer():
            high = min(high, int(dtype.max))
        if self._is_called("token_type|segment"):
            return low
        if self._is_called("position") and self.shape:
            return low + np.arange(self.shape[-1]) % (high - low + 1)
        if self._is_called("mask$") or (self._is_called("mask") and high == 1):
            return min(1, high)
        if self._is_length():
            return min(high, self._sequence_length())
        return rng.integers(low, high + 1, self.shape)

    def _operand(self, rng: np.random.Generator) -> Array | float | None:
        """A value for an input that steers an operator: a length, a shape, a count."""
        direct = {(use.node.op_type, use.position): use for use in self.uses if use.offset is not None}
        lengths = [
            self._size(use, 0, axis) or self._sequence_length()
            for use in self.uses
            if use.offset == 0 and (axis := _time_axis(use)) is not None
        ]
        if lengths:
            return _row_lengths(min(lengths), self.shape, rng)
        if self._is_length():
            return self._sequence_length()
        if (use := direct.get(("Reshape", 1))) and use.node.inputs[1] is self.input.value:
            return np.array([1] * (math.prod(self.shape) - 1) + [-1])
        if any(key in _AXES or (key[0].startswith("Reduce") and key[1] == 1) for key in direct):
            return np.arange(math.prod(self.shape)).reshape(self.shape)
        return max((_SAFE_VALUES[key] for key in direct if key in _SAFE_VALUES), default=None)

    def _booleans(self, rng: np.random.Generator) -> Array | float:
        if self._is_called("padding|train") or self._reaches({("Dropout", 2)}):
            return False
        if self._is_called("mask") or self._reaches(_MASKS) or math.prod(self.shape) == 1:
            return True
        return rng.random(self.shape, np.float32) < 0.5

    def _integers(self, dtype: ir.DataType, rng: np.random.Generator) -> Array | float:
        if self._is_called(r"^sr$|sampl\w*_rate"):
            return 16_000
        if self._is_called("position") and len(self.shape) > 1:
            return np.arange(self.shape[-1])
        if self._is_called("token_type|segment"):
            return 0
        if math.prod(self.shape) == 1 or self._is_inverted():
            return 1
        if self._reaches(_POSITIVE):
            return rng.integers(1, 4, self.shape)
        if self._reaches({*_LOOKUPS, *_COORDINATES, ("OneHot", 0)}):
            # It becomes an index by some sum or product, so only the smallest values are safe.
            return rng.integers(0, 2, self.shape)
        if dtype.bitwidth <= 8:
            return rng.integers(int(dtype.min), int(dtype.max) + 1, self.shape, np.int16)
        return rng.integers(1, 10, self.shape)

    def _floats(self, rng: np.random.Generator) -> Array | float:
        if len(self.shape) <= 1 and self._is_called("scale|speed|temperature|rate$"):
            return 1
        if self._is_inverted() and len(self.shape) == 2:
            return rng.random(self.shape, np.float32)
        if self._reaches(_WITHIN_ONE):
            return 0.1 + 0.8 * rng.random(self.shape, np.float32)
        if (
            self._reaches(_POSITIVE)
            or any(_is_root(use, self.model) for use in self.uses)
            or math.prod(self.shape) == 1
        ):
            return 0.5 + rng.random(self.shape, np.float32)
        return rng.standard_normal(self.shape, np.float32)

    def _is_inverted(self) -> bool:
        """Whether the graph computes `1 - x` or takes it for a truth value, as it does with a mask."""
        return any(use.offset == 0 and _treats_as_mask(use, self.model) for use in self.uses)

    def _is_length(self) -> bool:
        is_integer = self.input.value.dtype is not None and self.input.value.dtype.is_integer()
        return is_integer and len(self.shape) <= 1 and self._is_called(r"len(gth)?s?(_\d+)?$")

    def _sequence_length(self) -> int:
        """The length of the sequence that this input most likely measures, by the likeness of names."""
        stem = re.sub(r"_?len(gth)?s?$", "", self.input.name)
        others = sorted(self.all_inputs, key=lambda other: not other.name.startswith(stem))
        sequences = [other for other in others if len(other.dims or ()) > 1]
        for other in sequences:
            for axis, dim in enumerate(other.dims or ()):
                if isinstance(dim, str) and not is_batch(dim, axis) and dim not in (self.input.dims or ()):
                    return self.fed[other.value][axis]
        return self.fed[sequences[0].value][1] if sequences else 1

    def _size(self, use: Use, position: int, axis: int) -> int | None:
        value = use.node.inputs[position] if position < len(use.node.inputs) else None
        return size_along(value, axis, use.calls, self.model, self.fed)

    def _is_called(self, pattern: str) -> bool:
        return re.search(pattern, self.input.name.lower()) is not None

    def _reaches(self, operands: set[tuple[str, int]]) -> bool:
        return any((use.node.op_type, use.position) in operands for use in self.uses)


def _row_lengths(longest: int, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """The first row is full, as in any padded batch; the others show whether a pass heeds the lengths."""
    lengths = np.asarray(rng.integers((longest + 1) // 2, longest + 1, shape))
    lengths.flat[:1] = longest
    return lengths


def _attribute(use: Use, name: str, default: int = 0) -> int:
    attribute = use.node.attributes.get(name)
    for call in reversed(use.calls):
        if attribute is not None and attribute.is_ref():
            attribute = call.attributes.get(attribute.ref_attr_name or "")
    return default if attribute is None or attribute.is_ref() else attribute.as_int()


def _time_axis(use: Use) -> int | None:
    key = (use.node.op_type, use.position)
    if key == ("ReverseSequence", 1):
        return _attribute(use, "time_axis")
    return _attribute(use, "layout") if key in _LENGTHS else None


def _is_root(use: Use, model: ir.Model) -> bool:
    """Whether it is raised to a power that may be fractional."""
    if (use.node.op_type, use.position) != ("Pow", 0):
        return False
    exponent = constant_tensor(use.node.inputs[1], model)
    return exponent is None or bool(np.any(exponent.numpy() % 1))


def _treats_as_mask(use: Use, model: ir.Model) -> bool:
    if use.node.op_type == "Cast":
        return _attribute(use, "to") == ir.DataType.BOOL
    if (use.node.op_type, use.position) != ("Sub", 1):
        return False
    minuend = constant_tensor(use.node.inputs[0], model)
    return minuend is not None and minuend.size == 1 and minuend.numpy().item() == 1
