"""Merging a Conv or a MatMul with the nodes around it."""

import numpy as np
import onnx_ir as ir

from harness.graph.editing import MICROSOFT, input_at, is_op
from harness.passes.context import Refusal
from harness.passes.rules.rewriter import (
    Replacement,
    Rewriter,
    is_private,
    operand,
    producer,
    require_private,
    rule,
)

# The activations that FusedConv has, each with its parameters and their defaults.
_ACTIVATIONS: dict[str, dict[str, float]] = {
    "Relu": {},
    "Sigmoid": {},
    "Tanh": {},
    "LeakyRelu": {"alpha": 0.01},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "Clip": {"min": float(np.finfo(np.float32).min), "max": float(np.finfo(np.float32).max)},
}
_FIRST_OPSET_WITH_BROADCASTING = 7


@rule(*_ACTIVATIONS)
def conv_activation(node: ir.Node, rewriter: Rewriter) -> Replacement:
    if (conv := producer(node.inputs[0], "Conv")) is None:
        return None
    require_private(conv, node)
    return _fused_conv(conv, None, node, rewriter)


@rule(*_ACTIVATIONS)
def conv_add_activation(node: ir.Node, rewriter: Rewriter) -> Replacement:
    add = producer(node.inputs[0], "Add", "Sum")
    if add is None or len(add.inputs) != 2:
        return None
    refusal = None
    for side in (0, 1):
        if (conv := producer(add.inputs[side], "Conv")) is None or add.inputs[0] is add.inputs[1]:
            continue
        try:
            require_private(conv, add)
            require_private(add, node)
            if not rewriter.facts.same_shape(operand(add), operand(add, 1)):
                raise Refusal("FusedConv cannot broadcast, and the two sides of the Add may differ in shape")
            return _fused_conv(conv, add.inputs[1 - side], node, rewriter)
        except Refusal as error:
            refusal = error
    if refusal:
        raise refusal
    return None


@rule("Conv")
def pad_into_conv(node: ir.Node, rewriter: Rewriter) -> Replacement:
    pad = producer(node.inputs[0], "Pad")
    if pad is None or not is_private(pad, node) or input_at(pad, 3) is not None:
        return None
    pads, fill = rewriter.integers(pad, "pads", 1), input_at(pad, 2)
    is_zero = fill is None or ((array := rewriter.array(fill)) is not None and not array.any())
    if not pads or not is_zero or pad.attributes.get_float("value", 0.0) != 0:
        return None
    if pad.attributes.get_string("mode", "constant") != "constant":
        return None
    sides = np.reshape(pads, (2, -1))
    if sides[:, :2].any() or sides.min() < 0 or node.attributes.get_string("auto_pad", "NOTSET") != "NOTSET":
        return None
    total = sides[:, 2:].ravel() + node.attributes.get_ints("pads", 0)
    return rewriter.successor(node, node, pad.inputs[0], *node.inputs[1:], pads=total.tolist())


@rule("Add")
def matmul_add(node: ir.Node, rewriter: Rewriter) -> Replacement:
    facts = rewriter.facts
    for side in (0, 1):
        matmul, bias = producer(node.inputs[side], "MatMul"), operand(node, 1 - side)
        if matmul is None or bias is matmul.outputs[0]:
            continue
        require_private(matmul, node)
        if [facts.rank(each) for each in matmul.inputs] != [2, 2]:
            raise Refusal("Gemm takes two matrices, and these operands may have another rank")
        if not facts.broadcasts_into(bias, matmul.outputs[0]):
            raise Refusal("the Add may make the product larger, which Gemm cannot")
        if facts.dtype(bias) not in (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.DOUBLE):
            raise Refusal("onnxruntime has Gemm for floats only")
        _require_unquantised(matmul)
        if rewriter.opset(node) >= _FIRST_OPSET_WITH_BROADCASTING:
            return rewriter.successor(matmul, node, *matmul.inputs, bias, op_type="Gemm")
    return None


@rule("Relu", "Clip")
def merge_clips(node: ir.Node, rewriter: Rewriter) -> Replacement:
    """A Relu adds nothing beside a Relu, or a Clip from zero or more."""
    if (inner := producer(node.inputs[0], "Relu", "Clip")) is None:
        return None
    if node.op_type == "Relu":
        return node.inputs[0] if _is_never_negative(inner, rewriter) else None
    if inner.op_type == "Relu" and _is_never_negative(node, rewriter):
        return rewriter.successor(node, node, inner.inputs[0], *node.inputs[1:])
    return None


def _is_never_negative(node: ir.Node, rewriter: Rewriter) -> bool:
    limits = _parameters(node, rewriter)
    return limits is not None and all(limit >= 0 for limit in limits)


def _fused_conv(
    conv: ir.Node, residual: ir.Value | None, activation: ir.Node, rewriter: Rewriter
) -> ir.Value:
    if (dtype := rewriter.facts.dtype(operand(conv, 1))) is not ir.DataType.FLOAT:
        raise Refusal(f"onnxruntime has FusedConv for FLOAT only, and this is {dtype or 'of unknown type'}")
    _require_unquantised(conv)
    if (parameters := _parameters(activation, rewriter)) is None:
        raise Refusal("the bounds of the Clip are not constants")
    return rewriter.successor(
        conv,
        activation,
        *conv.inputs[:2],
        input_at(conv, 2),
        residual,
        op_type="FusedConv",
        domain=MICROSOFT,
        activation=activation.op_type,
        activation_params=parameters or None,
    )


def _parameters(activation: ir.Node, rewriter: Rewriter) -> list[float] | None:
    parameters = []
    for index, (name, default) in enumerate(_ACTIVATIONS[activation.op_type].items(), 1):
        if (value := input_at(activation, index)) is None:
            parameters.append(activation.attributes.get_float(name, default))
        elif (array := rewriter.array(value)) is not None:
            parameters.append(float(array.item()))
        else:
            return None
    return parameters


def _require_unquantised(layer: ir.Node) -> None:
    if is_op(operand(layer, 1).producer(), "DequantizeLinear"):
        raise Refusal("it is quantised, and onnxruntime would no longer find its integer kernel")
