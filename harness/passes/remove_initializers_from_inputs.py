"""Turns weights that callers may override into constants, which can then be folded."""

import onnx_ir as ir

from harness.graph.editing import unlist_initializers
from harness.passes.context import PassContext

KIND = "exact"


def remove_initializers_from_inputs(model: ir.Model, context: PassContext) -> ir.Model:
    context.read_options("remove_initializers_from_inputs")
    context.apply("remove_initializer_from_inputs", unlist_initializers(model))
    return model
