"""Sizes for the dims that a point leaves out."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence

from harness.graph.inputs import GraphInput, Point, Ranges, free_dims

_SEQUENCE = 64  # Short enough for any position table in common use.
_IMAGE = 224
_VOLUME = 32
_AUDIO = 16_000
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def completed(inputs: Sequence[GraphInput], point: Point, ranges: Ranges, preferred: Point) -> dict[str, int]:
    """`point`, with each missing dim at its preferred or usual size, or as near as its range allows."""
    names = free_dims(inputs)
    has_past = any("past" in name for name in names)
    sizes = dict(point)
    for each in inputs:
        for axis, dim in enumerate(each.dims or ()):
            if isinstance(dim, str) and dim not in sizes:
                size = preferred.get(dim) or _usual_size(each, axis, dim, has_past)
                sizes[dim] = _clamped(size, dim, ranges)
    for dim in names:
        if dim not in point and dim not in preferred and (derived := _derived(dim, sizes)) is not None:
            sizes[dim] = _clamped(derived, dim, ranges)
    return {dim: sizes[dim] for dim in names}


def is_batch(dim: str, axis: int) -> bool:
    return "batch" in dim.lower() or (axis == 0 and not re.search(r"seq|time|step|len|^t$", dim.lower()))


def _clamped(size: int, dim: str, ranges: Ranges) -> int:
    low, high = ranges.get(dim, (size, size))
    return min(max(size, low), high)


def _usual_size(graph_input: GraphInput, axis: int, dim: str, has_past: bool) -> int:
    dims = graph_input.dims or ()
    if is_batch(dim, axis):
        return 1
    if re.search(r"seq|past", dim.lower()) and has_past:
        # A decoder with a cache is run for one new token.
        return _SEQUENCE if re.search(r"past|encoder", dim) else 1
    if re.search(r"audio|wav|speech|input_values|samples", f"{graph_input.name} {dim}".lower()):
        return _AUDIO if axis == len(dims) - 1 and len(dims) <= 2 else _SEQUENCE
    if len(dims) < 4 or "seq" in dim.lower():
        return _SEQUENCE
    if "channel" in dim.lower() or (axis == 1 and dims[-1] not in (1, 3, 4)):
        return 3
    return _IMAGE if len(dims) == 4 else _VOLUME


def _derived(dim: str, sizes: Mapping[str, int]) -> int | None:
    """The size of a dim that exporters name after others, such as `past_sequence_length + 1`."""
    formula = f"past_{dim[6:]} + {dim[6:]}" if dim.startswith("total_") else dim
    try:
        return _evaluate(ast.parse(formula, mode="eval").body, sizes)
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError, RecursionError):
        return None


def _evaluate(node: ast.expr, sizes: Mapping[str, int]) -> int:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.Name(id=name):
            return sizes[name]
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_evaluate(left, sizes), _evaluate(right, sizes))
    raise ValueError("not a formula")
