"""Following an input through the graph to the operators that limit its values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import onnx_ir as ir

from harness.graph.constants import constant_tensor

# These hand on the values of their first input, whatever they do to its shape or type.
_REARRANGING = {
    "Cast",
    "CastLike",
    "Compress",
    "Expand",
    "Flatten",
    "Gather",
    "GatherElements",
    "GatherND",
    "Identity",
    "Pad",
    "Reshape",
    "ReverseSequence",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
}
# These hand on the values of any input but Where's condition.
_MERGING = {"Concat", "Where"}
_ARITHMETIC = {
    "Add",
    "Clip",
    "CumSum",
    "Div",
    "Max",
    "Min",
    "Mod",
    "Mul",
    "Neg",
    "ReduceMax",
    "ReduceMin",
    "ReduceSum",
    "Sub",
}
_SAME_SHAPE = {
    "Cast",
    "DequantizeLinear",
    "Dropout",
    "Identity",
    "LogSoftmax",
    "QuantizeLinear",
    "Relu",
    "Sigmoid",
    "Softmax",
    "Tanh",
}

Calls = tuple[ir.Node, ...]  # The function calls that lead to a node, outermost first.


@dataclass(frozen=True)
class Use:
    node: ir.Node
    position: int
    calls: Calls
    offset: int | None  # What was added to the input's values on the way; None after other arithmetic.


def uses_of(value: ir.Value, model: ir.Model) -> list[Use]:
    """Every place that the values of `value` reach, inside subgraphs and functions too."""
    found = []
    waiting: list[tuple[ir.Value, Calls, int | None]] = [(value, (), 0)]
    seen = set()
    while waiting:
        value, calls, offset = waiting.pop()
        if (value, calls, offset is None) in seen:
            continue
        seen.add((value, calls, offset is None))
        for node, position in value.uses():
            use = Use(node, position, calls, offset)
            found.append(use)
            waiting += [(each, via.calls, via.offset) for each, via in _onward(use, model)]
        waiting += [(each, outer, offset) for each, outer in _returned_as(value, calls, model)]
    return found


def _onward(use: Use, model: ir.Model) -> Iterator[tuple[ir.Value, Use]]:
    node, position = use.node, use.position
    if function := model.functions.get(node.op_identifier()):
        if node not in use.calls and position < len(function.inputs):
            yield function.inputs[position], replace(use, calls=(*use.calls, node))
    elif node.op_type in ("Loop", "Scan"):
        body = node.attributes["body"].as_graph()
        if position < len(body.inputs) and (node.op_type == "Scan" or position > 0):
            yield body.inputs[position], use
    elif node.op_type in _REARRANGING:
        yield from ((output, use) for output in node.outputs if position == 0)
    elif node.op_type in _MERGING:
        if (node.op_type, position) != ("Where", 0):
            yield node.outputs[0], use
    elif node.op_type in _ARITHMETIC and not _is_square(node):
        yield node.outputs[0], replace(use, offset=_offset_after(use, model))


def _is_square(node: ir.Node) -> bool:
    return node.op_type == "Mul" and node.inputs[0] is node.inputs[1]


def _returned_as(value: ir.Value, calls: Calls, model: ir.Model) -> Iterator[tuple[ir.Value, Calls]]:
    if calls and value.is_graph_output():
        outputs = model.functions[calls[-1].op_identifier()].outputs
        pairs = zip(outputs, calls[-1].outputs, strict=False)
        yield from ((outer, calls[:-1]) for inner, outer in pairs if inner is value)


def _offset_after(use: Use, model: ir.Model) -> int | None:
    if use.offset is None or (use.node.op_type, use.position) not in (("Add", 0), ("Add", 1), ("Sub", 0)):
        return None
    step = whole_number(use.node.inputs[1 - use.position], use.calls, model)
    if step is None:
        return None
    return use.offset + (step if use.node.op_type == "Add" else -step)


def whole_number(value: ir.Value | None, calls: Calls, model: ir.Model) -> int | None:
    """The one integer that `value` always holds, if it does."""
    tensor = constant_tensor(_outermost(value, calls, model)[0], model)
    if tensor is None or tensor.size != 1 or not tensor.dtype.is_integer():
        return None
    return int(tensor.numpy().item())


def size_along(
    value: ir.Value | None, axis: int, calls: Calls, model: ir.Model, fed: Mapping[ir.Value, tuple[int, ...]]
) -> int | None:
    """One dim of `value`, where a weight, a fed input or a declared size tells it."""
    while True:
        value, calls = _outermost(value, calls, model)
        if value is None:
            return None
        tensor = value.const_value or constant_tensor(value, model)
        dims = fed.get(value) or (value.shape if tensor is None else tensor.shape) or ()
        if -len(dims) <= axis < len(dims) and isinstance(size := dims[axis], int) and size >= 0:
            return size
        producer = value.producer()
        if producer is None or not producer.inputs:
            return None
        if producer.op_type == "Transpose":
            order = producer.attributes.get_ints("perm")
            axis = order[axis] if order and -len(order) <= axis < len(order) else -1 - axis
        elif producer.op_type not in _SAME_SHAPE:
            return None
        value = producer.inputs[0]


def _outermost(value: ir.Value | None, calls: Calls, model: ir.Model) -> tuple[ir.Value | None, Calls]:
    """The argument that a function's parameter stands for."""
    while calls and value is not None:
        parameters = list(model.functions[calls[-1].op_identifier()].inputs)
        if value not in parameters:
            break
        arguments = dict(zip(parameters, calls[-1].inputs, strict=False))
        value, calls = arguments.get(value), calls[:-1]
    return value, calls
