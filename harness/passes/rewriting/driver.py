"""Offering every node of a model to a rewrite, and reporting what came of it."""

from collections.abc import Callable

import onnx_ir as ir

from harness.graph.editing import all_nodes, node_label
from harness.passes.context import PassContext, Refusal


def rewrite_each(
    model: ir.Model,
    context: PassContext,
    name: str,
    is_candidate: Callable[[ir.Node], bool],
    rewrite: Callable[[ir.Node], str],
) -> None:
    """`rewrite` returns the rule that it applied. Skips are reported under `name`."""
    for node in list(all_nodes(model)):
        if node.graph is None or not is_candidate(node):
            continue
        try:
            if any(attribute.is_ref() for attribute in node.attributes.values()):
                raise Refusal("its attributes come from a function that cannot be inlined")
            context.apply(rewrite(node))
        except Refusal as reason:
            context.skip(name, node_label(node), str(reason))
