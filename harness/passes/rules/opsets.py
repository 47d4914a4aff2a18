"""Moving a model up to opset 17, the first that has LayerNormalization.

onnx's own converter needs the whole model in one protobuf, which rules out large ones.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx_ir as ir

from harness.graph.constants import LAST_IR_WITH_LISTED_INITIALIZERS
from harness.graph.editing import all_nodes, node_label, unlist_initializers
from harness.passes.context import Refusal
from harness.passes.fingerprints import schema
from harness.passes.rules.rewriter import Rewriter, operand

LAYER_NORM_OPSET = 17
_IR_VERSION = 8
_OLDEST_OPSET = 7

# operator -> the opset in which attributes became inputs, and those attributes in order from input 1.
_BECAME_INPUTS = {
    "Slice": (10, ("starts", "ends", "axes")),
    "TopK": (10, ("k",)),
    "Clip": (11, ("min", "max")),
    "Pad": (11, ("pads", "value")),
    "Squeeze": (13, ("axes",)),
    "Unsqueeze": (13, ("axes",)),
    "ReduceSum": (13, ("axes",)),
    "Split": (13, ("split",)),
}
# operator -> the opset in which its meaning changed in some other way.
_CHANGED = {"Scan": 9, "Resize": 11, "OneHot": 11, "Dropout": 12, "RoiAlign": 16}
# Before opset 13 these flatten everything from `axis` on.
_FLATTENING = ("Softmax", "LogSoftmax", "Hardmax")
_FIRST_WITHOUT_FLATTENING = 13


def raise_opset(rewriter: Rewriter, target: int) -> None:
    """Rewrite every node for `target`, or change nothing and refuse."""
    model = rewriter.model
    imports = [model.opset_imports, *(each.opset_imports for each in model.functions.values())]
    behind = [each for each in imports if each.get("", target) < target]
    if not behind:
        return
    nodes = [node for node in all_nodes(model) if not node.domain and rewriter.opset(node) < target]
    for edit in [_edit_for(node, rewriter, target) for node in nodes]:
        if edit is not None:
            edit()
    for each in behind:
        each[""] = target
    if model.ir_version <= LAST_IR_WITH_LISTED_INITIALIZERS:
        unlist_initializers(model)
    model.ir_version = max(model.ir_version, _IR_VERSION)
    rewriter.context.apply(f"raise_opset_to_{target}")


def _edit_for(node: ir.Node, rewriter: Rewriter, target: int) -> Callable[[], None] | None:
    opset, definition = rewriter.opset(node), schema(node.op_type, target)
    refusal = Refusal(f"it needs opset {target}, which would change {node.op_type} {node_label(node)!r}")
    if opset < _OLDEST_OPSET or definition is None or definition.deprecated or _changes_meaning(node, opset):
        raise refusal
    since, moved = _BECAME_INPUTS.get(node.op_type, (0, ()))
    flattens = node.op_type in _FLATTENING and opset < _FIRST_WITHOUT_FLATTENING
    if not flattens and opset >= since:
        if node.attributes.keys() - definition.attributes.keys():
            raise refusal
        return None
    dtype, rank = rewriter.facts.dtype(operand(node)), rewriter.facts.rank(operand(node))
    if dtype is None or any(each.is_ref() for each in node.attributes.values()):
        raise refusal
    if not flattens:
        return partial(_attributes_to_inputs, node, moved, dtype, rewriter)
    if node.attributes.get_int("axis", 1) not in (-1, (rank or 0) - 1):
        raise refusal
    return partial(node.attributes.add, ir.AttrInt64("axis", -1))


def _changes_meaning(node: ir.Node, opset: int) -> bool:
    mode = node.attributes.get("coordinate_transformation_mode")
    is_withdrawn = mode is not None and (mode.is_ref() or mode.value == "tf_half_pixel_for_nn")
    is_training = node.op_type == "BatchNormalization" and len(node.outputs) > 1
    return opset < _CHANGED.get(node.op_type, 0) or is_withdrawn or is_training


def _attributes_to_inputs(
    node: ir.Node, names: tuple[str, ...], dtype: ir.DataType, rewriter: Rewriter
) -> None:
    for index, name in enumerate(names, 1):
        if (attribute := node.attributes.pop(name, None)) is None:
            continue
        is_element = attribute.type is ir.AttributeType.FLOAT
        with np.errstate(over="ignore"):
            array = (
                np.array(attribute.value, dtype.numpy())
                if is_element
                else np.array(attribute.value, np.int64, ndmin=1)
            )
        node.resize_inputs(index + 1)
        node.replace_input_with(index, rewriter.constant(node, array, f"{node_label(node)}_{name}"))
