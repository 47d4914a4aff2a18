"""The integers behind an operand of a product."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from harness.graph.editing import is_op
from harness.passes.context import Refusal
from harness.passes.qlinear.grids import EIGHT_BITS, read_grid
from harness.passes.qlinear.pairs import can_become_unsigned, make_unsigned
from harness.passes.rewriting.building import Builder
from harness.passes.rewriting.products import UNSIGNED_OFFSET
from harness.passes.rewriting.weights import Array, fixed_array, run_node

ROWS, COLUMNS = -2, -1


@dataclass(frozen=True)
class Quantised:
    source: ir.Value  # What the DequantizeLinear reads.
    transposes: list[list[int] | None]  # From there to the product; None reverses the axes.
    weights: Array | None  # The integers, transposed, if they are constant.
    scale: Array  # A scalar, or one for each row of A or column of B.
    zero_point: Array

    @property
    def reach(self) -> int:
        """How far an integer can lie from its zero point."""
        limits = np.iinfo(self.zero_point.dtype)
        low, high = (
            (limits.min, limits.max) if self.weights is None else (self.weights.min(), self.weights.max())
        )
        return max(int(high) - int(self.zero_point.min()), int(self.zero_point.max()) - int(low))


def dequantiser_of(value: ir.Value) -> ir.Node | None:
    node = _behind_transposes(value)[0]
    return node if is_op(node, "DequantizeLinear") else None


def read_operand(
    value: ir.Value, model: ir.Model, side: int, *, transposed: bool, is_gemm: bool
) -> Quantised:
    """`side` is the axis that the product keeps: ROWS for its first operand, COLUMNS for its second."""
    node, transposes = _behind_transposes(value)
    if node is None or not is_op(node, "DequantizeLinear"):
        raise Refusal(f"{value.name!r} is not quantised")
    grid, source = read_grid(node, model), node.inputs[0]
    assert source is not None
    if grid.zero_point.dtype not in EIGHT_BITS:
        raise Refusal(f"{value.name!r} is quantised to {grid.zero_point.dtype.name}, not 8 bits")
    if transposed:
        transposes.append([1, 0])
    weights = constant_integers(source, model)
    if weights is not None:
        if not weights.size:
            raise Refusal(f"{value.name!r} is empty")
        for permutation in transposes:
            weights = weights.transpose(permutation)
    if grid.axis is not None:
        rank = 2 if is_gemm else _declared_rank(value) if weights is None else weights.ndim
        _require_kept_axis(value, grid.axis, transposes, rank, side)
    return Quantised(source, transposes, weights, grid.scale, grid.zero_point)


def constant_integers(value: ir.Value | None, model: ir.Model) -> Array | None:
    """Integers that are stored as such, or as floats before a QuantizeLinear."""
    node = None if value is None else value.producer()
    if node is None or not is_op(node, "QuantizeLinear"):
        return fixed_array(value, model)
    if (floats := fixed_array(node.inputs[0], model)) is None:
        return None
    grid = read_grid(node, model)
    return run_node(node, [floats, grid.scale, grid.zero_point], model)[0]


def unsigned_activation(builder: Builder, operand: Quantised) -> ir.Value:
    """The operand's integers as uint8, transposed as the product wants them."""
    value = operand.source
    # The other operand may be the same tensor, which is then unsigned already.
    if operand.zero_point.dtype == np.int8 and value.dtype != ir.DataType.UINT8:
        if can_become_unsigned(value, builder.editor.model):
            make_unsigned(builder.editor, value)
        else:
            moved = builder.op("Add", builder.cast(value, ir.DataType.INT32), np.int32(UNSIGNED_OFFSET))
            value = builder.cast(moved, ir.DataType.UINT8)
    for permutation in operand.transposes:
        value = builder.op("Transpose", value, perm=permutation)
    return value


def _behind_transposes(value: ir.Value) -> tuple[ir.Node | None, list[list[int] | None]]:
    node = value.producer()
    transposes: list[list[int] | None] = []
    while node is not None and is_op(node, "Transpose", "Identity") and node.inputs[0] is not None:
        if (permutation := node.attributes.get("perm")) is not None and permutation.is_ref():
            break
        if node.op_type == "Transpose":
            transposes.insert(0, None if permutation is None else list(permutation.as_ints()))
        node = node.inputs[0].producer()
    return node, transposes


def _declared_rank(value: ir.Value | None) -> int | None:
    while value is not None and value.shape is None:
        node = value.producer()
        keeps_rank = is_op(node, "Transpose", "Identity", "QuantizeLinear", "DequantizeLinear")
        value = node.inputs[0] if node is not None and keeps_rank else None
    return None if value is None or value.shape is None else len(value.shape)


def _require_kept_axis(
    value: ir.Value, axis: int, transposes: list[list[int] | None], rank: int | None, side: int
) -> None:
    if rank is None:
        raise Refusal(f"{value.name!r} has per-channel scales and an unknown rank")
    axis %= rank
    for permutation in transposes:
        axis = rank - 1 - axis if permutation is None else permutation.index(axis)
    if rank == 1 or axis - rank == ROWS + COLUMNS - side:
        raise Refusal(f"the scales of {value.name!r} run along K, the axis that is summed over")
    if rank != 2:
        raise Refusal(f"{value.name!r} has per-channel scales and is not a matrix")
