"""Taking nodes out of the branches and functions that keep rules from them."""

import onnx_ir as ir

from harness.graph.editing import is_op
from harness.passes.context import PassContext
from harness.passes.rewriting.functions import has_open_weights, inline_where
from harness.passes.rules.rewriter import Replacement, Rewriter, operand, rule


@rule("If")
def fold_if(node: ir.Node, rewriter: Rewriter) -> Replacement:
    if (condition := rewriter.array(node.inputs[0])) is None:
        return None
    branch = node.attributes["then_branch" if condition.item() else "else_branch"].as_graph()
    results = list(branch.outputs)
    branch.outputs.clear()
    for value in list(branch.initializers.values()):
        moved = rewriter.constant(node, value.const_value, value.name or "")
        value.replace_all_uses_with(moved)
        results = [moved if each is value else each for each in results]
    inner = list(branch)
    branch.remove(inner)
    for each in inner:
        each.name = each.name and rewriter.name(each.name)
    node.prepend(inner)
    return results


def inline_batch_norms(model: ir.Model, context: PassContext) -> None:
    """Inline the functions whose callers supply what a BatchNorm needs: each call folds differently."""

    def needs_caller(node: ir.Node) -> bool:
        if not is_op(node, "BatchNormalization"):
            return False
        layer = operand(node).producer()
        if layer is None or layer.op_identifier() in model.functions:
            return True
        is_layer = is_op(layer, "Conv", "ConvTranspose", "Gemm", "MatMul")
        return is_layer and any(has_open_weights(each, model, slice(1, None)) for each in (layer, node))

    inline_where(model, context, needs_caller)
