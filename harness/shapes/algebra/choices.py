"""Minima, maxima, conditions and choices. A condition is a dim that is 1 where it holds and 0 elsewhere."""

from collections.abc import Iterator
from math import gcd

from harness.shapes.algebra.expr import Dim, Expr, atom, bounds, from_terms, memoised, order_of
from harness.shapes.algebra.proofs import linear_in, never_negative, provably_at_most

_MOST_OPTIONS = 8
# Conditions on deeper expressions are left as they are, which bounds the work and the recursion.
_DEEPEST_REWRITE = 8
_OPPOSITE = {"min": "max", "max": "min"}


def minimum(*dims: Dim) -> Dim:
    return _extreme("min", dims)


def maximum(*dims: Dim) -> Dim:
    return _extreme("max", dims)


@memoised
def _extreme(op: str, dims: tuple[Dim, ...]) -> Dim:
    pick = min if op == "min" else max
    kept = _without_losers(op, dims)
    if len(kept) > 1:
        opened = [option for dim in kept for option in _options(op, dim)]
        if len(kept) < len(opened) <= _MOST_OPTIONS:
            kept = _without_losers(op, tuple(opened))
    if len(kept) == 1:
        return kept[0]
    lows, highs = zip(*map(bounds, kept), strict=True)
    return atom(op, tuple(sorted(kept, key=order_of)), pick(lows), pick(highs))


def _without_losers(op: str, dims: tuple[Dim, ...]) -> list[Dim]:
    def beats(a: Dim, b: Dim) -> bool:
        return provably_at_most(a, b) if op == "min" else provably_at_most(b, a)

    kept: list[Dim] = []
    for dim in sorted(dict.fromkeys(dims), key=complexity):
        if not any(beats(other, dim) for other in kept):
            kept = [*(other for other in kept if not beats(dim, other)), dim]
    return kept


def complexity(dim: Dim) -> tuple[bool, int, int]:
    """A sort key: of two dims that are equal, the one that sorts first is the better to go on with."""
    return (not dim.known, dim.depth, len(dim.terms)) if isinstance(dim, Expr) else (False, -1, 0)


