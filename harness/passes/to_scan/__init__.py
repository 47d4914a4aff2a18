"""LSTM, GRU and RNN spelled out as Scan, with the input projection hoisted out of the loop."""

import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from harness.graph.editing import Editor, all_nodes, is_op
from harness.passes.context import PassContext
from harness.passes.rewriting.driver import rewrite_each
from harness.passes.rewriting.functions import has_open_weights, inline_where
from harness.passes.to_scan.layer import GATE_COUNTS, Layer, element_type
from harness.passes.to_scan.loop import build_scans
from harness.passes.to_scan.opset import require_scan

KIND = "exact"


def to_scan(model: ir.Model, context: PassContext) -> ir.Model:
    context.read_options("to_scan")
    inline_where(
        model, context, lambda node: _is_recurrent(node) and has_open_weights(node, model, slice(1, 4))
    )
    _infer_missing_types(model)
    editor = Editor(model)

    def rewrite(node: ir.Node) -> str:
        layer = Layer.of(node, model)
        require_scan(editor, node, context)
        editor.replace_node(node, build_scans(editor, layer))
        return f"{node.op_type.lower()}_to_scan"

    rewrite_each(model, context, "to_scan", _is_recurrent, rewrite)
    return model


def _is_recurrent(node: ir.Node) -> bool:
    return is_op(node, *GATE_COUNTS)


def _infer_missing_types(model: ir.Model) -> None:
    if not any(_is_recurrent(node) and element_type(node, model) is None for node in all_nodes(model)):
        return
    # On a copy, since inference also rewrites the shapes that the outputs declare.
    inferred = ShapeInferencePass(check_type=False, strict_mode=False, data_prop=False)(model.clone()).model
    for node, twin in zip(all_nodes(model), all_nodes(inferred), strict=True):
        if (
            _is_recurrent(node)
            and (x := node.inputs[0])
            and x.dtype is None
            and (dtype := element_type(twin, inferred))
        ):
            x.dtype = dtype
