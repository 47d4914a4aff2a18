"""Inlining the local functions whose rewrite differs from call to call."""

from collections.abc import Callable

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from harness.graph.editing import nested_graphs
from harness.passes.context import PassContext
from harness.passes.rewriting.weights import is_fixed


def inline_where(model: ir.Model, context: PassContext, needs_caller: Callable[[ir.Node], bool]) -> None:
    """Inline each function that holds such a node, and then its callers as long as they do."""

    def is_chosen(function: ir.Function) -> bool:
        imports = function.opset_imports.items()
        if any(model.opset_imports.get(domain, version) != version for domain, version in imports):
            return False
        return any(needs_caller(node) for graph in nested_graphs(function.graph) for node in graph)

    while chosen := {function for function in model.functions.values() if is_chosen(function)}:
        before = len(model.functions)
        InlinePass(chosen.__contains__)(model)
        if len(model.functions) == before:
            return
        context.apply("inline_function", before - len(model.functions))


def has_open_weights(node: ir.Node, model: ir.Model, weights: slice) -> bool:
    """Whether an attribute, or one of the inputs in `weights`, may be the caller's to choose."""
    return any(attribute.is_ref() for attribute in node.attributes.values()) or not all(
        is_fixed(value, model) for value in node.inputs[weights] if value is not None
    )
