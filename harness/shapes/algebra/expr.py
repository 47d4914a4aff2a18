"""Interned expressions: polynomials over atoms, with integer coefficients.

Equal structure is the same object, so `==` and hashing cost nothing, and a constant is always a plain `int`.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

# No size comes near this, so bounds may saturate here instead of growing without end.
HUGE = 2**200
# A larger product is kept as one atom, not multiplied out.
_MOST_TERMS = 256
_MOST_FACTORS = 16

memoised = lru_cache(maxsize=1 << 14, typed=True)
_interned: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()
_order = attrgetter("order")


class Expr:
    """A sum of terms, or an atom: a symbol, or `op` applied to `args`. It lies within `low` and `high`."""

    __slots__ = ("__weakref__", "args", "depth", "high", "known", "low", "op", "order", "terms")

    op: str
    args: tuple[Any, ...]  # Of a sum: its atoms.
    terms: Terms
    low: int
    high: int
    known: bool  # Whether the sizes of the model's inputs are enough to evaluate it.
    depth: int
    order: int  # A sort key that is the same in every process.

    @property
    def atoms(self) -> tuple[Expr, ...]:
        return self.args if self.op == "sum" else (self,)

    def __add__(self, other: Dim) -> Dim:
        return add(self, other)

    def __mul__(self, other: Dim) -> Dim:
        return multiply(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return multiply(self, -1)

    def __sub__(self, other: Dim) -> Dim:
        return add(self, other, -1)

    def __rsub__(self, other: Dim) -> Dim:
        return add(other, self, -1)

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)

    def __bool__(self) -> bool:
        raise TypeError(f"whether {self} is zero depends on the point")

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must be interned like any other expression."""
        from harness.shapes.algebra.program import Program, rebuild

        program = Program([self])
        return rebuild, ([each.args for each in program.symbols], program.constants, program.steps)

    def __repr__(self) -> str:
        from harness.shapes.algebra.text import formula

        return formula(self)


Dim: TypeAlias = int | Expr
Monomial: TypeAlias = tuple[Expr, ...]
Terms: TypeAlias = dict[Monomial, int]


@memoised
def _floor_divide(a: Dim, b: Dim) -> Dim:
    from harness.shapes.algebra.division import floor_divide  # It builds on this module.

    return floor_divide(a, _checked(b))


def symbol(name: str, low: int, high: int, known: bool = True) -> Dim:
    return low if low == high else intern("symbol", (name, low, high, known), low, high, known)


def atom(op: str, args: tuple[Any, ...], low: int, high: int) -> Dim:
    return low if low == high else intern(op, args, low, high)


def intern(op: str, args: tuple[Any, ...], low: int, high: int, known: bool = True) -> Expr:
    key = (op, args)
    expr = _interned.get(key)
    if expr is None:
        expr = _interned[key] = _new(op, args, low, high, known)
        expr.terms = {(expr,): 1}
        expr.order = hash(tuple(map(order_of, (op, *args))))
    return expr


def _new(op: str, args: tuple[Any, ...], low: int, high: int, known: bool) -> Expr:
    expr = Expr()
    expr.op, expr.args = op, args
    expr.low, expr.high = min(max(low, -HUGE), HUGE - 1), max(min(high, HUGE), 1 - HUGE)
    depth = 0
    for arg in args:
        if type(arg) is Expr:
            known = known and arg.known
            depth = max(depth, arg.depth + 1)
    expr.known, expr.depth = known, depth
    return expr


def order_of(item: Expr | float | str) -> int:
    if isinstance(item, Expr):
        return item.order
    # Not hash(): it varies between processes for text, and is equal for -1 and -2.
    return zlib.crc32(ascii(item).encode())


def terms_of(dim: Dim) -> Terms:
    if isinstance(dim, Expr):
        return dim.terms
    return {(): dim} if dim else {}


