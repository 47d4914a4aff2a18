"""Chains of many nodes."""

import numpy as np
import onnx
from onnx import helper

_STEPS = {
    "repeating": [("Relu", []), ("Add", ["x"]), ("Transpose", []), ("Transpose", [])],
    # No two nodes see the same shape, so nothing that is remembered helps.
    "growing": [("Pad", ["two_more"]), ("Slice", ["one", "end"])],
}


def chain(count, kind):
    nodes, previous = [], "x"
    for index in range(count):
        op, others = _STEPS[kind][index % len(_STEPS[kind])]
        nodes.append(helper.make_node(op, [previous, *others], [f"t{index}"]))
        previous = f"t{index}"
    constants = {"two_more": [1, 0, 1, 0], "one": [1], "end": [2**63 - 1]}
    graph = helper.make_graph(
        nodes,
        "chain",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 4])],
        [onnx.ValueInfoProto(name=previous)],
        [onnx.numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
