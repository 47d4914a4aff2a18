"""The activations of recurrent operators, read as onnxruntime reads them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from harness.passes.context import Refusal
from harness.passes.rewriting.building import Builder

_DEFAULTS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}

# The parameters that each one takes, with the values it gets when the node gives too few.
_PARAMETERS: dict[str, dict[str, float]] = {
    "Affine": {"alpha": 0.0, "beta": 0.0},
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "Relu": {},
    "ScaledTanh": {"alpha": 0.0, "beta": 0.0},
    "Sigmoid": {},
    "Softplus": {},
    "Softsign": {},
    "Tanh": {},
    "ThresholdedRelu": {"alpha": 0.0},
}
_SPELLINGS = {name.lower(): name for name in _PARAMETERS}

# Those that are not an operator in every opset.
_SPELLED_OUT: dict[str, Callable[..., ir.Value]] = {
    "Affine": lambda b, x, alpha, beta: b.op("Add", b.scaled(x, alpha), np.float32(beta)),
    "ScaledTanh": lambda b, x, alpha, beta: b.scaled(b.op("Tanh", b.scaled(x, beta)), alpha),
    "ThresholdedRelu": lambda b, x, alpha: b.op(
        "Where", b.op("Greater", x, np.float32(alpha)), x, np.float32(0)
    ),
}


@dataclass(frozen=True)
class Activation:
    name: str
    parameters: dict[str, float]

    def __call__(self, builder: Builder, value: ir.Value) -> ir.Value:
        if self.name in _SPELLED_OUT:
            return _SPELLED_OUT[self.name](builder, value, **self.parameters)
        return builder.ops(self.name, [value], 1, dict(self.parameters))[0]


def read_activations(node: ir.Node, directions: int) -> list[list[Activation]]:
    """The activations of each direction."""
    defaults = _DEFAULTS[node.op_type]
    names = list(node.attributes.get_strings("activations") or defaults * directions)
    if node.op_type == "RNN":  # Its default list has two entries, whatever the direction.
        names = names[:directions]
    if len(names) != len(defaults) * directions:
        raise Refusal(f"it lists {len(names)} activations, not {len(defaults) * directions}")
    given = {key: list(node.attributes.get_floats(f"activation_{key}") or ()) for key in ("alpha", "beta")}
    activations = []
    for spelling in names:
        if (name := _SPELLINGS.get(spelling.lower())) is None:
            raise Refusal(f"there is no activation {spelling!r}")
        # Each value goes to the next activation that takes one.
        parameters = {
            key: given[key].pop(0) if given[key] else usual for key, usual in _PARAMETERS[name].items()
        }
        activations.append(Activation(name, parameters))
    return [activations[start : start + len(defaults)] for start in range(0, len(names), len(defaults))]
