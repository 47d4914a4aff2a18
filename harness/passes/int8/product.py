"""MatMul and Gemm as onnxruntime's DynamicQuantizeMatMul."""

import numpy as np
import onnx_ir as ir

from harness.graph.editing import MICROSOFT, is_op, sole_reader
from harness.passes.int8.weights import WeightStore
from harness.passes.rewriting.building import Builder
from harness.passes.rewriting.products import Product
from harness.passes.rewriting.weights import Array, fixed_array


def quantise_product(store: WeightStore, node: ir.Node, *, in_loop: bool) -> None:
    product, builder = Product.of(node), Builder(store.editor, node)
    add = sole_reader(node.outputs[0])
    add = add if product.bias is None and is_op(add, "Add") else None
    # Input projections cause nearly all of a recurrent model's error, in a quarter of its time.
    is_projection = any(is_op(reader, "Scan") for reader in (add or node).outputs[0].consumers())
    weights = store.get(product.b, 2, transposed=product.transpose_b, precise=is_projection)
    is_half = weights.dtype != ir.DataType.FLOAT

    def widened(value: ir.Value) -> ir.Value:
        return builder.cast(value, ir.DataType.FLOAT) if is_half else value

    a = widened(product.a)
    if product.transpose_a:
        a = builder.op("Transpose", a, perm=[1, 0])
    scale = weights.scale * np.float32(product.alpha)
    bias = _bias_row(store.editor.model, node, add, len(scale))

    def multiply(scale: Array, bias: Array | None) -> ir.Value:
        zero_point = weights.zero_point if weights.zero_point.any() else None
        return builder.op(
            "DynamicQuantizeMatMul", a, weights.integers, scale, zero_point, bias, domain=MICROSOFT
        )

    with np.errstate(all="ignore"):
        unscaled_bias = None if bias is None else bias / scale
    if in_loop and (unscaled_bias is None or np.isfinite(unscaled_bias).all()):
        # The kernel spends 3 ns on each column's scale at every call: a fifth of a one-row product.
        result = builder.op("Mul", multiply(np.ones((), np.float32), unscaled_bias), scale)
    else:
        result = multiply(scale, bias)
    if bias is None and product.bias is not None:
        result = builder.op("Add", result, builder.scaled(widened(product.bias), product.beta))
    last = node if add is None or bias is None else add
    store.editor.replace_node(last, [builder.cast(result, weights.dtype) if is_half else result])


def _bias_row(model: ir.Model, node: ir.Node, add: ir.Node | None, columns: int) -> Array | None:
    """The node's own bias or that of the Add after it, if the kernel can add it by itself."""
    product = Product.of(node)
    bias, beta = (add.inputs[add.inputs[0] is node.outputs[0]], 1.0) if add else (product.bias, product.beta)
    row = fixed_array(bias, model)
    return None if row is None or row.shape != (columns,) else row.astype(np.float32) * np.float32(beta)
