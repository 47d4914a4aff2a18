"""Products between Quantize and Dequantize pairs, computed on the integers."""

from functools import partial

import onnx_ir as ir

from harness.graph.editing import Editor, all_nodes, is_op
from harness.passes.context import PassContext
from harness.passes.qlinear.lowering import lower
from harness.passes.qlinear.operands import dequantiser_of
from harness.passes.qlinear.pairs import remove_round_trips
from harness.passes.rewriting.driver import rewrite_each
from harness.passes.rewriting.functions import inline_where

KIND = "lossy"
# The arithmetic is exact, but a sum that lies on a rounding boundary may fall to the other side.
BUDGET = 0.02


def qlinear(model: ir.Model, context: PassContext) -> ir.Model:
    context.read_options("qlinear")
    if any(is_op(node, "DequantizeLinear") for node in all_nodes(model)):
        # A pair, and the product behind it, may lie on different sides of a call.
        parts = ("QuantizeLinear", "DequantizeLinear", "Gemm", "MatMul")
        inline_where(model, context, lambda node: is_op(node, *parts))
    editor = Editor(model)
    before = context.applied.total()
    context.apply("remove_dequantize_quantize", remove_round_trips(editor))
    rewrite_each(model, context, "qlinear", _is_candidate, partial(lower, editor, {}))
    if context.applied.total() > before:
        editor.remove_unused()
    return model


def _is_candidate(node: ir.Node) -> bool:
    return is_op(node, "Gemm", "MatMul") and any(
        value is not None and dequantiser_of(value) is not None for value in node.inputs[:2]
    )
