"""Computing and storing each thing once."""

from collections import ChainMap
from collections.abc import Hashable

import onnx_ir as ir

from harness.graph.editing import is_op, is_read, subgraphs
from harness.passes.fingerprints import is_random, operation_key, tensor_key
from harness.passes.rules.rewriter import Rewriter

# Larger constants are weights, which would have to be read to be compared.
_MOST_COMPARED_ELEMENTS = 64
# onnxruntime fuses each of these with its one reader, so exporters repeat them on purpose.
_REPEATED_ON_PURPOSE = ("QuantizeLinear", "DequantizeLinear")


def merge_repeats(rewriter: Rewriter) -> int:
    """Merge nodes that do the same to the same inputs, or give the same sizes. Returns how many."""
    model = rewriter.model
    roots = model.graph, *(function.graph for function in model.functions.values())
    count = sum(_merge(root, ChainMap(), rewriter) for root in roots)
    rewriter.context.apply("merge_repeated_nodes", count)
    return count


def _merge(graph: ir.Graph, seen: ChainMap[Hashable, ir.Node], rewriter: Rewriter) -> int:
    merged = []
    count = 0
    for node in graph:
        count += sum(_merge(subgraph, seen.new_child(), rewriter) for subgraph in subgraphs(node))
        if (key := _key(node, rewriter)) is None:
            continue
        first = seen.setdefault(key, node)
        if first is not node and not any(value.is_graph_output() for value in node.outputs):
            for old, new in zip(node.outputs, first.outputs, strict=True):
                if is_read(old):
                    rewriter.replace(old, new)
            merged.append(node)
    # Only now, since a node that has lost its readers may still stand in for a later one.
    rewriter.discard(merged)
    return count + len(merged)


def _key(node: ir.Node, rewriter: Rewriter) -> Hashable:
    # An operator of another domain may be random, or keep a state.
    if node.domain or is_random(node) or any(subgraphs(node)) or is_op(node, *_REPEATED_ON_PURPOSE):
        return None
    if len(node.outputs) == 1 and (sizes := rewriter.facts.contents_key(node.outputs[0])) is not None:
        return sizes
    inputs = tuple(_input_key(value, rewriter) for value in node.inputs)
    present = tuple(bool(value.name) for value in node.outputs)
    return operation_key(node, rewriter.opset(node)), inputs, present


def _input_key(value: ir.Value | None, rewriter: Rewriter) -> Hashable:
    tensor = rewriter.tensor(value)
    return tensor_key(tensor) if tensor is not None and tensor.size <= _MOST_COMPARED_ELEMENTS else value
