"""Shortening chains of nodes that only move data about."""

import onnx_ir as ir

from harness.passes.rules.rewriter import Replacement, Rewriter, is_private, operand, producer, rule

_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_FIRST_OPSET_WITH_SHAPE_INPUT = 5
_FIRST_OPSET_WITH_AXES_INPUT = 13
_T = ir.DataType
# A Cast to one of these loses nothing of the key's type.
_WIDER = {
    _T.BOOL: (_T.UINT8, _T.INT8, _T.INT32, _T.INT64, _T.FLOAT16, _T.FLOAT, _T.DOUBLE),
    _T.INT32: (_T.INT64,),
    _T.FLOAT16: (_T.FLOAT, _T.DOUBLE),
    _T.FLOAT: (_T.DOUBLE,),
}


@rule("Reshape")
def fix_reshape_target(node: ir.Node, rewriter: Rewriter) -> Replacement:
    """Write a computed target as a constant, with 0 for a dim that stays and -1 for the rest."""
    if (
        len(node.inputs) < 2
        or rewriter.tensor(node.inputs[1]) is not None
        or operand(node, 1).is_graph_input()
    ):
        return None
    return _reshaped(operand(node), node, rewriter)


@rule(*_VIEWS)
def merge_reshapes(node: ir.Node, rewriter: Rewriter) -> Replacement:
    if (inner := producer(node.inputs[0], *_VIEWS)) is None:
        return None
    source = operand(inner)
    if rewriter.facts.same_shape(source, node.outputs[0]):
        return source
    if not is_private(inner, node):
        return None
    if node.op_type == inner.op_type == "Unsqueeze":
        return _unsqueezed_once(inner, node, rewriter)
    target = rewriter.integers(node, "shape", 1) if node.op_type == "Reshape" else None
    if target and 0 not in target:
        return rewriter.successor(node, node, source, *node.inputs[1:])
    return _reshaped(source, node, rewriter)


@rule("Transpose")
def merge_transposes(node: ir.Node, rewriter: Rewriter) -> Replacement:
    inner = producer(node.inputs[0], "Transpose")
    if inner is None or not all("perm" in each.attributes for each in (inner, node)):
        return None
    order = [inner.attributes["perm"].as_ints()[axis] for axis in node.attributes["perm"].as_ints()]
    if order == sorted(order):
        return inner.inputs[0]
    return rewriter.successor(node, node, inner.inputs[0], perm=order) if is_private(inner, node) else None


@rule("Cast")
def merge_casts(node: ir.Node, rewriter: Rewriter) -> Replacement:
    if (inner := producer(node.inputs[0], "Cast")) is None or node.attributes["to"].value == _T.STRING:
        return None
    wider = _WIDER.get(rewriter.facts.dtype(operand(inner)) or _T.UNDEFINED, ())
    return rewriter.successor(node, node, inner.inputs[0]) if inner.attributes["to"].value in wider else None


@rule("Slice")
def merge_slices(node: ir.Node, rewriter: Rewriter) -> Replacement:
    """Slices along different axes are one Slice."""
    inner = producer(node.inputs[0], "Slice")
    if inner is None or not is_private(inner, node) or len(node.inputs) == 1:
        return None
    first, second = _slice_bounds(inner, rewriter), _slice_bounds(node, rewriter)
    if first is None or second is None or first.keys() & second.keys():
        return None
    bounds = dict(sorted({**first, **second}.items()))
    starts, ends, steps = zip(*bounds.values(), strict=True)
    lists = {"starts": starts, "ends": ends, "axes": list(bounds), "steps": steps}
    constants = [rewriter.int64s(node, numbers, role) for role, numbers in lists.items()]
    return rewriter.successor(node, node, inner.inputs[0], *constants)


def _slice_bounds(node: ir.Node, rewriter: Rewriter) -> dict[int, tuple[int, int, int]] | None:
    roles = enumerate(("starts", "ends", "axes", "steps"), 1)
    starts, ends, axes, steps = (rewriter.integers(node, role, index) for index, role in roles)
    if starts is None or ends is None or axes is None or steps is None:
        return None
    axes = rewriter.facts.positive_axes(operand(node), axes or range(len(starts)))
    bounds = zip(starts, ends, steps or [1] * len(starts), strict=True)
    return dict(zip(axes, bounds, strict=True)) if axes else None


def _reshaped(source: ir.Value, node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    """`source` in the shape of the node's output, if a constant can say so at every size."""
    target = rewriter.facts.reshape_target(source, node.outputs[0])
    if target is None or rewriter.opset(node) < _FIRST_OPSET_WITH_SHAPE_INPUT:
        return None
    inputs = source, rewriter.int64s(node, target, "shape")
    return rewriter.successor(node, node, *inputs, op_type="Reshape", **dict.fromkeys(node.attributes))


def _unsqueezed_once(inner: ir.Node, node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
    first, second = (
        rewriter.facts.positive_axes(each.outputs[0], rewriter.integers(each, "axes", 1) or ())
        for each in (inner, node)
    )
    if not first or not second:
        return None
    for added in sorted(second):
        first = [axis + (axis >= added) for axis in first]
    axes = sorted(first + second)
    if rewriter.opset(node) < _FIRST_OPSET_WITH_AXES_INPUT:
        return rewriter.successor(node, node, inner.inputs[0], axes=axes)
    return rewriter.successor(node, node, inner.inputs[0], rewriter.int64s(node, axes, "axes"))
