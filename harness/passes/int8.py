"""Dynamic quantisation: 8-bit weights with a scale for each column, activations quantised as they come."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx_ir as ir

from harness.errors import InputError, suggest
from harness.graph.constants import is_overridable
from harness.graph.editing import MICROSOFT, Editor, all_nodes, input_at, is_op, node_label, sole_reader
from harness.passes.context import PassContext
from harness.passes.rewriting.building import Builder
from harness.passes.rewriting.driver import CannotRewriteError, read_options, rewrite_each
from harness.passes.rewriting.functions import has_open_weights, inline_where
from harness.passes.rewriting.products import Product, largest_magnitudes, largest_pair_sums, unsigned
from harness.passes.rewriting.weights import Array, fixed_array

KIND = "lossy"
BUDGET = 0.05

_WEIGHT_TYPES = ("int8", "uint8")
_LEVELS = 127
_LSTM_INPUTS = 8
_LSTM_ATTRIBUTES = (
    *("activation_alpha", "activation_beta", "activations"),
    *("clip", "direction", "hidden_size", "input_forget"),
)


def int8(model: ir.Model, context: PassContext) -> ir.Model:
    options = read_options(context, "int8", weights="int8", exclude=())
    if (weight_type := options["weights"]) not in _WEIGHT_TYPES:
        raise InputError(f"int8 has no weights {weight_type!r}; {suggest(str(weight_type), _WEIGHT_TYPES)}")
    inline_where(model, context, lambda node: _is_candidate(node) and _needs_caller(node, model))
    excluded = _excluded_nodes(model, options["exclude"])
    quantiser = _Quantiser(Editor(model), signed=weight_type == "int8")

    def rewrite(node: ir.Node) -> str:
        if node_label(node) in excluded:
            raise CannotRewriteError("it is excluded")
        if node.op_type in ("GRU", "RNN"):
            raise CannotRewriteError(f"onnxruntime has no quantised {node.op_type}; run to_scan first")
        (quantiser.lstm if node.op_type == "LSTM" else quantiser.product)(node)
        return f"int8_{node.op_type.lower()}"

    rewrite_each(model, context, "int8", _is_candidate, rewrite)
    return model


def quantise(weights: Array, signed: bool) -> tuple[Array, Array, Array]:
    """The integers of `weights` [..., K, N], and their scales and zero points [..., N].

    Signed integers are scaled so that no pair of them can saturate (see `products`).
    """
    reach = largest_magnitudes(weights)
    if not np.isfinite(reach).all():
        raise CannotRewriteError("its weights are not all finite")
    if signed:
        # Rounding adds at most 1 to a pair's sum, which makes 128.
        reach = np.maximum(reach, largest_pair_sums(weights))
    scale = np.maximum(reach / _LEVELS, np.finfo(np.float32).tiny)
    steps = weights / scale[..., None, :]
    integers = np.rint(steps, out=steps).astype(np.int8, order="C")
    zero_point = np.zeros(scale.shape, np.int8)
    return (integers, scale, zero_point) if signed else (unsigned(integers), scale, unsigned(zero_point))


class _Quantiser:
    def __init__(self, editor: Editor, signed: bool) -> None:
        self._editor = editor
        self._signed = signed
        self._done: dict[tuple[ir.Value, bool, float], tuple[list[ir.Value], ir.DataType]] = {}

    def product(self, node: ir.Node) -> None:
        product, builder = Product.of(node), Builder(self._editor, node)
        weights, dtype = self._weights(product.b, 2, product.transpose_b, product.alpha)
        is_half = dtype != ir.DataType.FLOAT
        widened: Callable[[ir.Value], ir.Value] = (
            partial(builder.cast, dtype=ir.DataType.FLOAT) if is_half else lambda value: value
        )
        a = widened(product.a)
        if product.transpose_a:
            a = builder.op("Transpose", a, perm=[1, 0])
        last, bias = self._bias_row(node, product, weights[1])
        result = builder.op("DynamicQuantizeMatMul", a, *weights, bias, domain=MICROSOFT)
        if bias is None and product.bias is not None:
            result = builder.op("Add", result, builder.scaled(widened(product.bias), product.beta))
        self._editor.replace_node(last, [builder.cast(result, dtype) if is_half else result])

    def lstm(self, node: ir.Node) -> None:
        if node.attributes.get_int("layout", 0):
            raise CannotRewriteError("onnxruntime has no quantised LSTM with layout 1; run to_scan first")
        x, w, r, *others = (input_at(node, index) for index in range(_LSTM_INPUTS))
        assert w is not None and r is not None
        arrays = [self._read(value, 3) for value in (w, r)]
        if arrays[0].dtype != np.float32:
            raise CannotRewriteError("onnxruntime's quantised LSTM takes only float32; run to_scan first")
        for array in arrays:
            if not np.isfinite(array).all():
                raise CannotRewriteError("its weights are not all finite")
        (w, *w_grid), (r, *r_grid) = (self._weights(value, 3, True, 1.0)[0] for value in (w, r))
        attributes = {name: node.attributes[name] for name in _LSTM_ATTRIBUTES if name in node.attributes}
        outputs = Builder(self._editor, node).ops(
            "DynamicQuantizeLSTM",
            [x, w, r, *others, *w_grid, *r_grid],
            len(node.outputs),
            {"hidden_size": arrays[1].shape[-1], **attributes},
            MICROSOFT,
        )
        kept = [new if old.name else None for old, new in zip(node.outputs, outputs, strict=True)]
        self._editor.replace_node(node, kept)

    def _weights(
        self, value: ir.Value, rank: int, transposed: bool, factor: float
    ) -> tuple[list[ir.Value], ir.DataType]:
        """Integers, scales and zero points, stored once however many nodes share the weight."""
        key = (value, transposed, factor)
        if key not in self._done:
            array = self._read(value, rank)
            floats = array.astype(np.float32, copy=False)
            integers, scale, zero_point = quantise(floats.mT if transposed else floats, self._signed)
            assert value.graph is not None
            before = value.producer() or value.graph[0]
            parts = {"quantised": integers, "scale": scale * np.float32(factor), "zero_point": zero_point}
            stored = [
                self._editor.constant(before, data, f"{value.name}_{part}") for part, data in parts.items()
            ]
            self._done[key] = stored, ir.DataType.from_numpy(array.dtype)
        return self._done[key]

    def _read(self, value: ir.Value, rank: int) -> Array:
        if is_overridable(value, self._editor.model):
            raise CannotRewriteError("callers may override its weights; run remove_initializers_from_inputs")
        if is_op(value.producer(), "DequantizeLinear"):
            raise CannotRewriteError("it is quantised already; run qlinear")
        if (array := fixed_array(value, self._editor.model)) is None:
            raise CannotRewriteError("its second input is not a constant")
        if array.dtype.name not in ("float32", "float16", "bfloat16"):
            raise CannotRewriteError(f"its weights are {array.dtype.name}")
        if array.ndim != rank or not array.size:
            raise CannotRewriteError(f"its weights have the shape {list(array.shape)}")
        return array

    def _bias_row(self, node: ir.Node, product: Product, scale: ir.Value) -> tuple[ir.Node, Array | None]:
        """A bias that the kernel can add by itself, and the last node that is then replaced."""
        assert scale.shape is not None
        columns, model = scale.shape[0], self._editor.model
        last, bias, beta = node, product.bias, product.beta
        add = sole_reader(node.outputs[0])
        if bias is None and add is not None and is_op(add, "Add"):
            last, bias, beta = add, add.inputs[add.inputs[0] is node.outputs[0]], 1.0
        row = fixed_array(bias, model)
        if row is None or row.shape != (columns,):
            return node, None
        return last, row.astype(np.float32) * np.float32(beta)


def _is_candidate(node: ir.Node) -> bool:
    return is_op(node, "MatMul", "Gemm", "LSTM", "GRU", "RNN")


def _needs_caller(node: ir.Node, model: ir.Model) -> bool:
    weights = {"LSTM": slice(1, 3), "MatMul": slice(1, 2), "Gemm": slice(1, 2)}.get(node.op_type)
    return weights is not None and has_open_weights(node, model, weights)


def _excluded_nodes(model: ir.Model, names: object) -> set[str]:
    if not isinstance(names, list | tuple):
        raise InputError(f"int8's option 'exclude' must be a list of node names, not {names!r}")
    known = {node_label(node) for node in all_nodes(model) if _is_candidate(node)}
    for name in names:
        if name not in known:
            raise InputError(f"int8 cannot exclude {name!r}: no such product; {suggest(str(name), known)}")
    return set(names)
