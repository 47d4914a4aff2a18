"""Exact changes to Quantize and Dequantize pairs."""

import onnx_ir as ir

from harness.graph.editing import Editor, all_nodes, is_op
from harness.passes.qlinear.grids import EIGHT_BITS, grid_or_none, read_grid
from harness.passes.rewriting.building import Builder
from harness.passes.rewriting.products import unsigned


def remove_round_trips(editor: Editor) -> int:
    """Remove each Quantize that only undoes the Dequantize before it. Returns how many."""
    count = 0
    for node in list(all_nodes(editor.model)):
        if not is_op(node, "QuantizeLinear") or node.inputs[0] is None:
            continue
        source = node.inputs[0].producer()
        if source is None or not is_op(source, "DequantizeLinear"):
            continue
        there, back = grid_or_none(source, editor.model), grid_or_none(node, editor.model)
        if there and back and there.same_as(back) and there.zero_point.dtype in EIGHT_BITS:
            editor.replace_node(node, [source.inputs[0]])
            count += 1
    return count


def can_become_unsigned(integers: ir.Value, model: ir.Model) -> bool:
    """Whether `integers` lives only inside Quantize and Dequantize pairs, so that its type may change."""
    source = integers.producer()
    return (
        source is not None
        and is_op(source, "QuantizeLinear")
        and not integers.is_graph_output()
        and all(index == 0 and is_op(reader, "DequantizeLinear") for reader, index in integers.uses())
        and all(grid_or_none(node, model) for node in (source, *integers.consumers()))
    )


def make_unsigned(editor: Editor, integers: ir.Value) -> None:
    """Move an int8 pair to uint8: onnxruntime's x86 kernels for signed activations are scalar code."""
    source = integers.producer()
    assert source is not None
    grids = {node: read_grid(node, editor.model) for node in (source, *integers.consumers())}
    for node, grid in grids.items():
        node.resize_inputs(3)
        node.replace_input_with(1, Builder(editor, node).value(grid.scale, "scale"))
        node.replace_input_with(2, Builder(editor, node).value(unsigned(grid.zero_point), "zero_point"))
    source.attributes.pop("output_dtype", None)
    # A new name, as it no longer holds what the original's tensor of that name does.
    integers.name, integers.dtype = editor.name(f"{integers.name}_unsigned"), ir.DataType.UINT8
