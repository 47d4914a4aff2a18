"""Evaluating many expressions at once, each shared part a single time, on numbers, arrays or dims."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from harness.shapes.algebra import choices, reals
from harness.shapes.algebra.division import floor_divide
from harness.shapes.algebra.expr import Dim, Expr, bounds, memoised, parts, symbol, symbols

Operations: TypeAlias = Mapping[str, Callable[..., Any]]
Step: TypeAlias = tuple[str, Sequence[int]]


def _rounded_number(rounding: Callable[[Any], Any], value: Any) -> int:
    return int(rounding(value)) if math.isfinite(value) else 0


def _rounded_array(rounding: Callable[[Any], Any], values: Any) -> Any:
    return rounding(np.where(np.isfinite(values), values, 0)).astype(np.int64)


def _array_quotient(a: Any, b: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.floor_divide(a, b)


# All are total, with x // 0 = 0, since both options of a choice are evaluated.
ON_NUMBERS: Operations = {
    "add": operator.add,
    "multiply": operator.mul,
    "floor_divide": lambda a, b: a // b if b else 0,
    "min": min,
    "max": max,
    "not_negative": lambda a: 1 if a >= 0 else 0,
    "is_zero": lambda a: 0 if a else 1,
    "choice": lambda condition, a, b: a if condition else b,
    **reals.OPERATIONS,
    **{name: partial(_rounded_number, rounding) for name, rounding in reals.ROUNDINGS.items()},
}
ON_ARRAYS: Operations = {
    **ON_NUMBERS,
    "floor_divide": _array_quotient,
    "min": np.minimum,
    "max": np.maximum,
    "not_negative": lambda a: np.greater_equal(a, 0).astype(np.int64),
    "is_zero": lambda a: np.equal(a, 0).astype(np.int64),
    "choice": np.where,
    **{name: partial(_rounded_array, rounding) for name, rounding in reals.ROUNDINGS.items()},
}
ON_DIMS: Operations = {
    **ON_NUMBERS,
    "floor_divide": floor_divide,
    "min": choices.minimum,
    "max": choices.maximum,
    "not_negative": choices.not_negative,
    "is_zero": choices.is_zero,
    "choice": choices.choice,
    **{op: partial(reals.apply, op) for op in reals.OPERATIONS},
    **{name: partial(reals.to_integer, name) for name in reals.ROUNDINGS},
}


def _or_unknown(op: str, *operands: Any) -> Any:
    needed = operands[:1] if op == "choice" else operands
    return None if any(each is None for each in needed) else ON_NUMBERS[op](*operands)


ON_NUMBERS_OR_NONE: Operations = {op: partial(_or_unknown, op) for op in ON_NUMBERS}


class Program:
    """Straight-line steps over numbered slots: the symbols, then the constants, then one for each step."""

    def __init__(self, roots: Iterable[Any]) -> None:
        roots = list(roots)
        expressions = list(parts(roots))
        self.symbols = [part for part in expressions if part.op == "symbol"]
        self.names: list[str] = [each.args[0] for each in self.symbols]
        numbers = [*roots, *(number for part in expressions for number in _numbers_in(part))]
        constants = {_key(each): each for each in numbers if not isinstance(each, Expr)}
        self.constants = list(constants.values())
        self.steps: list[Step] = []
        self._slots: dict[Any, int] = {key: slot for slot, key in enumerate([*self.symbols, *constants])}
        self._first_step = len(self._slots)
        for part in expressions:
            if part.op != "symbol":
                self._slots[part] = self._compile(part)
        self.roots = [self.slot(root) for root in roots]

    def slot(self, value: Any) -> int:
        return self._slots[_key(value)]

    def _compile(self, part: Expr) -> int:
        if part.op == "sum":
            factors = [
                monomial if factor == 1 and monomial else (factor, *monomial)
                for monomial, factor in part.terms.items()
            ]
            return self._chain("add", [self._chain("multiply", map(self.slot, each)) for each in factors])
        slots = tuple(map(self.slot, part.args))
        return self._chain(part.op, slots) if part.op in ("min", "max") else self._step(part.op, slots)

    def _chain(self, op: str, slots: Iterable[int]) -> int:
        result, *rest = slots
        for slot in rest:
            result = self._step(op, (result, slot))
        return result

    def _step(self, op: str, slots: tuple[int, ...]) -> int:
        self.steps.append((op, slots))
        return self._first_step + len(self.steps) - 1

    def on_numbers(self, sizes: Mapping[str, Any]) -> list[Any]:
        """Every slot's value. It is None where it needs a symbol that `sizes` lacks."""
        slots = [*map(sizes.get, self.names)]
        if None in slots:
            return run(self.steps, slots + self.constants, ON_NUMBERS_OR_NONE)
        slots += self.constants
        for function, first, second, operands in self._bound_steps:
            if operands is None:
                slots.append(function(slots[first], slots[second]))
            else:
                slots.append(function(*[slots[each] for each in operands]))
        return slots

    @cached_property
    def _bound_steps(self) -> list[tuple[Callable[..., Any], int, int, Sequence[int] | None]]:
        return [(ON_NUMBERS[op], at[0], at[-1], None if len(at) == 2 else at) for op, at in self.steps]

    def on_arrays(self, sizes: Mapping[str, Any]) -> list[Any]:
        """Every slot's values. Raises OverflowError where 64 bits might not hold them."""
        slots = [*(sizes[name] for name in self.names), *self.constants]
        for op, operands in self.steps:
            values = [slots[each] for each in operands]
            if op in ("add", "multiply") or op in reals.ROUNDINGS:
                largest = [float(np.abs(each).max(initial=0)) for each in values]
                if (math.prod(largest) if op == "multiply" else sum(largest)) >= 2**62:
                    raise OverflowError
            slots.append(ON_ARRAYS[op](*values))
        return slots


