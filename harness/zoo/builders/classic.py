"""The model-zoo graphs that the onnx package carries without their weights."""

import math
from pathlib import Path
from statistics import fmean
from typing import Literal

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray

from harness.zoo.builders.writing import near_one, normal

Network = Literal[
    "alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
]

_FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
_LINEAR = ("Conv", "Gemm")
# About what an operator does to the mean square of its input.
_POWER_GAINS = {"Relu": 0.5, "MaxPool": 1.8}


def with_seeded_weights(network: Network, seed: int = 0) -> ir.Model:
    """The graph as it is, IR version 3 included, with its placeholder weights replaced.

    Each layer is scaled for the signal that reaches it, so that the final softmax is neither flat nor
    saturated; either would hide a pass's errors.
    """
    model = ir.load(next(_FOLDER.glob(f"light_*{network}.onnx")))
    graph = model.graph
    rng = np.random.default_rng(seed)
    for node in [node for node in graph if node.op_type == "ConstantOfShape"]:
        _make_initializer(node, graph)
    power: dict[ir.Value | None, float] = {value: 1.0 for value in graph.inputs if not value.is_initializer()}
    for node in graph:
        if not (signals := [power[value] for value in node.inputs if value in power]):
            continue
        for position, value in enumerate(node.inputs):
            if value is not None and value not in power:
                _fill(value, node, position, fmean(signals), rng)
        power.update(dict.fromkeys(node.outputs, _output_power(node, signals)))
    return model


def _output_power(node: ir.Node, signals: list[float]) -> float:
    if node.op_type in _LINEAR:
        return 1.0
    if node.op_type == "Sum":
        return sum(signals)
    if any(earlier.op_type == "Sum" for earlier in node.predecessors()):
        return signals[0]  # A residual sum is mostly positive already, so its Relu takes little away.
    return fmean(signals) * _POWER_GAINS.get(node.op_type, 1.0)


def _make_initializer(node: ir.Node, graph: ir.Graph) -> None:
    sizes, placeholder = node.inputs[0], node.outputs[0]
    assert sizes is not None and sizes.const_value is not None
    zeros = np.broadcast_to(np.float32(0), sizes.const_value.numpy())
    weight = ir.val(placeholder.name or "", const_value=ir.tensor(zeros, name=placeholder.name))
    placeholder.replace_all_uses_with(weight)
    graph.remove(node, safe=True)
    graph.inputs.remove(sizes)
    del graph.initializers[sizes.name or ""]
    graph.inputs.append(weight)
    graph.register_initializer(weight)


def _fill(value: ir.Value, reader: ir.Node, position: int, power: float, rng: np.random.Generator) -> None:
    while (producer := value.producer()) and producer.inputs[0]:
        value = producer.inputs[0]  # A Reshape or an Unsqueeze.
    old = value.const_value
    if old is not None and old.dtype == ir.DataType.FLOAT:
        array = _weight(tuple(old.shape.numpy()), reader.op_type, position, power, rng)
        value.const_value = ir.tensor(array, name=value.name)


def _weight(
    shape: tuple[int, ...], op: str, position: int, power: float, rng: np.random.Generator
) -> NDArray[np.float32]:
    if op in _LINEAR and position == 1:
        fan_in = math.prod(shape[1:]) if op == "Conv" else shape[-1]
        return normal(rng, shape, (fan_in * power) ** -0.5)
    if op == "Mul" or (op == "BatchNormalization" and position in (1, 4)):
        return near_one(rng, shape)
    return normal(rng, shape, 0.1)
