"""Limits on the structure of a model, so that inference ends, and soon."""

from collections.abc import Iterator

import onnx_ir as ir

from harness.errors import InputError

# Subgraphs and function calls inside one another.
MOST_NESTING = 32
# With every function call replaced by the function's nodes.
MOST_NODES = 5_000_000
# Conditions on the point that decide a rank. Each one costs two more passes over the graph.
MOST_FORKS = 16
# A loop whose shapes change is inferred several times, which multiplies when such loops are nested.
MOST_REVISITS = 1000

_GRAPH = ir.AttributeType.GRAPH


def check_structure(model: ir.Model) -> None:
    """Refuse a model that is nested too deeply, or that its functions blow up."""
    measured: dict[ir.Graph, tuple[int, int]] = {}

    def measure(graph: ir.Graph, level: int) -> tuple[int, int]:
        if graph not in measured and level <= MOST_NESTING:
            inner = [measure(body, level + 1) for body in _bodies(graph, model)]
            depth = max((depth + 1 for depth, _ in inner), default=0)
            measured[graph] = depth, len(graph) + sum(nodes for _, nodes in inner)
        if level > MOST_NESTING or level + measured[graph][0] > MOST_NESTING:
            raise InputError(
                f"subgraphs and function calls are nested more than {MOST_NESTING} deep, "
                "or a function calls itself"
            )
        return measured[graph]

    if measure(model.graph, 0)[1] > MOST_NODES:
        raise InputError(f"the model has more than {MOST_NODES:,} nodes once its functions are expanded")


def _bodies(graph: ir.Graph, model: ir.Model) -> Iterator[ir.Graph]:
    functions = model.functions
    for node in graph:
        if functions and (function := functions.get(node.op_identifier())) is not None:
            yield function.graph
        for attribute in node.attributes.data.values():
            if attribute.type is _GRAPH and attribute.value is not None:
                yield attribute.value
