"""Stacks of LSTM, GRU or plain RNN layers."""

from typing import Literal

import numpy as np
import onnx_ir as ir
from pydantic import PositiveInt

from harness.zoo.builders.writing import GraphWriter, normal

_GATES = {"lstm": 4, "gru": 3, "rnn": 1}
# A cell's output is smaller than its input; without this, the last layer would barely depend on `x`.
_GAIN_BETWEEN_LAYERS = {"lstm": 3.5, "gru": 1.7, "rnn": 1.0}
# Below 1, so that the state forgets a disturbance rather than amplifying it.
_RECURRENT_GAIN = 0.6


def stack(
    cell: Literal["lstm", "gru", "rnn"] = "lstm",
    input_size: PositiveInt = 128,
    hidden_size: PositiveInt = 128,
    layers: PositiveInt = 1,
    bidirectional: bool = False,
    batch: PositiveInt | str = "batch",
    seed: int = 0,
) -> ir.Model:
    """From `x` of [seq, batch, input_size] to `y` of [seq, batch, directions * hidden_size].

    Weights are scaled by their fan-in, which keeps the gates out of saturation at any size.
    """
    writer = GraphWriter(f"{cell}_stack", "x", ["seq", batch, input_size], seed)
    directions = 2 if bidirectional else 1
    rows = _GATES[cell] * hidden_size
    attributes = {"hidden_size": hidden_size, "direction": "bidirectional" if bidirectional else "forward"}
    if cell == "gru":
        attributes["linear_before_reset"] = 1  # As PyTorch and Keras export it.
    value, width = writer.input, input_size
    for layer in range(layers):
        gain = _GAIN_BETWEEN_LAYERS[cell] if layer else 1.0
        weights = [
            normal(writer.rng, (directions, rows, width), gain * width**-0.5),
            normal(writer.rng, (directions, rows, hidden_size), _RECURRENT_GAIN * hidden_size**-0.5),
            normal(writer.rng, (directions, 2 * rows), 0.05),
        ]
        value = writer.add(cell.upper(), f"layer{layer}", [value, *weights], **attributes)
        width = directions * hidden_size
        if bidirectional:
            value = writer.add("Transpose", f"layer{layer}.by_batch", [value], perm=[0, 2, 1, 3])
            value = writer.add("Reshape", f"layer{layer}.joined", [value, np.array([0, 0, width], np.int64)])
        else:
            value = writer.add("Squeeze", f"layer{layer}.squeezed", [value, np.array([1], np.int64)])
    return writer.finish(value, "y", ["seq", batch, width])