def run(steps: Iterable[Step], slots: list[Any], operations: Operations) -> list[Any]:
    for op, operands in steps:
        slots.append(operations[op](*[slots[each] for each in operands]))
    return slots


def rebuild(symbol_args: Iterable[Any], constants: list[Any], steps: Iterable[Step]) -> Any:
    """The expression that a program's last slot holds."""
    return run(steps, [*(symbol(*args) for args in symbol_args), *constants], ON_DIMS)[-1]


def _key(value: Any) -> Any:
    return repr(value) if isinstance(value, float) else value  # 2.0 must not share a slot with 2.


def _numbers_in(part: Expr) -> Iterable[Any]:
    return () if part.op == "symbol" else part.terms.values() if part.op == "sum" else part.args


@memoised
def _program_of(dim: Expr) -> Program:
    return Program([dim])


def evaluate(dim: Dim, point: Mapping[str, int]) -> int | None:
    """The value of `dim` at a point inside the ranges; None if it needs a symbol that the point lacks."""
    if not isinstance(dim, Expr):
        return dim
    program = _program_of(dim)
    value: int | None = program.on_numbers(point)[program.roots[0]]
    return value


def substitute(dim: Dim, replacements: Mapping[str, Dim]) -> Dim:
    """`dim` with symbols replaced by name. A replacement must keep within the range of its symbol."""
    if not isinstance(dim, Expr):
        return dim
    program = _program_of(dim)
    start = [replacements.get(name, own) for name, own in zip(program.names, program.symbols, strict=True)]
    result: Dim = run(program.steps, start + program.constants, ON_DIMS)[program.roots[0]]
    return result


def bounds_within(dim: Dim, ranges: Mapping[str, tuple[int, int]]) -> tuple[int, int]:
    """Limits of `dim` over ranges that lie inside those of its symbols. They are exact for a single point."""
    narrower = {name: symbol(name, *ranges[name]) for name in symbols(dim) if name in ranges}
    return bounds(substitute(dim, narrower))
