"""Offering every node of a model to a rewrite, and reporting what came of it."""

from collections.abc import Callable, Mapping
from typing import Any

import onnx_ir as ir

from harness.graph.editing import all_nodes, node_label
from harness.passes.context import PassContext


class CannotRewriteError(Exception):
    """Why a node stays as it is. Raised before anything has been changed."""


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
                raise CannotRewriteError("its attributes come from a function that cannot be inlined")
            context.apply(rewrite(node))
        except CannotRewriteError as reason:
            context.skip(name, node_label(node), str(reason))


def read_options(context: PassContext, name: str, **defaults: Any) -> Mapping[str, Any]:
    context.require_options(name, defaults)
    return {**defaults, **context.options}
