"""What one input of one node is for."""

import functools
from dataclasses import dataclass
from typing import Literal

import onnx
import onnx_ir as ir

from harness.graph.editing import MICROSOFT

Kind = Literal["weight", "bias", "table", "scale", "zero_point"]


@dataclass(frozen=True)
class Role:
    kind: Kind
    rule: str
    node: ir.Node
    summed: tuple[int, ...] = ()  # The axes that the node sums over. 2:4 sparsity runs along the first.


# The positions of the two factors and of the bias.
_CONVOLUTIONS = {
    **dict.fromkeys(("Conv", "ConvTranspose", "FusedConv"), (0, 1, 2)),
    "ConvInteger": (0, 1, None),
    "QLinearConv": (0, 3, 8),
}
_PRODUCTS = {
    **dict.fromkeys(("Gemm", "FusedGemm"), (0, 1, 2)),
    **dict.fromkeys(("MatMul", "FusedMatMul", "MatMulInteger"), (0, 1, None)),
    "DynamicQuantizeMatMul": (0, 1, 4),
    "MatMulIntegerToFloat": (0, 1, 6),
    "QGemm": (0, 3, 6),
    "QLinearMatMul": (0, 3, None),
}
_RECURRENT = {"LSTM": -1, "GRU": -1, "RNN": -1, "DynamicQuantizeLSTM": -2}  # The axis that is summed over.
_RECURRENT_INPUTS: dict[int, Kind] = {1: "weight", 2: "weight", 3: "bias", 7: "bias"}


def is_quantiser(node: ir.Node) -> bool:
    """Vendors have their own, such as TRT_FP8QuantizeLinear."""
    return node.op_type.lower().endswith("quantizelinear") and node.op_type != "DynamicQuantizeLinear"


def role_of(node: ir.Node, index: int, rank: int) -> Role | None:
    """`rank` is that of the input."""
    if kind := _grid_kind(node, index):
        return Role(kind, kind, node)
    op_type = node.op_type if node.domain in ("", MICROSOFT) else ""
    if op_type in _CONVOLUTIONS or op_type in _PRODUCTS:
        return _factor_role(node, index, rank)
    if op_type in _RECURRENT:
        kind = _RECURRENT_INPUTS.get(index)
        return kind and Role(kind, "recurrent", node, (_RECURRENT[op_type],) if kind == "weight" else ())
    if op_type == "Einsum":
        return Role("weight", "einsum", node, _contracted_axes(node, index, rank))
    if op_type in ("Gather", "Slice"):
        return Role("table", "table", node) if index == 0 else None
    if not is_quantiser(node) and (node.domain or not onnx.defs.has(node.op_type)):
        return Role("table", "custom", node)
    return None


def _factor_role(node: ir.Node, index: int, rank: int) -> Role | None:
    is_convolution = node.op_type in _CONVOLUTIONS
    first, second, bias = (_CONVOLUTIONS if is_convolution else _PRODUCTS)[node.op_type]
    rule = "conv" if is_convolution else "gemm" if "Gemm" in node.op_type else "matmul"
    if index == bias:
        return Role("bias", rule, node)
    if index not in (first, second):
        return None
    if is_convolution:
        return Role("weight", rule, node, (0 if node.op_type == "ConvTranspose" else 1, *range(2, rank)))
    attribute = node.attributes.get("transA" if index == first else "transB")
    is_transposed = bool(attribute and attribute.value)
    return Role("weight", rule, node, (-1 if rank == 1 or (index == first) != is_transposed else -2,))


def _contracted_axes(node: ir.Node, index: int, rank: int) -> tuple[int, ...]:
    equation = str(node.attributes["equation"].value or "").replace(" ", "")
    terms, arrow, result = equation.partition("->")
    if index > terms.count(","):
        return ()
    head, _, tail = terms.split(",")[index].partition("...")
    letters = (*enumerate(head), *enumerate(tail, rank - len(tail)))
    return tuple(
        axis for axis, letter in letters if (letter not in result if arrow else terms.count(letter) > 1)
    )


def _grid_kind(node: ir.Node, index: int) -> Kind | None:
    if is_quantiser(node):
        return None if index == 0 else "scale" if index == 1 else "zero_point"
    if node.domain != MICROSOFT and not node.op_type.startswith("QLinear") and "Integer" not in node.op_type:
        return None
    names = _input_names(node.domain, node.op_type)
    name = names[index] if index < len(names) else ""
    return "scale" if "scale" in name else "zero_point" if "zero_point" in name else None


@functools.cache
def _input_names(domain: str, op_type: str) -> list[str]:
    if domain == MICROSOFT:
        from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

        schemas = [
            each for each in get_all_operator_schema() if (each.domain, each.name) == (domain, op_type)
        ]
    else:
        schemas = [onnx.defs.get_schema(op_type, domain)] if onnx.defs.has(op_type, domain) else []
    return [formal.name.lower() for schema in schemas[:1] for formal in schema.inputs]
