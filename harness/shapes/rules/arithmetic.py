"""Element-wise arithmetic on the values of small tensors. None stands for a result that is not known."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import onnx_ir as ir

from harness.graph.inputs import DEFAULT_RANGE
from harness.shapes import algebra
from harness.shapes.algebra import Dim, Expr, at_most, bounds, choice, equal, negate, reals
from harness.shapes.call import Call
from harness.shapes.tensor import BOOL, FLOAT_BITS, INT32, INTEGER_LIMITS

_LARGEST_EXPONENT = 8
_ROUNDINGS = {"Floor": "floor", "Ceil": "ceil", "Round": "round"}
_REAL_OPERATIONS = {
    "Add": "real_add",
    "Sum": "real_add",
    "Sub": "real_subtract",
    "Mul": "real_multiply",
    "Div": "real_divide",
    "Min": "real_min",
    "Max": "real_max",
}
_COMPARISONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "Equal": equal,
    "Less": lambda a, b: at_most(a + 1, b),
    "LessOrEqual": at_most,
    "Greater": lambda a, b: at_most(b + 1, a),
    "GreaterOrEqual": lambda a, b: at_most(b, a),
}
_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    **_COMPARISONS,
    "Add": operator.add,
    "Sum": lambda *terms: algebra.total(terms),
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Abs": lambda a: algebra.maximum(a, -a),
    "Relu": lambda a: algebra.maximum(a, 0),
    "Sign": lambda a: at_most(1, a) - at_most(a, -1),
    "Min": algebra.minimum,
    "Max": algebra.maximum,
    "And": algebra.both,
    "Or": algebra.either,
    "Xor": lambda a, b: negate(equal(a, b)),
    "Not": negate,
    "Where": choice,
}


def compute(call: Call, op: str, dtype: ir.DataType | None, *operands: Any) -> Any:
    """One element of the result of `op`, on operands of `dtype`."""
    if dtype in FLOAT_BITS:
        return _on_reals(call, op, FLOAT_BITS[dtype], operands)
    if op in ("Div", "Mod"):
        a, b = operands
        if b == 0:
            return None
        call.record(negate(equal(b, 0)))
        quotient = a // b if op == "Mod" and not call.attribute("fmod") else algebra.truncating_divide(a, b)
        return quotient if op == "Div" else a - b * quotient
    if op == "Pow":
        return _integer_power(call, dtype, *operands)
    if op not in _ON_INTEGERS:
        return None
    result = _ON_INTEGERS[op](*operands)
    return result if op in _COMPARISONS or dtype == BOOL else _wrapped(call, result, dtype)


def _integer_power(call: Call, dtype: ir.DataType | None, base: Dim, exponent: Any) -> Dim | None:
    if isinstance(exponent, Expr) or exponent not in range(
        64 if isinstance(base, int) else _LARGEST_EXPONENT
    ):
        return None
    power = algebra.product([base] * int(exponent))
    # The runtime may go through float64.
    return _wrapped(call, power, dtype) if isinstance(power, Expr) or abs(power) <= 2**53 else None


def _on_reals(call: Call, op: str, bits: int, operands: tuple[Any, ...]) -> Any:
    first = operands[0]
    if op in _REAL_OPERATIONS:
        return reduce(lambda a, b: reals.apply(_REAL_OPERATIONS[op], bits, a, b), operands)
    if op in _ROUNDINGS:
        if _is_infinite(first):
            return first
        rounded = reals.to_integer(_ROUNDINGS[op], first, call.assume_within)
        return rounded if isinstance(rounded, Expr) else float(rounded)
    if op in _COMPARISONS:
        return _compare(op, *operands)
    if op == "Where":
        if not isinstance(first, Expr):
            return operands[1] if first else operands[2]
        return reals.apply("real_where", bits, *operands)
    return _unary(op if op != "Pow" else f"Pow {operands[1]}".removesuffix(".0"), bits, first)


def _unary(op: str, bits: int, value: Any) -> Any:
    match op:
        case "Sqrt" | "Pow 0.5":
            return reals.apply("real_sqrt", bits, value)
        case "Pow 1":
            return value
        case "Pow 2":
            return reals.apply("real_multiply", bits, value, value)
        case "Neg":
            return reals.apply("real_multiply", bits, value, -1.0)
        case "Reciprocal":
            return reals.apply("real_divide", bits, 1.0, value)
        case "Abs":
            return reals.apply("real_max", bits, value, _unary("Neg", bits, value))
        case "Relu":
            return reals.apply("real_max", bits, value, 0.0)
    return None


def _is_infinite(value: Any) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _compare(op: str, a: Any, b: Any) -> Dim | None:
    if _is_infinite(a) or _is_infinite(b):
        return None
    gap = reals.apply("real_subtract", 64, a, b)  # Rounding keeps the sign of a difference.
    below, above = at_most(reals.to_integer("floor", gap), -1), at_most(1, reals.to_integer("ceil", gap))
    return _COMPARISONS[op](above, below)


def cast(call: Call, value: Any, source: ir.DataType | None, target: ir.DataType | None) -> Any:
    if target in FLOAT_BITS:
        return reals.apply("real_cast", FLOAT_BITS[target], value)
    if target == BOOL:
        zero = _compare("Equal", value, 0.0) if source in FLOAT_BITS else equal(value, 0)
        return None if zero is None else negate(zero)
    if target not in INTEGER_LIMITS or _is_infinite(value):
        return None
    if source not in FLOAT_BITS:
        return _wrapped(call, value, target)
    whole = reals.to_integer("trunc", value, call.assume_within)
    fitted = _wrapped(call, whole, target)
    return fitted if fitted == whole else None  # Out of range, the result is undefined.


def _wrapped(call: Call, value: Dim, dtype: ir.DataType | None) -> Dim | None:
    """`value` as an integer type holds it."""
    if dtype not in INTEGER_LIMITS:
        return None
    least, most = INTEGER_LIMITS[dtype]
    low, high = bounds(value)
    if least <= low and high <= most:
        return value
    if isinstance(value, Expr) and least < 0 and most >= DEFAULT_RANGE[1]:
        # Sizes of real tensors do not overflow 64 bits, but a constant that stands for "the end" may.
        ordinary = abs(value.terms.get((), 0)) < most // 2
        if ordinary and (dtype != INT32 or not value.known or call.assume_within(value, most)):
            return value
    return (value - least) % (most - least + 1) + least
