"""How much an exact pass may move a tensor."""

from enum import IntEnum

import onnx_ir as ir

from harness.graph.editing import subgraphs
from harness.passes.checking.measures import SAME, Distance

_TOLERANCES: dict[int, float] = {
    ir.DataType.DOUBLE: 1e-12,
    ir.DataType.FLOAT: 1e-5,
    ir.DataType.FLOAT16: 2e-3,
    ir.DataType.BFLOAT16: 2e-2,
}
# Small elements have fewer good digits, as they often come from cancellation.
_BALANCED_FACTOR = 100
_MOST_BALANCED = 0.1
# An error within this many noise floors is rounding...
_NOISE_FACTOR = 4
# ...unless that would let through more than this, or than so many tolerances.
_MOST_ROUNDING = 1e-3
_MOST_TOLERANCES = 15
# On a model noisier than that, only an error of this many noise floors shows a fault.
CLEAR_FACTOR = 10


class Agreement(IntEnum):
    AGREES = 0
    TOO_NOISY = 1
    DIVERGES = 2


def agreement(error: Distance, tolerance: float, noise: Distance = SAME) -> Agreement:
    if error.balanced > max(min(_BALANCED_FACTOR * tolerance, _MOST_BALANCED), CLEAR_FACTOR * noise.balanced):
        return Agreement.DIVERGES
    if error.overall <= tolerance:
        return Agreement.AGREES
    if _NOISE_FACTOR * noise.overall <= max(_MOST_ROUNDING, _MOST_TOLERANCES * tolerance):
        return Agreement.AGREES if error.overall <= _NOISE_FACTOR * noise.overall else Agreement.DIVERGES
    return Agreement.DIVERGES if error.overall > CLEAR_FACTOR * noise.overall else Agreement.TOO_NOISY


def tolerances(model: ir.Model) -> dict[str, float]:
    """For each tensor of the main graph, the tolerance of the coarsest float type that it came through."""
    found = {value: _own(value) for value in (*model.graph.inputs, *model.graph.initializers.values())}
    for node in model.graph:
        nodes = _nodes_within(node, model)
        read = (value for each in nodes for value in each.inputs if value is not None)
        coarsest = max([*(found.get(value) or _own(value) for value in read), *map(_introduced, nodes)])
        found.update({value: max(coarsest, _own(value)) for value in node.outputs})
    return {value.name or "": tolerance for value, tolerance in found.items()}


def _nodes_within(node: ir.Node, model: ir.Model) -> list[ir.Node]:
    nodes, called = [node], set()
    for each in nodes:
        graphs = list(subgraphs(each))
        if (function := model.functions.get(each.op_identifier())) is not None and function not in called:
            called.add(function)
            graphs.append(function.graph)
        nodes += [inner for graph in graphs for inner in graph]
    return nodes


def _own(value: ir.Value) -> float:
    return _TOLERANCES.get(value.dtype or ir.DataType.UNDEFINED, 0.0)


def _introduced(node: ir.Node) -> float:
    """The tolerance of a type that a node brings in by itself, as Cast and Constant do."""
    given = [each for each in node.attributes.values() if not each.is_ref()]
    types = [each.value for each in given if each.name in ("to", "dtype") and isinstance(each.value, int)]
    types += [each.value.dtype for each in given if each.type is ir.AttributeType.TENSOR]
    if node.op_type == "DequantizeLinear" or any(each.name.startswith("value_float") for each in given):
        types.append(ir.DataType.FLOAT)
    return max((_TOLERANCES.get(each, 0.0) for each in types), default=0.0)
