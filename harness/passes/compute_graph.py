"""Fix a model at one point, and remove the nodes that only work out shapes."""

import onnx_ir as ir

from harness.analysis.compute_graph import inline_functions, remove_shape_nodes
from harness.passes.context import PassContext
from harness.shapes import shape_engine

KIND = "one_point"


def compute_graph(model: ir.Model, context: PassContext) -> ir.Model:
    inline_functions(model)
    point = shape_engine(model, context.ranges, context.inputs).check(context.point)
    # With no symbols left, tensors whose length is a dim, such as positions, are worked out too.
    engine = shape_engine(model, {dim: (size, size) for dim, size in point.items()}, context.inputs)
    context.apply("remove_shape_node", remove_shape_nodes(engine).nodes_removed)
    return model