def from_terms(terms: Terms) -> Dim:
    items = [item for item in terms.items() if item[1]]
    if not items:
        return 0
    if len(items) == 1:
        monomial, coefficient = items[0]
        if not monomial:
            return coefficient
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    key = ("sum", frozenset(items))
    expr = _interned.get(key)
    if expr is None:
        keyed = [([each.order for each in monomial], factor, monomial) for monomial, factor in items]
        ordered = sorted(keyed, key=itemgetter(0))
        low = high = 0
        for _, coefficient, monomial in ordered:
            term = (coefficient, coefficient)
            for factor in monomial:
                term = interval_product(term, (factor.low, factor.high))
            low, high = low + term[0], high + term[1]
        atoms = tuple(dict.fromkeys(factor for *_, monomial in ordered for factor in monomial))
        expr = _interned[key] = _new("sum", atoms, low, high, known=True)
        expr.terms = {monomial: coefficient for _, coefficient, monomial in ordered}
        expr.order = hash(tuple((*orders, 2 * coefficient) for orders, coefficient, _ in ordered))
    return expr


def interval_product(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    corners = (a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1])
    return min(corners), max(corners)


@memoised
def add(a: Dim, b: Dim, times: int = 1) -> Dim:
    """`a + times * b`."""
    terms = dict(terms_of(a))
    for monomial, coefficient in terms_of(_checked(b)).items():
        terms[monomial] = terms.get(monomial, 0) + times * coefficient
    return from_terms(terms)


@memoised
def multiply(a: Dim, b: Dim) -> Dim:
    left, right = terms_of(a), terms_of(_checked(b))
    if (
        isinstance(a, Expr)
        and isinstance(b, Expr)
        and (
            len(left) * len(right) > _MOST_TERMS or max(map(len, left)) + max(map(len, right)) > _MOST_FACTORS
        )
    ):
        return atom("multiply", tuple(sorted((a, b), key=_order)), *interval_product(bounds(a), bounds(b)))
    terms: Terms = {}
    for first, first_coefficient in left.items():
        for second, second_coefficient in right.items():
            monomial = tuple(sorted(first + second, key=_order)) if first and second else first or second
            terms[monomial] = terms.get(monomial, 0) + first_coefficient * second_coefficient
    return from_terms(terms)


def _checked(dim: Dim) -> Dim:
    if isinstance(dim, int | Expr):
        return dim
    raise TypeError(f"a dim can be combined with ints and dims only, not with {dim!r}")


def product(dims: Iterable[Dim]) -> Dim:
    constant = 1
    symbolic: Dim = 1
    for dim in dims:
        if isinstance(dim, Expr):
            symbolic = multiply(symbolic, dim)
        else:
            constant *= dim
    return symbolic * constant


def total(dims: Iterable[Dim]) -> Dim:
    terms: Terms = {}
    for dim in dims:
        for monomial, coefficient in terms_of(dim).items():
            terms[monomial] = terms.get(monomial, 0) + coefficient
    return from_terms(terms)


def bounds(dim: Dim) -> tuple[int, int]:
    """Limits that `dim` keeps within over the ranges. It need not reach them."""
    return (dim.low, dim.high) if isinstance(dim, Expr) else (dim, dim)


def is_known(dim: object) -> bool:
    """Whether the sizes of the model's inputs are enough to evaluate `dim`."""
    return not isinstance(dim, Expr) or dim.known


def parts(roots: Iterable[object]) -> Iterator[Expr]:
    """Every expression in `roots` once, after those that it is made of. Depth is no obstacle."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in roots if isinstance(root, Expr)][::-1]
    while stack:
        expr, ready = stack.pop()
        if ready:
            yield expr
        elif expr not in seen:
            seen.add(expr)
            stack.append((expr, True))
            stack.extend((arg, False) for arg in expr.args if isinstance(arg, Expr))


def symbols(*dims: object) -> dict[str, Expr]:
    """The symbols in `dims`, by name."""
    return {part.args[0]: part for part in parts(dims) if part.op == "symbol"}
