"""Writing a graph with seeded weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

_OPSET = 17
_IR_VERSION = 8


def normal(rng: np.random.Generator, shape: Sequence[int], spread: float) -> NDArray[np.float32]:
    return rng.standard_normal(shape, np.float32) * np.float32(spread)


def near_one(rng: np.random.Generator, shape: Sequence[int]) -> NDArray[np.float32]:
    """For scales and variances: positive, and far enough from 1 that mishandling them shows."""
    return rng.uniform(0.7, 1.3, shape).astype(np.float32)


class GraphWriter:
    def __init__(self, name: str, input_name: str, dims: Sequence[int | str], seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.input = ir.val(input_name, ir.DataType.FLOAT, ir.Shape(dims))
        self._graph = ir.Graph([self.input], [], nodes=[], opset_imports={"": _OPSET}, name=name)

    def add(
        self, op: str, name: str, inputs: Sequence[ir.Value | NDArray[Any]], **attributes: Any
    ) -> ir.Value:
        """The output of a new node, whose inputs may be given as arrays."""
        values = [
            each if isinstance(each, ir.Value) else self._weight(f"{name}.{position}", each)
            for position, each in enumerate(inputs)
        ]
        node = ir.node(op, values, attributes, name=name, outputs=[ir.val(f"{name}.output")])
        self._graph.append(node)
        return node.outputs[0]

    def finish(self, output: ir.Value, name: str, dims: Sequence[int | str]) -> ir.Model:
        output.name, output.dtype, output.shape = name, ir.DataType.FLOAT, ir.Shape(dims)
        self._graph.outputs.append(output)
        return ir.Model(self._graph, ir_version=_IR_VERSION, producer_name="harness")

    def _weight(self, name: str, array: NDArray[Any]) -> ir.Value:
        value = ir.val(name, const_value=ir.tensor(array, name=name))
        self._graph.register_initializer(value)
        return value
