"""Choosing and writing the integer form of one product."""

import hashlib
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from harness.graph.editing import MICROSOFT, Editor, is_op, sole_reader
from harness.passes.context import Refusal
from harness.passes.qlinear.grids import EIGHT_BITS, Grid, grid_or_none
from harness.passes.qlinear.operands import (
    COLUMNS,
    ROWS,
    Quantised,
    constant_integers,
    read_operand,
    unsigned_activation,
)
from harness.passes.qlinear.pairs import can_become_unsigned, make_unsigned
from harness.passes.rewriting.building import Builder
from harness.passes.rewriting.products import LARGEST_PAIR_SUM, Product, largest_pair_sums, unsigned
from harness.passes.rewriting.weights import Array, fixed_array

_INT32_LIMIT = 2**31
# The integer weights written so far, by graph and content: products that shared a weight still do.
_Stored = dict[tuple[object, ...], ir.Value]


@dataclass(frozen=True)
class _Output:
    """The QuantizeLinear that is all that reads a product."""

    node: ir.Node
    grid: Grid


def lower(editor: Editor, stored: _Stored, node: ir.Node) -> str:
    """Replace a Gemm or MatMul, and return the rule that did it."""
    model, product, is_gemm = editor.model, Product.of(node), node.op_type == "Gemm"
    a = read_operand(product.a, model, ROWS, transposed=product.transpose_a, is_gemm=is_gemm)
    b = read_operand(product.b, model, COLUMNS, transposed=product.transpose_b, is_gemm=is_gemm)
    if np.unique(a.zero_point).size > 1:
        raise Refusal("onnxruntime takes only one zero point for all rows of the first operand")
    if a.scale.ndim and not is_gemm and len(product.b.shape or ()) < 2:
        raise Refusal("it has a scale for each row, and its second operand may be a vector")
    headroom = _INT32_LIMIT - _depth(a, b) * a.reach * b.reach
    if headroom <= 0:
        raise Refusal("its sums could overflow 32 bits")
    b_scale = b.scale * np.float32(product.alpha)
    # The kernels that quantise their result take one positive scale for each column.
    output = _quantised_output(node, model) if product.alpha > 0 and not a.scale.ndim else None
    bias = None if output is None else _integer_bias(product, model, a.scale * b_scale, headroom)

    builder = Builder(editor, node)
    a_integers = unsigned_activation(builder, a) if a.weights is None else unsigned(a.weights)
    a_zero_point = unsigned(a.zero_point).flat[0]
    b_integers, b_zero_point = _second_operand(builder, stored, b)
    if output is None or (product.bias is not None and bias is None):
        sums = builder.op("MatMulInteger", a_integers, b_integers, a_zero_point, b_zero_point)
        scale = (a.scale[:, None] if a.scale.ndim else a.scale) * b_scale
        result = builder.op("Mul", builder.cast(sums, ir.DataType.FLOAT), scale)
        if product.bias is not None:
            result = builder.op("Add", result, builder.scaled(product.bias, product.beta))
        editor.replace_node(node, [result])
        return "matmul_integer"
    if output.grid.zero_point.dtype == np.int8:
        make_unsigned(editor, output.node.outputs[0])
    operands = (a_integers, a.scale, a_zero_point, b_integers, b_scale, b_zero_point)
    grid = (output.grid.scale, unsigned(output.grid.zero_point))
    if bias is None:
        result = builder.op("QLinearMatMul", *operands, *grid)
    else:
        result = builder.op("QGemm", *operands, bias, *grid, domain=MICROSOFT)
    result.dtype = ir.DataType.UINT8
    editor.replace_node(output.node, [result])
    return "qlinear_matmul" if bias is None else "qgemm"


def _depth(a: Quantised, b: Quantised) -> int:
    """K, where a constant operand tells it."""
    if b.weights is not None:
        return int(b.weights.shape[ROWS if b.weights.ndim > 1 else 0])
    return 0 if a.weights is None else int(a.weights.shape[COLUMNS])


def _second_operand(builder: Builder, stored: _Stored, b: Quantised) -> tuple[ir.Value, Array]:
    """Signed weights stay signed, which is faster, only where they cannot saturate (see `products`)."""
    if b.weights is None:
        return unsigned_activation(builder, b), unsigned(b.zero_point)
    weights, zero_point = np.ascontiguousarray(b.weights), b.zero_point
    if weights.ndim == 1 or largest_pair_sums(weights).max() > LARGEST_PAIR_SUM:
        weights, zero_point = unsigned(weights), unsigned(zero_point)
    key = (builder.anchor.graph, weights.dtype, weights.shape, hashlib.sha256(weights.data).digest())
    if key not in stored:
        stored[key] = builder.value(weights, "weights")
    return stored[key], zero_point


def _quantised_output(node: ir.Node, model: ir.Model) -> _Output | None:
    reader = sole_reader(node.outputs[0])
    is_rectified = reader is not None and is_op(reader, "Relu")
    if reader is not None and is_rectified:
        reader = sole_reader(reader.outputs[0])
    if reader is None or not is_op(reader, "QuantizeLinear"):
        return None
    grid = grid_or_none(reader, model)
    if grid is None or grid.axis is not None or grid.zero_point.dtype not in EIGHT_BITS:
        return None
    # Saturation does a Relu's work when zero is the lowest integer.
    if is_rectified and unsigned(grid.zero_point) != 0:
        return None
    if grid.zero_point.dtype == np.int8 and not can_become_unsigned(reader.outputs[0], model):
        return None
    return _Output(reader, grid)


def _integer_bias(product: Product, model: ir.Model, step: Array, headroom: int) -> Array | None:
    """The bias in steps of the integer sums, if it is a whole number of them: rounding it would lose it."""
    bias = _constant_bias(product.bias, model)
    if bias is None:
        return None
    steps = bias.astype(np.float64) * product.beta / step
    whole: Array = np.rint(steps)
    if not np.allclose(steps, whole, rtol=1e-6, atol=1e-4) or np.abs(whole).max() >= headroom:
        return None
    return whole.astype(np.int32)


def _constant_bias(value: ir.Value | None, model: ir.Model) -> Array | None:
    node = None if value is None else value.producer()
    if node is None or not is_op(node, "DequantizeLinear"):
        return fixed_array(value, model)
    grid, integers = grid_or_none(node, model), constant_integers(node.inputs[0], model)
    if grid is None or integers is None or (grid.axis is not None and integers.ndim != 1):
        return None
    bias: Array = (integers.astype(np.float64) - grid.zero_point) * grid.scale
    return bias
