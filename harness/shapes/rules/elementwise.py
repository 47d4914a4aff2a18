"""Operators that work element by element, or otherwise keep the shape of their input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from harness.shapes.algebra import Dim
from harness.shapes.call import Call
from harness.shapes.rules import arithmetic
from harness.shapes.rules.broadcasting import broadcast, broadcast_onto
from harness.shapes.rules.table import rule
from harness.shapes.tensor import BOOL, FLOAT, INT32, INT64, MOST_COMPUTED, Dims, Tensor, small_size

UINT8 = ir.DataType.UINT8


@rule(
    "Acos Acosh Asin Asinh Atan Atanh BitwiseNot Celu Cos Cosh CumProd Elu Erf Exp Expm1 Gelu "
    "GroupNormalization HardSigmoid HardSwish Hardmax InstanceNormalization LRN LeakyRelu Log Log1p "
    "LogCumSumExp LogSoftmax LpNormalization MeanVarianceNormalization Mish ReverseSequence "
    "Selu Shrink Sigmoid Sin Sinh Softmax Softplus Softsign Swish Tan Tanh "
    "TensorScatter ThresholdedRelu Trilu CumSum "
    # onnxruntime's own, in the standard domain.
    "Affine ImageScaler MemcpyFromHost MemcpyToHost ParametricSoftplus Scale ScaledTanh",
    microsoft="BiasAdd BiasGelu BiasSoftmax FastGelu Gelu GroupNorm Inverse MoE MRotaryEmbedding "
    "QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QMoE QuickGelu RotaryEmbedding Trilu",
    ml="Imputer",
)
def same_shape(call: Call) -> Tensor:
    return call.like(0)


@rule("Identity")
def identity(call: Call) -> Tensor:
    return call.input(0)


@rule("Abs Ceil Floor Neg Not Reciprocal Relu Round Sign Sqrt")
def unary(call: Call) -> Tensor:
    x = call.input(0)
    return Tensor(x.dtype, x.dims, _values(call, x.dtype, x.dims))


@rule("Add BitShift BitwiseAnd BitwiseOr BitwiseXor Div Max Mean Min Mod Mul Sub Sum")
def binary(call: Call) -> Tensor:
    dtype, dims = call.same_type(call.inputs), _broadcast_all(call)
    return Tensor(dtype, dims, _values(call, dtype, dims), _shifted_span(call) if dtype == INT64 else None)


@rule("GeGLU SwiGLU")
def gated(call: Call) -> Tensor:
    return call.like(0, _broadcast_all(call))


@rule("Pow")
def power(call: Call) -> Tensor:
    dtype, dims = call.input(0).dtype, _broadcast_all(call)
    return Tensor(dtype, dims, _values(call, dtype, dims))


@rule("And Equal Greater GreaterOrEqual Less LessOrEqual Or Xor")
def comparison(call: Call) -> Tensor:
    dtype, dims = call.same_type(call.inputs), _broadcast_all(call)
    return Tensor(BOOL, dims, _values(call, dtype, dims))


@rule("Where")
def where(call: Call) -> Tensor:
    dtype, dims = call.same_type(call.inputs[1:]), _broadcast_all(call)
    return Tensor(dtype, dims, _values(call, dtype, dims))


def _broadcast_all(call: Call) -> Dims:
    if call.opset < 7 and call.attribute("broadcast"):
        return call.dims(0)
    return broadcast(call, map(call.dims, range(len(call.inputs))))


def _values(call: Call, dtype: ir.DataType | None, dims: Dims | None) -> tuple[Any, ...] | None:
    tensors = [call.input(index) for index in range(len(call.inputs))]
    known = [tensor.values is not None for tensor in tensors]
    if not any(known) or (size := small_size(dims, MOST_COMPUTED)) is None or "axis" in call.attributes:
        return None
    if not all(known):
        # What is known of a shape must not be lost because one of its dims depends on data.
        if dtype not in (INT64, INT32) or not 1 < size <= 8 or len(dims or ()) != 1:
            return None
        tensors = [tensor._replace(values=call.integers(index)) for index, tensor in enumerate(tensors)]
    columns = [spread(tensor, dims, size) for tensor in tensors]
    values = tuple(
        arithmetic.compute(call, call.node.op_type, dtype, *row) for row in zip(*columns, strict=True)
    )
    return None if None in values else values


def spread(tensor: Tensor, dims: Any, size: int) -> Sequence[Any]:
    """The values of `tensor`, broadcast to `dims`."""
    values = tensor.values or ()
    if len(values) in (1, size):
        return values if len(values) == size else values * size
    return tuple(np.broadcast_to(tensor.array(), dims).flat)


def _shifted_span(call: Call) -> tuple[Dim, Dim] | None:
    if call.node.op_type not in ("Add", "Sub"):
        return None
    a, b = call.input(0), call.input(1)
    if b.span and call.node.op_type == "Add":
        a, b = b, a
    if a.span is None or b.values is None or len(b.values) != 1:
        return None
    shift = b.values[0] if call.node.op_type == "Add" else -b.values[0]
    return a.span[0] + shift, a.span[1] + shift


@rule("Cast CastLike")
def cast(call: Call) -> Tensor:
    x = call.input(0)
    dtype = call.input(1).dtype if call.node.op_type == "CastLike" else element_type(call, "to")
    if dtype == x.dtype:
        return x
    if x.values is None:
        return Tensor(dtype, x.dims, span=x.span if dtype in (INT64, INT32) else None)
    values = tuple(arithmetic.cast(call, value, x.dtype, dtype) for value in x.values)
    return Tensor(dtype, x.dims, None if None in values else values)


def element_type(call: Call, attribute: str, default: ir.DataType | None = None) -> ir.DataType | None:
    code = call.attribute(attribute)
    return default if not code else ir.DataType[code] if isinstance(code, str) else ir.DataType(code)


@rule("Clip")
def clip(call: Call) -> Tensor:
    x = call.input(0)
    values = x.values
    for index, name, op in ((1, "min", "Max"), (2, "max", "Min")):
        limit = call.input(index).values if call.has(index) else None
        if name in call.attributes:
            limit = (call.attributes[name],)
        if values is not None and (limit or call.has(index)):
            values = limit and tuple(arithmetic.compute(call, op, x.dtype, each, limit[0]) for each in values)
    return Tensor(x.dtype, x.dims, None if values is None or None in values else values)


@rule("PRelu")
def prelu(call: Call) -> Tensor:
    return call.like(0) if call.opset < 7 else call.like(0, _broadcast_all(call))


@rule(ml="Normalizer Scaler")
def as_floats(call: Call) -> Tensor:
    return Tensor(FLOAT, call.input(0).dims)


@rule("IsInf IsNaN RegexFullMatch")
def predicate(call: Call) -> Tensor:
    return Tensor(BOOL, call.input(0).dims)


@rule("Bernoulli EyeLike RandomNormalLike RandomUniformLike")
def generated_like(call: Call) -> Tensor:
    x = call.input(0)
    return Tensor(element_type(call, "dtype", x.dtype), x.dims)


@rule("Dropout")
def dropout(call: Call) -> Sequence[Tensor]:
    x = call.input(0)
    return call.like(0), Tensor(BOOL if call.opset >= 10 else x.dtype, x.dims)


@rule("BatchNormalization")
def batch_normalization(call: Call) -> Sequence[Tensor]:
    dims, scale = call.input(0).dims, call.input(1).dims
    if dims is not None and scale is not None and len(dims) > 1 and scale:
        call.same(dims[1], scale[0], "channel counts")
    return call.like(0), *[call.like(3)] * 4


@rule("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def layer_normalization(call: Call) -> Sequence[Tensor]:
    dims = call.dims(0)
    axis = call.axis(call.attribute("axis", -1), len(dims))
    scale = call.input(1)
    if scale.dims is not None and len(scale.dims) == 1 and axis == len(dims) - 1:
        broadcast_onto(call, scale.dims, dims)
    statistic = Tensor(element_type(call, "stash_type", FLOAT), dims[:axis] + (1,) * (len(dims) - axis))
    typed_by_scale = call.node.op_type != "LayerNormalization"
    return call.like(int(typed_by_scale), dims), statistic, statistic


@rule(microsoft="SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_layer_normalization(call: Call) -> Sequence[Tensor]:
    dims = call.input(0).dims
    statistic = Tensor(FLOAT, dims and (*dims[:-1], 1))
    return call.like(0), statistic, statistic, call.like(0)


@rule(microsoft="BiasSplitGelu")
def bias_split_gelu(call: Call) -> Tensor:
    *leading, width = call.dims(0)
    return call.like(0, (*leading, width // 2))


@rule("QuantizeLinear", microsoft="QuantizeLinear")
def quantize(call: Call) -> Tensor:
    dtype = call.input(2).dtype if call.has(2) else element_type(call, "output_dtype", UINT8)
    return Tensor(dtype, call.input(0).dims)


@rule("DequantizeLinear", microsoft="DequantizeLinear")
def dequantize(call: Call) -> Tensor:
    return Tensor(element_type(call, "output_dtype", call.input(1).dtype), call.input(0).dims)


@rule("DynamicQuantizeLinear")
def dynamic_quantize(call: Call) -> Sequence[Tensor]:
    return Tensor(UINT8, call.input(0).dims), Tensor(FLOAT, ()), Tensor(UINT8, ())


@rule(microsoft="QLinearAdd QLinearMul")
def quantized_binary(call: Call) -> Tensor:
    return call.like(0, broadcast(call, (call.dims(0), call.dims(3))))


@rule(microsoft="QLinearWhere")
def quantized_where(call: Call) -> Tensor:
    return call.like(1, broadcast(call, (call.dims(0), call.dims(1), call.dims(4))))
