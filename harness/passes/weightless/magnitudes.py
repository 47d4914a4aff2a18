"""A rough mean square for each activation, given that every filled layer puts out about 1.

The normalisation parameters of a stripped model are real, and residual sums grow. A layer that took
its input for 1 would multiply those sizes, and a deep network would overflow.
"""

import numpy as np
import onnx_ir as ir

from harness.graph.constants import constant_tensor
from harness.graph.editing import all_nodes, input_at, is_op
from harness.passes.rewriting.weights import Array
from harness.passes.weightless.markers import is_hollow
from harness.passes.weightless.roles import is_quantiser

_KEEPING = (
    *("Identity", "Cast", "Dropout", "Pad", "Resize", "Reshape", "Flatten", "Squeeze", "Unsqueeze"),
    *("Transpose", "Slice", "Split", "Concat", "MaxPool", "AveragePool", "GlobalAveragePool"),
)
_HALVING = ("Relu", "LeakyRelu", "PRelu", "Gelu")
_NORMALISING = ("BatchNormalization", "InstanceNormalization", "LayerNormalization", "GroupNormalization")


def mean_squares(model: ir.Model) -> dict[ir.Value, float]:
    """Values that are left out count as 1."""
    found: dict[ir.Value, float] = {}
    for node in all_nodes(model):
        inputs = [found.get(value, 1.0) for value in node.inputs if value is not None]
        if is_op(node, *_KEEPING) or is_quantiser(node):
            found.update(dict.fromkeys(node.outputs, max(inputs) if node.op_type == "Concat" else inputs[0]))
        elif is_op(node, *_HALVING):
            found[node.outputs[0]] = inputs[0] / 2
        elif is_op(node, "Add", "Sum"):
            computed = (value for value in node.inputs if value is not None and not value.is_initializer())
            found[node.outputs[0]] = sum(found.get(value, 1.0) for value in computed)
        elif is_op(node, *_NORMALISING):
            found[node.outputs[0]] = _normalised(node, model, found.get(node.inputs[0] or node.outputs[0]))
    return found


def kept_parameter(node: ir.Node, index: int, model: ir.Model) -> Array | None:
    tensor = constant_tensor(input_at(node, index), model)
    return None if tensor is None or is_hollow(tensor) else tensor.numpy().astype(np.float64)


def _normalised(node: ir.Node, model: ir.Model, size: float | None) -> float:
    """`size` is None after a filled layer, which is scaled to the variance that a BatchNorm expects."""
    gain, shift, mean, variance = (kept_parameter(node, index, model) for index in range(1, 5))
    if gain is None or shift is None:
        return 1.0
    if mean is not None and variance is not None:  # Made-up weights do not give the mean that it subtracts.
        factor = gain / np.sqrt(np.abs(variance) + 1e-5)
        gain, shift = gain if size is None else factor * np.sqrt(size), shift - factor * mean
    return float(np.mean(gain**2) + np.mean(shift**2))
