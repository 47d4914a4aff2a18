"""Floating-point arithmetic on dims, rounded at each step exactly as the runtime rounds it.

A real is a float, a dim that its type holds exactly, or an Expr whose op starts with `real_`, with the
width in bits as its first argument. Only rounding to a whole number leads back to the integer algebra.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from harness.shapes.algebra.choices import maximum, minimum, truncating_divide
from harness.shapes.algebra.division import ceil_divide, floor_divide
from harness.shapes.algebra.expr import HUGE, Dim, Expr, atom, bounds, intern

Real: TypeAlias = float | Expr
# Asked whether a dim may be taken to stay within a limit, in size.
Within: TypeAlias = Callable[[Dim, int], bool]

_TYPES = {16: np.float16, 32: np.float32, 64: np.float64}
_EXACT_UP_TO = {16: 2**11, 32: 2**24, 64: 2**53}
_LARGEST_SIMPLE_FACTOR = 2**10
_DEEPEST_RATIO = 12
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "real_cast": np.positive,
    "real_add": np.add,
    "real_subtract": np.subtract,
    "real_multiply": np.multiply,
    "real_divide": np.divide,
    "real_sqrt": np.sqrt,
    "real_min": np.minimum,
    "real_max": np.maximum,
    "real_where": np.where,
}
ROUNDINGS: dict[str, Callable[..., Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.rint,
}
_NEUTRAL = {"real_add": 0, "real_subtract": 0, "real_multiply": 1, "real_divide": 1}
_DIVISIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "floor": floor_divide,
    "ceil": ceil_divide,
    "trunc": truncating_divide,
}


def _compute(op: str, bits: int, *operands: Any) -> Any:
    with np.errstate(all="ignore"):
        return _FUNCTIONS[op](*(np.asarray(each, np.float64).astype(_TYPES[bits]) for each in operands))


OPERATIONS = {op: partial(_compute, op) for op in _FUNCTIONS}


def is_fractional(value: Real) -> bool:
    return value.op.startswith("real_") if isinstance(value, Expr) else not float(value).is_integer()


def apply(op: str, bits: int, *operands: Real) -> Real:
    """`op` on operands that the type of `bits` holds exactly, unless it is the cast that makes them so."""
    if not any(isinstance(each, Expr) for each in operands):
        return float(_compute(op, bits, *operands))
    first = operands[0]
    is_whole = op == "real_cast" and not is_fractional(first)
    if is_whole and isinstance(first, Expr) and max(-first.low, first.high) <= _EXACT_UP_TO[bits]:
        return first
    if operands[1:] == (_NEUTRAL.get(op),) and isinstance(first, Expr):
        return first
    args = (bits, *(each if isinstance(each, Expr) else float(each) for each in operands))
    return intern(op, args, *_bounds(op, bits, operands))


def _bounds(op: str, bits: int, operands: tuple[Real, ...]) -> tuple[int, int]:
    """Each operation is monotonic in each operand, rounding included, so the corners bound it."""
    ends = [(each.low, each.high) if isinstance(each, Expr) else (each, each) for each in operands]
    if op == "real_divide" and ends[1][0] <= 0 <= ends[1][1]:
        return (0 if min(ends[0][0], ends[1][0]) >= 0 else -HUGE), HUGE
    corners = _compute(op, bits, *np.meshgrid(*(np.array(pair, np.float64) for pair in ends)))
    if np.isnan(corners).any():
        return -HUGE, HUGE
    low, high = np.clip([float(corners.min()), float(corners.max())], -float(HUGE), float(HUGE))
    return math.floor(low), math.ceil(high)


def to_integer(rounding: str, value: Real, within: Within | None = None) -> Dim:
    """Round `value`. Where no step before could have rounded, the result is plain integer arithmetic."""
    if not isinstance(value, Expr):
        return int(ROUNDINGS[rounding](value)) if math.isfinite(value) else 0
    if not is_fractional(value):
        return value
    limits: list[tuple[Dim, int]] = []
    ratio = _final_ratio(value, limits) if value.depth <= _DEEPEST_RATIO else None
    if ratio is not None and (rounding in _DIVISIONS or ratio[1] == 1):
        unproved = [(dim, limit) for dim, limit in limits if max(map(abs, bounds(dim))) > limit]
        if all(within is not None and within(dim, limit) for dim, limit in unproved):
            return _DIVISIONS.get(rounding, floor_divide)(*ratio)
    return atom(rounding, (value,), value.low, value.high)


def _final_ratio(value: Expr, limits: list[tuple[Dim, int]]) -> tuple[Dim, Dim] | None:
    if value.op != "real_divide":
        return _exact_ratio(value, limits)
    top, bottom = (_exact_ratio(each, limits) for each in value.args[1:])
    if top is None or bottom is None or bounds(bottom[0])[0] <= 0:
        return None
    # With a numerator this small, rounding cannot carry a quotient on to a whole number.
    limits.append((top[0] * bottom[1], _EXACT_UP_TO[value.args[0]] // 2))
    return top[0] * bottom[1], bottom[0] * top[1]


def _exact_ratio(value: Real, limits: list[tuple[Dim, int]]) -> tuple[Dim, int] | None:
    """`value` as a dim over a power of two, which it equals while the dims in `limits` keep within them."""
    if not isinstance(value, Expr):
        if not math.isfinite(value):
            return None
        top, bottom = value.as_integer_ratio()
        return (top, bottom) if bottom <= _LARGEST_SIMPLE_FACTOR else None
    if not is_fractional(value):
        return value, 1
    ratios = [_exact_ratio(each, limits) for each in value.args[1:]]
    operands = [ratio for ratio in ratios if ratio is not None]
    ratio = _combine(value.op, operands) if len(operands) == len(ratios) else None
    scaled_by_power_of_two = value.op in ("real_multiply", "real_divide") and any(
        _is_power_of_two(top) for top, _ in operands[value.op == "real_divide" :]
    )
    if ratio is not None and not (scaled_by_power_of_two and value.args[0] > 16):
        limits.append((ratio[0], _EXACT_UP_TO[value.args[0]]))
    return ratio


def _combine(op: str, operands: list[tuple[Dim, int]]) -> tuple[Dim, int] | None:
    if op == "real_cast":
        return operands[0]
    if len(operands) != 2:
        return None
    (a, a_unit), (b, b_unit) = operands
    if op == "real_multiply":
        return a * b, a_unit * b_unit
    if op == "real_divide":
        return (a * b_unit, a_unit * b) if isinstance(b, int) and _is_power_of_two(b) else None
    unit = max(a_unit, b_unit)
    a, b = a * (unit // a_unit), b * (unit // b_unit)
    if op in ("real_add", "real_subtract"):
        return (a + b if op == "real_add" else a - b), unit
    return (minimum(a, b) if op == "real_min" else maximum(a, b)), unit


def _is_power_of_two(dim: Dim) -> bool:
    return isinstance(dim, int) and dim > 0 and dim.bit_count() == 1
