"""Floor division. A divisor is taken not to be zero: the operator that divides demands that."""

from collections import Counter
from math import gcd

from harness.shapes.algebra.expr import Dim, Expr, Monomial, add, atom, bounds, from_terms, memoised, terms_of

_MOST_DIVISION_STEPS = 64
# Merging nested divisions multiplies their divisors, which must not grow without end.
_LARGEST_MERGED_DIVISOR = 2**64


@memoised
def floor_divide(a: Dim, b: Dim) -> Dim:
    if isinstance(b, Expr):
        return _by_expression(a, b)
    if b == 0:
        return 0
    if not isinstance(a, Expr):
        return a // b
    if b < 0:
        return floor_divide(-a, -b)
    if a.low // b == a.high // b:
        return a.low // b
    whole = {monomial: factor // b for monomial, factor in a.terms.items() if not monomial or factor % b == 0}
    quotient = from_terms(whole)
    return quotient + _of_remainder(add(a, quotient, -b), b)


def ceil_divide(a: Dim, b: Dim) -> Dim:
    return -floor_divide(-a, b)


def _of_remainder(a: Dim, b: int) -> Dim:
    """`a // b`, where b divides no coefficient and the constant term is already reduced."""
    if not isinstance(a, Expr):
        return a // b
    factors = [factor for monomial, factor in a.terms.items() if monomial]
    if (common := gcd(b, *factors)) > 1:
        reduced = from_terms({monomial: factor // common for monomial, factor in a.terms.items()})
        return floor_divide(reduced, b // common)
    if max(factors) < 0:
        return -floor_divide(b - 1 - a, b)
    inner = [part for part in a.atoms if part.op == "floor_divide"]
    if len(inner) == 1 and a.terms.get((inner[0],)) == 1 and _occurs_once(inner[0], a):
        numerator, divisor = inner[0].args
        if isinstance(divisor, int) and divisor * b <= _LARGEST_MERGED_DIVISOR:
            return floor_divide(numerator + divisor * (a - inner[0]), divisor * b)
    return atom("floor_divide", (a, b), a.low // b, a.high // b)


def _occurs_once(part: Expr, whole: Expr) -> bool:
    return sum(part in monomial for monomial in whole.terms) == 1


def _by_expression(a: Dim, b: Expr) -> Dim:
    if (quotient := exact_quotient(a, b)) is not None:
        return quotient
    common = _common_factor(a, b)
    if common != 1:
        top, bottom = exact_quotient(a, common), exact_quotient(b, common)
        if top is not None and bottom is not None:
            return floor_divide(top, bottom)
    low, high = bounds(a)
    if b.low > 0:
        corners = [top // bottom for top in (low, high) for bottom in (b.low, b.high)]
        return atom("floor_divide", (a, b), min(corners), max(corners))
    largest = max(-low, high)
    return atom("floor_divide", (a, b), 0 if low >= 0 and b.low >= 0 else -largest, largest)


def _common_factor(a: Dim, b: Expr) -> Dim:
    terms = [*terms_of(a).items(), *b.terms.items()]
    shared = Counter(terms[0][0])
    for monomial, _ in terms[1:]:
        shared &= Counter(monomial)
    return from_terms({tuple(shared.elements()): gcd(*(factor for _, factor in terms))})


@memoised
def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """The polynomial that gives `a` when multiplied by `b`, if long division finds one."""
    if b == 0:
        return None
    lead, lead_factor = _leading_term(b)
    quotient: Dim = 0
    for _ in range(_MOST_DIVISION_STEPS):
        if a == 0:
            return quotient
        monomial, factor = _leading_term(a)
        rest = Counter(monomial)
        rest.subtract(lead)
        if factor % lead_factor or min(rest.values(), default=0) < 0:
            return None
        term = from_terms({tuple(rest.elements()): factor // lead_factor})
        quotient, a = quotient + term, a - term * b
    return None


def _leading_term(dim: Dim) -> tuple[Monomial, int]:
    return max(terms_of(dim).items(), key=lambda term: (len(term[0]), [each.order for each in term[0]]))
