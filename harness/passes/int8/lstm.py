"""LSTM as onnxruntime's DynamicQuantizeLSTM."""

import numpy as np
import onnx_ir as ir

from harness.graph.editing import MICROSOFT, input_at
from harness.passes.context import Refusal
from harness.passes.int8.weights import WeightStore
from harness.passes.rewriting.building import Builder

_INPUT_COUNT = 8
_ATTRIBUTES = (
    *("activation_alpha", "activation_beta", "activations"),
    *("clip", "direction", "hidden_size", "input_forget"),
)


def quantise_lstm(store: WeightStore, node: ir.Node) -> None:
    if node.attributes.get_int("layout", 0):
        raise Refusal("onnxruntime has no quantised LSTM with layout 1; run to_scan first")
    x, projection, recurrence, *others = (input_at(node, index) for index in range(_INPUT_COUNT))
    assert projection is not None and recurrence is not None
    # Read first, so that a refusal of either leaves the other alone.
    floats = store.read(recurrence, 3)
    if floats.dtype != np.float32:
        raise Refusal("onnxruntime's quantised LSTM takes only float32; run to_scan first")
    w, r = (store.get(value, 3, transposed=True) for value in (projection, recurrence))
    attributes = {name: node.attributes[name] for name in _ATTRIBUTES if name in node.attributes}
    outputs = Builder(store.editor, node).ops(
        "DynamicQuantizeLSTM",
        [x, w.integers, r.integers, *others, w.scale, w.zero_point, r.scale, r.zero_point],
        len(node.outputs),
        {"hidden_size": floats.shape[-1], **attributes},
        MICROSOFT,
    )
    kept = [new if old.name else None for old, new in zip(node.outputs, outputs, strict=True)]
    store.editor.replace_node(node, kept)
