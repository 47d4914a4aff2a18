"""Dynamic quantisation: 8-bit weights with a scale for each column, activations quantised as they come."""

import onnx_ir as ir

from harness.errors import InputError, suggest
from harness.graph.editing import Editor, all_nodes, is_op, nested_graphs, node_label, subgraphs
from harness.passes.context import PassContext, Refusal
from harness.passes.int8.lstm import quantise_lstm
from harness.passes.int8.product import quantise_product
from harness.passes.int8.weights import WeightStore
from harness.passes.rewriting.driver import rewrite_each
from harness.passes.rewriting.functions import has_open_weights, inline_where

KIND = "lossy"
BUDGET = 0.05

_WEIGHT_TYPES = ("auto", "uint8")
_WEIGHT_INPUTS = {"LSTM": slice(1, 3), "MatMul": slice(1, 2), "Gemm": slice(1, 2)}


def int8(model: ir.Model, context: PassContext) -> ir.Model:
    options = context.read_options("int8", weights="auto", exclude=())
    if (weight_type := options["weights"]) not in _WEIGHT_TYPES:
        raise InputError(f"int8 has no weights {weight_type!r}; {suggest(str(weight_type), _WEIGHT_TYPES)}")
    inline_where(
        model,
        context,
        lambda node: (
            is_op(node, *_WEIGHT_INPUTS) and has_open_weights(node, model, _WEIGHT_INPUTS[node.op_type])
        ),
    )
    excluded = _excluded_nodes(model, options["exclude"])
    store = WeightStore(Editor(model), always_unsigned=weight_type == "uint8")
    loops = (node for node in all_nodes(model) if is_op(node, "Scan", "Loop"))
    loop_bodies = {graph for loop in loops for body in subgraphs(loop) for graph in nested_graphs(body)}

    def rewrite(node: ir.Node) -> str:
        if node_label(node) in excluded:
            raise Refusal("it is excluded")
        if node.op_type not in _WEIGHT_INPUTS:
            raise Refusal(f"onnxruntime has no quantised {node.op_type}; run to_scan first")
        if node.op_type == "LSTM":
            quantise_lstm(store, node)
        else:
            quantise_product(store, node, in_loop=node.graph in loop_bodies)
        return f"int8_{node.op_type.lower()}"

    rewrite_each(model, context, "int8", _is_candidate, rewrite)
    return model


def _is_candidate(node: ir.Node) -> bool:
    return is_op(node, *_WEIGHT_INPUTS, "GRU", "RNN")


def _excluded_nodes(model: ir.Model, names: object) -> set[str]:
    if not isinstance(names, list | tuple):
        raise InputError(f"int8's option 'exclude' must be a list of node names, not {names!r}")
    known = {node_label(node) for node in all_nodes(model) if _is_candidate(node)}
    for name in map(str, names):
        if name not in known:
            raise InputError(f"int8 cannot exclude {name!r}: no such product; {suggest(name, known)}")
    return set(names)
