"""Folding `x * scale + shift` with constants, which a BatchNorm is too, into whatever makes `x`."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx_ir as ir

from harness.graph.editing import input_at, is_read, node_label
from harness.passes.context import Refusal
from harness.passes.rules.rewriter import (
    Array,
    Replacement,
    Rewriter,
    is_private,
    operand,
    producer,
    require_private,
    rule,
)

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "BatchNormalization")
_FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.DOUBLE)
# These turn the last bit of a number into a whole step.
_STEPS = ("Floor", "Ceil", "Round", "Cast", "Equal")
_MOST_CANCELLED = 16


@dataclass(frozen=True)
class Affine:
    source: ir.Value
    scale: Array  # In float64, whatever the model's type.
    shift: Array
    dtype: ir.DataType


@rule("BatchNormalization")
def fold_batch_norm(node: ir.Node, rewriter: Rewriter) -> Replacement:
    layer = producer(node.inputs[0], *_LAYERS, "MatMul")
    if layer is None:
        maker = operand(node).producer()
        raise Refusal(f"it follows {maker.op_type if maker else 'an input'}, not Conv, ConvTranspose or Gemm")
    require_private(layer, node)
    if layer.op_type == "MatMul" and [rewriter.facts.rank(each) for each in layer.inputs] != [2, 2]:
        raise Refusal("it follows a MatMul that is not of two matrices")
    return _fold_into(layer, *_batch_norm_terms(node, rewriter), node, rewriter)


@rule(*_ARITHMETIC)
def fold_into_weights(node: ir.Node, rewriter: Rewriter) -> Replacement:
    """Arithmetic with one constant for each channel goes into the layer before it."""
    layer = next(filter(None, (producer(each, *_LAYERS, "MatMul") for each in node.inputs)), None)
    if layer is None or not is_private(layer, node) or (step := _affine(node, rewriter)) is None:
        return None
    weight = rewriter.tensor(layer.inputs[1])
    if weight is None or (np.any(step.scale != 1) and len(operand(layer, 1).consumers()) > 1):
        return None  # Scaling a shared weight would store it twice.
    is_norm = layer.op_type == "BatchNormalization"
    rank = rewriter.facts.rank(step.source) if is_norm else len(weight.shape)
    # A MatMul has no bias, and its channels come last, as a vector's do.
    if layer.op_type == "MatMul" and (
        step.shift.any() or step.shift.ndim or rank != 2 or step.scale.ndim > 1
    ):
        return None
    shape = np.broadcast_shapes(step.scale.shape, step.shift.shape)
    if len(shape) > (rank or 0):
        return None
    channels = _channels(layer, weight)
    padded = (1,) * ((rank or 0) - len(shape)) + shape
    if any(size != 1 and (axis, size) != (1, channels) for axis, size in enumerate(padded)):
        return None
    scale, shift = (np.broadcast_to(each.ravel(), channels) for each in (step.scale, step.shift))
    return _fold_into(layer, scale, shift, node, rewriter)


@rule(*_ARITHMETIC)
def merge_arithmetic(node: ir.Node, rewriter: Rewriter) -> Replacement:
    """A chain of arithmetic with constants needs one Mul and one Add at most."""
    if not any(is_private(producer(each, *_ARITHMETIC), node) for each in node.inputs):
        return None
    chain, reader, total = 1, node, _affine(node, rewriter)
    while total is not None and (inner := producer(total.source, *_ARITHMETIC)) and is_private(inner, reader):
        if (step := _affine(inner, rewriter)) is None or (longer := _composed(step, total)) is None:
            break
        chain, reader, total = chain + 1, inner, longer
        terms = [("Mul", total.scale, 1), ("Add", total.shift, 0)]
        needed = [(op, term) for op, term, neutral in terms if term.ndim or term != neutral]
        if len(needed) < chain and not any(each.op_type in _STEPS for each in node.outputs[0].consumers()):
            arrays = [_narrowed(term, total.dtype) for _, term in needed]
            value = total.source
            for (op, _), array in zip(needed, arrays, strict=True):
                value = rewriter.emit(
                    node, op, value, rewriter.constant(node, array, f"{node_label(node)}_by")
                )
            return value
    return None


def _affine(node: ir.Node, rewriter: Rewriter) -> Affine | None:
    left, right = (rewriter.tensor(each) for each in node.inputs)
    tensor = left if right is None else right
    if tensor is None or tensor.dtype not in _FLOATS or node.attributes or (left is None) == (right is None):
        return None
    if node.op_type == "Div" and right is None:
        return None
    constant = tensor.numpy().astype(np.float64)
    if not np.isfinite(constant).all() or (node.op_type in ("Mul", "Div") and not constant.all()):
        return None
    one, zero = np.array(1.0), np.array(0.0)
    match node.op_type:
        case "Add":
            scale, shift = one, constant
        case "Sub":
            scale, shift = (-one, constant) if right is None else (one, -constant)
        case _:
            scale, shift = (constant if node.op_type == "Mul" else 1 / constant), zero
    return Affine(operand(node, int(right is None)), np.asarray(scale), np.asarray(shift), tensor.dtype)


def _composed(first: Affine, then: Affine) -> Affine | None:
    """Both steps as one, unless that makes a larger constant or undoes rounding that was meant."""
    terms = first.scale, first.shift, then.scale, then.shift
    if np.prod(np.broadcast_shapes(*(each.shape for each in terms))) > max(each.size for each in terms):
        return None
    carried = first.shift * then.scale if first.shift.ndim or first.shift else first.shift
    scale, shift = first.scale * then.scale, carried + then.shift
    if np.any(np.abs(carried) > _MOST_CANCELLED * np.maximum(np.abs(shift), np.abs(then.scale))):
        return None
    if np.any(np.abs(scale) < np.finfo(then.dtype.numpy()).tiny):
        return None
    return Affine(first.source, np.asarray(scale), np.asarray(shift), then.dtype)


def _batch_norm_terms(node: ir.Node, rewriter: Rewriter) -> tuple[Array, Array]:
    _require_inference(node)
    gain, bias, mean, variance = (
        rewriter.weight(each).numpy().astype(np.float64) for each in node.inputs[1:]
    )
    with np.errstate(all="ignore"):
        scale = gain / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
        return scale, bias - mean * scale


def _require_inference(node: ir.Node) -> None:
    if node.attributes.get_int("training_mode", 0) or any(
        each.name or is_read(each) for each in node.outputs[1:]
    ):
        raise Refusal(f"{node_label(node)!r} is in training mode")
    if not node.attributes.get_int("spatial", 1):
        raise Refusal(f"{node_label(node)!r} has statistics for each position, not each channel")


def _fold_into(layer: ir.Node, scale: Array, shift: Array, node: ir.Node, rewriter: Rewriter) -> ir.Value:
    """A layer whose output is that of `layer`, scaled and shifted along axis 1."""
    if layer.op_type == "BatchNormalization":
        _require_inference(layer)
    weight = rewriter.weight(layer.inputs[1])
    if weight.dtype not in _FLOATS:
        raise Refusal(f"weights of type {weight.dtype} would lose too much")
    old_bias = input_at(layer, 2)
    if old_bias is not None:
        beta = layer.attributes.get_float("beta", 1.0)
        shift = shift + beta * scale * rewriter.weight(old_bias).numpy().astype(np.float64)
    bias = _narrowed(shift, weight.dtype)
    inputs = [layer.inputs[0], layer.inputs[1], None, *layer.inputs[3:]]
    if np.any(scale != 1):
        scaled = partial(_scaled, weight, _scale_layout(layer, weight, scale))
        if weight.dtype is ir.DataType.FLOAT16:
            scaled()  # Refuses now if it overflows.
        lazy = ir.LazyTensor(scaled, weight.dtype, ir.Shape(weight.shape.numpy()))
        inputs[1] = rewriter.constant(node, lazy, f"{operand(layer, 1).name}_scaled")
    if old_bias is not None or bias.any():
        inputs[2] = rewriter.constant(node, bias, f"{node_label(layer)}_bias")
    op_type = "Gemm" if layer.op_type == "MatMul" and inputs[2] is not None else layer.op_type
    return rewriter.successor(layer, node, *inputs, op_type=op_type, beta=None)


def _channels(layer: ir.Node, weight: ir.TensorProtocol) -> int:
    shape = weight.shape.numpy()
    if layer.op_type == "ConvTranspose":
        return shape[1] * layer.attributes.get_int("group", 1)
    by_column = layer.op_type in ("Gemm", "MatMul") and not layer.attributes.get_int("transB", 0)
    return shape[-1] if by_column else shape[0]


def _scale_layout(layer: ir.Node, weight: ir.TensorProtocol, scale: Array) -> Array:
    """Each output channel's scale, laid out to broadcast over the weight."""
    rank = len(weight.shape)
    if layer.op_type == "ConvTranspose":  # The weight is [input channels, output channels / groups, ...].
        groups = layer.attributes.get_int("group", 1)
        rows = np.repeat(scale.reshape(groups, -1), weight.shape.numpy()[0] // groups, axis=0)
        return rows.reshape(*rows.shape, *[1] * (rank - 2))
    if layer.op_type in ("Gemm", "MatMul") and not layer.attributes.get_int("transB", 0):
        return scale
    return scale.reshape(-1, *[1] * (rank - 1))


def _scaled(weight: ir.TensorProtocol, scale: Array) -> ir.TensorProtocol:
    wide = np.promote_types(weight.dtype.numpy(), np.float32)
    scaled = weight.numpy() * scale.astype(wide)
    return ir.Tensor(scaled if scaled.dtype == weight.dtype.numpy() else _narrowed(scaled, weight.dtype))


def _narrowed(array: Array, dtype: ir.DataType) -> Array:
    with np.errstate(over="ignore"):
        narrow = np.asarray(array, dtype.numpy())
    if not np.isfinite(narrow).all():
        raise Refusal(f"the folded constants would not be finite in {dtype}")
    return narrow
