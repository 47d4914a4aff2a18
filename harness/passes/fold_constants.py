"""Computes whatever is the same on every run, shape arithmetic and the choice of a branch included."""

import onnx_ir as ir

from harness.passes.context import PassContext
from harness.passes.rules.constants import constant_to_initializer, fold_constant, fold_shape
from harness.passes.rules.nesting import fold_if
from harness.passes.rules.no_ops import IDENTITY
from harness.passes.rules.rewriter import Rewriter

KIND = "exact"
FOLDING = (constant_to_initializer, IDENTITY, fold_shape, fold_constant, fold_if)


def fold_constants(model: ir.Model, context: PassContext) -> ir.Model:
    context.read_options("fold_constants")
    rewriter = Rewriter(model, context)
    rewriter.run(FOLDING)
    rewriter.finish()
    return model
