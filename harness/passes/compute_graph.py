"""Fix a model at one point, and remove the nodes that only work out shapes."""

from dataclasses import replace

import onnx_ir as ir

from harness.analysis.compute_graph import remove_shape_nodes, unnest
from harness.passes.context import PassContext
from harness.shapes import shape_engine

KIND = "one_point"


def compute_graph(model: ir.Model, context: PassContext) -> ir.Model:
    context.read_options("compute_graph")
    point = shape_engine(model, context.ranges, context.inputs).check(context.point)
    # With no symbols left, tensors whose length is a dim, such as positions, are worked out too.
    pinned = {dim: (size, size) for dim, size in point.items()}
    unnest(model, replace(context, ranges=pinned))
    cut = remove_shape_nodes(shape_engine(model, pinned, context.inputs))
    context.apply("remove_shape_node", cut.nodes_removed)
    return model
