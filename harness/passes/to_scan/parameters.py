"""Cutting a layer's packed weights into the pieces that one direction needs."""

import numpy as np
import onnx_ir as ir

from harness.graph.editing import input_at
from harness.passes.rewriting.building import Builder, Operand
from harness.passes.rewriting.weights import fixed_array
from harness.passes.to_scan.layer import BIAS, GATE_COUNTS, PEEPHOLES, Layer, R, W


class Parameters:
    """Pieces in float32: constants where the weights are fixed, and nodes before the loop where not."""

    def __init__(self, builder: Builder, layer: Layer, direction: int) -> None:
        self._builder = builder
        self._hidden = layer.hidden
        self._gate_count = GATE_COUNTS[layer.node.op_type]
        self._packed: dict[int, Operand] = {}
        for index in (W, R, BIAS, PEEPHOLES):
            if (value := input_at(layer.node, index)) is None:
                continue
            if (array := fixed_array(value, builder.editor.model)) is not None:
                self._packed[index] = array[direction].astype(np.float32, copy=False)
            else:
                own = builder.op("Gather", value, np.int64(direction), axis=0)
                self._packed[index] = widened(builder, layer, own)

    def projection(self, x: ir.Value, gates: range, *, with_recurrent_bias: bool = True) -> ir.Value:
        """What the input and the biases add to `gates`, at every step."""
        builder, weights = self._builder, self._rows(W, gates)
        weights = (
            builder.op("Transpose", weights, perm=[1, 0]) if isinstance(weights, ir.Value) else weights.T
        )
        projected = builder.op("MatMul", x, builder.value(weights, "W"))
        if BIAS not in self._packed:
            return projected
        bias = self._rows(BIAS, gates)
        if with_recurrent_bias:
            other = self._recurrent_bias(gates)
            if isinstance(bias, np.ndarray) and isinstance(other, np.ndarray):
                bias = bias + other
            else:
                bias = builder.op("Add", bias, other)
        return builder.op("Add", projected, builder.value(bias, "B"))

    def recurrence(self, gates: range) -> ir.Value:
        """The rows of R for `gates`, as Gemm takes them with transB."""
        return self._builder.value(self._rows(R, gates), "R")

    def recurrent_bias(self, gates: range) -> ir.Value:
        # Zeros if there is none: Gemm's third input is optional only from opset 11.
        zeros = np.zeros(len(gates) * self._hidden, np.float32)
        return self._builder.value(self._recurrent_bias(gates) if BIAS in self._packed else zeros, "Rb")

    def peephole(self, gate: int) -> ir.Value | None:
        if PEEPHOLES not in self._packed:
            return None
        return self._builder.value(self._rows(PEEPHOLES, range(gate, gate + 1)), "P")

    def _recurrent_bias(self, gates: range) -> Operand:
        return self._rows(BIAS, range(self._gate_count + gates.start, self._gate_count + gates.stop))

    def _rows(self, index: int, gates: range) -> Operand:
        packed, start, stop = self._packed[index], gates.start * self._hidden, gates.stop * self._hidden
        if isinstance(packed, np.ndarray):
            return packed[start:stop]
        return self._builder.op("Slice", packed, starts=[start], ends=[stop], axes=[0])


def widened(builder: Builder, layer: Layer, value: ir.Value) -> ir.Value:
    """onnxruntime computes half-precision layers in float32; a state kept in float16 would drift."""
    return value if layer.dtype == ir.DataType.FLOAT else builder.cast(value, ir.DataType.FLOAT)
