"""Taking nodes out of the branches and functions that keep rules from them."""

import onnx_ir as ir

from harness.graph.constants import constant_tensor
from harness.graph.editing import all_nodes, is_op, nested_graphs
from harness.passes.context import PassContext
from harness.passes.rules.rewriter import Replacement, Rewriter, rule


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
    wanted = {key for key, function in model.functions.items() if _needs_its_caller(function, model)}
    if not wanted:
        return
    from onnx_ir.passes.common import InlinePass

    while callers := {key for key, each in model.functions.items() if _calls(each, wanted)} - wanted:
        wanted |= callers
    context.apply("inline_function", sum(node.op_identifier() in wanted for node in all_nodes(model)))
    InlinePass(lambda function: function.identifier() in wanted)(model)


def _needs_its_caller(function: ir.Function, model: ir.Model) -> bool:
    for node in (each for graph in nested_graphs(function.graph) for each in graph):
        if not is_op(node, "BatchNormalization"):
            continue
        layer = node.inputs[0].producer() if node.inputs[0] else None
        if layer is None:
            return True
        weights = [each for each in (*node.inputs[1:], *layer.inputs[1:]) if each is not None]
        varies = any(each.is_ref() for each in (*node.attributes.values(), *layer.attributes.values()))
        is_layer = is_op(layer, "Conv", "ConvTranspose", "Gemm", "MatMul")
        if layer.op_identifier() in model.functions or (
            is_layer and (varies or any(constant_tensor(each, model) is None for each in weights))
        ):
            return True
    return False


def _calls(function: ir.Function, keys: set[ir.OperatorIdentifier]) -> bool:
    return any(node.op_identifier() in keys for node in function.all_nodes())
