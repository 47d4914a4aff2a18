"""Raising a model of opset 7 or 8 to 9, the first with today's Scan."""

import numpy as np
import onnx_ir as ir

from harness.graph.editing import Editor, all_nodes, is_op, node_label
from harness.passes.context import PassContext, Refusal

_OLDEST_RUNNABLE = 7
_FIRST_WITH_SCAN = 9


def require_scan(editor: Editor, at: ir.Node, context: PassContext) -> None:
    """From 7 to 9, only BatchNormalization, Upsample and Scan changed in more than what they accept."""
    opset, model = editor.opset(at), editor.model
    if opset >= _FIRST_WITH_SCAN:
        return
    if opset < _OLDEST_RUNNABLE:
        raise Refusal(f"opset {opset} is older than any that onnxruntime runs")
    changed = [node for node in all_nodes(model) if is_op(node, "BatchNormalization", "Upsample", "Scan")]
    for node in changed:
        if node.op_type == "Scan" or not node.attributes.get_int("spatial", 1):
            raise Refusal(f"Scan needs opset 9, where {node_label(node)!r} means something else")
    for node in changed:
        node.attributes.pop("spatial", None)
        if (scales := node.attributes.pop("scales", None)) is not None:
            node.resize_inputs(2)
            node.replace_input_with(1, editor.constant(node, np.array(scales.value, np.float32), "scales"))
    for imports in (model.opset_imports, *(each.opset_imports for each in model.functions.values())):
        imports[""] = max(imports.get("", 0), _FIRST_WITH_SCAN)
    context.apply("raise_opset_to_9")
