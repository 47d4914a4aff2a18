"""A recurrent node's attributes, checked."""

from dataclasses import dataclass

import onnx_ir as ir

from harness.graph.constants import constant_tensor
from harness.passes.context import Refusal
from harness.passes.to_scan.activations import Activation, read_activations

GATE_COUNTS = {"LSTM": 4, "GRU": 3, "RNN": 1}
X, W, R, BIAS, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES = range(8)

_REVERSED = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


@dataclass(frozen=True)
class Layer:
    node: ir.Node
    hidden: int
    dtype: ir.DataType
    reversed: tuple[bool, ...]  # One for each direction.
    activations: list[list[Activation]]
    batch_first: bool

    @classmethod
    def of(cls, node: ir.Node, model: ir.Model) -> "Layer":
        direction = node.attributes.get_string("direction", "forward")
        if direction not in _REVERSED:
            raise Refusal(f"there is no direction {direction!r}")
        dtype = element_type(node, model)
        if dtype is None:
            raise Refusal("its element type is unknown")
        if dtype == ir.DataType.DOUBLE:
            raise Refusal("onnxruntime runs no recurrent operator in double precision")
        activations = read_activations(node, len(_REVERSED[direction]))
        batch_first = bool(node.attributes.get_int("layout", 0))
        return cls(node, _hidden_size(node), dtype, _REVERSED[direction], activations, batch_first)


def element_type(node: ir.Node, model: ir.Model) -> ir.DataType | None:
    floats = (*node.inputs[:LENGTHS], *node.inputs[INITIAL_H:], *node.outputs)
    typed = (constant_tensor(value, model) or value for value in floats if value is not None)
    return next((each.dtype for each in typed if each.dtype is not None), None)


def _hidden_size(node: ir.Node) -> int:
    recurrence = node.inputs[R]
    declared = recurrence.shape[-1] if recurrence is not None and recurrence.shape else None
    hidden = node.attributes.get_int("hidden_size") or declared
    if not isinstance(hidden, int):
        raise Refusal("it has no hidden_size, and the shape of R is unknown")
    return hidden
