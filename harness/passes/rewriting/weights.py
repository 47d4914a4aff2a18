"""The values of weights, also where an exporter left them behind a Transpose, a Slice or the like."""

from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray

from harness.graph.constants import constant_tensor
from harness.graph.editing import is_op

Array = NDArray[Any]

_REARRANGING = (
    *("Identity", "Cast", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze"),
    *("Concat", "Slice", "Split", "Gather"),
)


def is_fixed(value: ir.Value, model: ir.Model) -> bool:
    """Whether `value` is a constant, or constants rearranged. Reads no data."""
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        if constant_tensor(value, model) is not None:
            continue
        node = value.producer()
        if node is None or not is_op(node, *_REARRANGING):
            return False
        if any(attribute.is_ref() for attribute in node.attributes.values()):
            return False
        fresh = {each for each in node.inputs if each is not None} - seen
        seen |= fresh
        pending.extend(fresh)
    return True


def fixed_array(value: ir.Value | None, model: ir.Model) -> Array | None:
    """What `value` always holds, if it `is_fixed`. The array may be read-only."""
    return _evaluate(value, model) if value is not None and is_fixed(value, model) else None


def run_node(node: ir.Node, inputs: list[Array | None], model: ir.Model) -> list[Array]:
    """A standard operator's outputs, by ONNX's reference implementation."""
    from onnx.reference import ReferenceEvaluator

    proto = ir.serde.serialize_node(node)
    proto.input[:] = ["" if array is None else f"input_{index}" for index, array in enumerate(inputs)]
    # Given a bare node, the evaluator would take the newest opset.
    graph = onnx.GraphProto(node=[proto], output=[onnx.ValueInfoProto(name=name) for name in proto.output])
    imports = (model.opset_imports, *(function.opset_imports for function in model.functions.values()))
    opset = max(each.get("", 0) for each in imports)
    outputs = ReferenceEvaluator(graph, opsets={"": opset}).run(
        None, dict(zip(proto.input, inputs, strict=True))
    )
    assert isinstance(outputs, list)
    return [np.asarray(array) for array in outputs]


def _evaluate(value: ir.Value, model: ir.Model) -> Array:
    if (tensor := constant_tensor(value, model)) is not None:
        return tensor.numpy()
    node = value.producer()
    assert node is not None
    inputs = [None if each is None else _evaluate(each, model) for each in node.inputs]
    return run_node(node, inputs, model)[node.outputs.index(value)]