def _options(op: str, dim: Dim) -> list[Dim]:
    """Dims of which `dim` is the minimum or maximum: for `max(a, b) + 1`, `a + 1` and `b + 1`."""
    for part, slope, rest in _lines(dim):
        if part.op == (op if slope > 0 else _OPPOSITE[op]):
            return [slope * option + rest for option in part.args]
        if part.op == "floor_divide" and slope > 0 and isinstance(divisor := part.args[1], int):
            inner = _options(op, part.args[0]) if part.depth <= _DEEPEST_REWRITE else []
            if len(inner) > 1:
                return [slope * (option // divisor) + rest for option in inner]
    return [dim]


def _lines(dim: Dim) -> Iterator[tuple[Expr, int, Dim]]:
    """The ways to write `dim` as a whole number times an atom that is no symbol, plus a rest."""
    if isinstance(dim, Expr):
        for monomial in dim.terms:
            if len(monomial) == 1 and monomial[0].op != "symbol":
                line = linear_in(dim, monomial[0])
                if line is not None and isinstance(line[0], int):
                    yield monomial[0], line[0], line[1]


def at_most(a: Dim, b: Dim) -> Dim:
    return not_negative(b - a)


@memoised
def not_negative(dim: Dim) -> Dim:
    if never_negative(dim):
        return 1
    if not isinstance(dim, Expr) or never_negative(-1 - dim):
        return 0
    if (common := _content(dim)) > 1:
        return not_negative(dim // common)
    if dim.depth <= _DEEPEST_REWRITE and len(lines := list(_lines(dim))) == 1:
        part, slope, rest = lines[0]
        if part.op in _OPPOSITE:
            conditions = [not_negative(slope * option + rest) for option in part.args]
            return both(*conditions) if (part.op == "min") == (slope > 0) else either(*conditions)
        if part.op == "floor_divide" and isinstance(divisor := part.args[1], int) and abs(slope) == 1:
            slack = 0 if slope > 0 else divisor - 1
            return not_negative(slope * part.args[0] + divisor * rest + slack)
    return atom("not_negative", (dim,), 0, 1)


def _content(dim: Expr) -> int:
    return gcd(*(factor for monomial, factor in dim.terms.items() if monomial))


def equal(a: Dim, b: Dim) -> Dim:
    return 1 if a == b else is_zero(a - b)


@memoised
def is_zero(dim: Dim) -> Dim:
    if not isinstance(dim, Expr):
        return int(dim == 0)
    common = _content(dim)
    if dim.low > 0 or dim.high < 0 or dim.terms.get((), 0) % common:
        return 0
    if never_negative(dim):
        return not_negative(-dim)
    if never_negative(-dim):
        return not_negative(dim)
    if never_negative(dim - 1) or never_negative(-1 - dim):
        return 0
    sign = 1 if next(factor for monomial, factor in dim.terms.items() if monomial) > 0 else -1
    reduced = from_terms({monomial: sign * factor // common for monomial, factor in dim.terms.items()})
    return atom("is_zero", (reduced,), 0, 1)


def negate(condition: Dim) -> Dim:
    if isinstance(condition, Expr) and condition.op == "not_negative":
        return not_negative(-1 - condition.args[0])
    return 1 - condition


def both(*conditions: Dim) -> Dim:
    if 0 in conditions:
        return 0
    open_ones = [each for each in dict.fromkeys(conditions) if isinstance(each, Expr)]
    needed = [a for a in open_ones if not any(b is not a and _implies(b, a) for b in open_ones)]
    return minimum(*needed) if needed else 1


def either(*conditions: Dim) -> Dim:
    if 1 in conditions:
        return 1
    open_ones = [each for each in dict.fromkeys(conditions) if isinstance(each, Expr)]
    if any(negate(each) in open_ones for each in open_ones):
        return 1
    needed = [a for a in open_ones if not any(b is not a and _implies(a, b) for b in open_ones)]
    return maximum(*needed) if needed else 0


def _implies(a: Expr, b: Expr) -> bool:
    """Whether `b` is the same comparison as `a` with a looser constant."""
    if a.op != "not_negative" or b.op != "not_negative":
        return False
    slack = b.args[0] - a.args[0]
    return isinstance(slack, int) and slack > 0


@memoised
def choice(condition: Dim, then: Dim, otherwise: Dim) -> Dim:
    if not isinstance(condition, Expr):
        return then if condition else otherwise
    if isinstance(then, Expr) and then.op == "choice" and then.args[0] is condition:
        then = then.args[1]
    if isinstance(otherwise, Expr) and otherwise.op == "choice" and otherwise.args[0] is condition:
        otherwise = otherwise.args[2]
    if then == otherwise:
        return then
    if (then, otherwise) == (1, 0):
        return condition
    if (simpler := _choice_on_own_options(condition, then, otherwise)) is not None:
        return simpler
    (low, high), (other_low, other_high) = bounds(then), bounds(otherwise)
    return atom("choice", (condition, then, otherwise), min(low, other_low), max(high, other_high))


def _choice_on_own_options(condition: Expr, then: Dim, otherwise: Dim) -> Dim | None:
    """A choice that only compares its two options is one of them, or their minimum or maximum."""
    if condition.op not in ("is_zero", "not_negative"):
        return None
    gap, tested = then - otherwise, condition.args[0]
    if condition.op == "is_zero":
        return otherwise if tested in (gap, -gap) else None
    if tested in (gap, gap - 1):
        return maximum(then, otherwise)
    return minimum(then, otherwise) if tested in (-gap, -gap - 1) else None


def truncating_divide(a: Dim, b: Dim) -> Dim:
    """Division that rounds toward zero, as in C."""
    if b == 0:
        return 0
    if never_negative(b):
        return choice(not_negative(a), a // b, -(-a // b))
    return choice(not_negative(a * b), a // b, -(-a // b))
