"""The scale and zero point of a QuantizeLinear or DequantizeLinear."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from harness.graph.editing import input_at, is_op
from harness.passes.context import Refusal
from harness.passes.rewriting.weights import Array, fixed_array

EIGHT_BITS = (np.int8, np.uint8)


@dataclass(frozen=True, eq=False)
class Grid:
    """Scalars if `axis` is None, and else one scale and zero point for each index along it."""

    scale: Array
    zero_point: Array
    axis: int | None

    def same_as(self, other: "Grid") -> bool:
        return (
            self.axis == other.axis
            and self.zero_point.dtype == other.zero_point.dtype
            and np.array_equal(self.scale, other.scale)
            and np.array_equal(self.zero_point, other.zero_point)
        )


def read_grid(node: ir.Node, model: ir.Model) -> Grid:
    attributes = node.attributes
    if any(attribute.is_ref() for attribute in attributes.values()):
        raise Refusal("its quantisation depends on a function's attributes")
    if attributes.get_int("block_size", 0):
        raise Refusal("it is quantised in blocks")
    scale, given = fixed_array(node.inputs[1], model), input_at(node, 2)
    if scale is None or (given is not None and (zero_point := fixed_array(given, model)) is None):
        raise Refusal("a scale or zero point is not a constant")
    computes_in = attributes.get_int("precision" if node.op_type == "QuantizeLinear" else "output_dtype", 0)
    if scale.dtype != np.float32 or computes_in not in (0, ir.DataType.FLOAT):
        raise Refusal("it is not computed in float32, so integers would round differently")
    if not (np.isfinite(scale) & (scale > 0)).all():
        raise Refusal("a scale is not a positive number")
    if given is None:
        zero_point = np.zeros(scale.shape, _integer_type(node, model).numpy())
    assert zero_point is not None
    if scale.size == 1:
        return Grid(scale.reshape(()), zero_point.reshape(()), None)
    return Grid(scale, zero_point, attributes.get_int("axis", 1))


def grid_or_none(node: ir.Node, model: ir.Model) -> Grid | None:
    try:
        return read_grid(node, model)
    except Refusal:
        return None


def _integer_type(node: ir.Node, model: ir.Model) -> ir.DataType:
    """The type on the quantised side of a node that has no zero point."""
    if node.op_type == "QuantizeLinear":
        return ir.DataType(node.attributes.get_int("output_dtype", 0) or ir.DataType.UINT8)
    integers = node.inputs[0]
    assert integers is not None
    if integers.dtype is not None:
        return integers.dtype
    source = integers.producer()
    if source is not None and is_op(source, "QuantizeLinear"):
        return ir.DataType.from_numpy(read_grid(source, model).zero_point.dtype)
    if (array := fixed_array(integers, model)) is not None:
        return ir.DataType.from_numpy(array.dtype)
    raise Refusal(f"the type of {integers.name!r} is unknown")
