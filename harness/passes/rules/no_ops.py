"""Removing nodes that give back their input."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from harness.graph.editing import input_at, is_read
from harness.passes.rules.rewriter import Replacement, Rewriter, Rule, operand

Finder = Callable[[ir.Node, Rewriter], ir.Value | None]

_FIRST_OPSET_WITHOUT_IS_TEST = 7
_MOST_NEUTRAL_ELEMENTS = 2**16
_WHOLE_AXIS = 2**31 - 1
# operator -> the constant that changes nothing, and where it may stand.
_NEUTRAL = {
    "Add": (0, (0, 1)),
    "Sub": (0, (1,)),
    "Mul": (1, (0, 1)),
    "Div": (1, (1,)),
    "Pow": (1, (1,)),
    "And": (True, (0, 1)),
    "Or": (False, (0, 1)),
}


def _first(node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    return node.inputs[0]


def _only_input(node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    return node.inputs[0] if len(node.inputs) == 1 else None


def _dropout(node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    training = input_at(node, 2)
    if training is not None and ((mode := rewriter.array(training)) is None or mode.any()):
        return None
    return node.inputs[0] if rewriter.opset(node) >= _FIRST_OPSET_WITHOUT_IS_TEST else None


def _cast(node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    dtype = rewriter.facts.dtype
    target = node.attributes["to"].value if node.op_type == "Cast" else dtype(operand(node, 1))
    return node.inputs[0] if target is not None and dtype(operand(node)) == target else None


def _same_shape(node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    return node.inputs[0] if rewriter.facts.same_shape(operand(node), node.outputs[0]) else None


def _slice(node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    steps, starts, ends = (rewriter.integers(node, *at) for at in (("steps", 4), ("starts", 1), ("ends", 2)))
    if steps is None or any(step != 1 for step in steps):
        return None
    if starts and ends and not any(starts) and min(ends) >= _WHOLE_AXIS:
        return node.inputs[0]
    return _same_shape(node, rewriter)


def _transpose(node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    order = list(node.attributes.get_ints("perm", ()))
    return node.inputs[0] if order and order == sorted(order) else None


def _pad(node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    pads = rewriter.integers(node, "pads", 1)
    return node.inputs[0] if pads and not any(pads) else None


def _arithmetic(node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    neutral, places = _NEUTRAL[node.op_type]
    for place in places:
        tensor, other = rewriter.tensor(node.inputs[place]), operand(node, 1 - place)
        if tensor is None or tensor.size > _MOST_NEUTRAL_ELEMENTS or not np.all(tensor.numpy() == neutral):
            continue
        if rewriter.facts.broadcasts_into(operand(node, place), other):
            return other
    return None


def _where(node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    condition = rewriter.array(node.inputs[0])
    if condition is None or condition.any() != condition.all():
        return None
    chosen = operand(node, 1 if condition.all() else 2)
    return chosen if rewriter.facts.same_shape(chosen, node.outputs[0]) else None


def _removal(name: str, op_types: tuple[str, ...], find: Finder) -> Rule:
    def rewrite(node: ir.Node, rewriter: Rewriter) -> Replacement:
        output, *others = node.outputs
        if any(map(is_read, others)) or (source := find(node, rewriter)) is None:
            return None
        # Something has to give a graph's output its name.
        is_needed = output.is_graph_output() and not rewriter.can_be_output(source, output)
        return None if is_needed and node.op_type == "Identity" else source

    return Rule(f"remove_{name}", op_types, rewrite)


IDENTITY = _removal("identity", ("Identity",), _first)
NO_OPS = (
    _removal("identity", ("Concat", "Sum", "Max", "Min", "Mean"), _only_input),
    _removal("dropout", ("Dropout",), _dropout),
    _removal("cast", ("Cast", "CastLike"), _cast),
    _removal("reshape", ("Reshape", "Flatten", "Squeeze"), _same_shape),
    _removal("expand", ("Expand", "Tile"), _same_shape),
    _removal("slice", ("Slice",), _slice),
    _removal("slice", ("Split",), _same_shape),
    _removal("transpose", ("Transpose",), _transpose),
    _removal("pad", ("Pad",), _pad),
    _removal("arithmetic", tuple(_NEUTRAL), _arithmetic),
    _removal("where", ("Where",), _where),
)
