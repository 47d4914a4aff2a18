"""Proving inequalities over the ranges. True is certain; False means only that no proof was found."""

from harness.shapes.algebra.expr import Dim, Expr, Terms, bounds, from_terms, memoised, product, total

# How many atoms one proof may open. The work grows exponentially with it.
_EFFORT = 5
_MOST_ATOMS = 8


def provably_at_most(a: Dim, b: Dim) -> bool:
    if a is b or bounds(a)[1] <= bounds(b)[0]:
        return True
    return never_negative(b - a)


def provably_equal(a: Dim, b: Dim) -> bool:
    return a == b or (provably_at_most(a, b) and provably_at_most(b, a))


def never_negative(dim: Dim) -> bool:
    return _prove(dim, _EFFORT) if isinstance(dim, Expr) else dim >= 0


@memoised
def _prove(dim: Dim, effort: int) -> bool:
    if not isinstance(dim, Expr):
        return dim >= 0
    if dim.low >= 0:
        return True
    atoms = dim.atoms
    if dim.high < 0 or effort == 0 or len(atoms) > _MOST_ATOMS:
        return False
    if len(dim.terms) - (() in dim.terms) == 1 and dim.depth <= 1 and dim.op == "sum":
        return False  # One product of symbols: its bounds are tight.
    # Opening the outermost atom first lets what is inside it cancel against the others.
    openable = [part for part in atoms if part.op in ("min", "max", "choice", "floor_divide")]
    for part in sorted(openable, key=lambda part: -part.depth)[:2]:
        if _prove_by_opening(dim, part, effort - 1):
            return True
    return _grows_from_lowest_corner(dim)


def linear_in(dim: Expr, part: Expr) -> tuple[Dim, Dim] | None:
    """The slope and the rest, if `dim` is `slope * part + rest`. Other atoms may still hold `part`."""
    slope: Terms = {}
    rest: Terms = {}
    for monomial, factor in dim.terms.items():
        count = monomial.count(part)
        if count > 1:
            return None
        (slope if count else rest)[tuple(each for each in monomial if each is not part)] = factor
    return from_terms(slope), from_terms(rest)


def _prove_by_opening(dim: Expr, part: Expr, effort: int) -> bool:
    if (line := linear_in(dim, part)) is None:
        return False
    slope, rest = line
    rising, falling = bounds(slope)[0] >= 0, bounds(slope)[1] <= 0
    if part.op == "floor_divide":
        numerator, divisor = part.args
        if not isinstance(divisor, int) or not (rising or falling):
            return False
        worst = numerator - (divisor - 1) if rising else numerator
        # An integer is at least 0 as soon as it is above -1.
        return _prove(slope * worst + divisor * rest + (divisor - 1), effort)
    options = part.args[1:] if part.op == "choice" else part.args
    one_is_enough = (part.op == "max" and rising) or (part.op == "min" and falling)
    proofs = (_prove(slope * option + rest, effort) for option in options)
    return any(proofs) if one_is_enough else all(proofs)


def _grows_from_lowest_corner(dim: Expr) -> bool:
    """Whether no coefficient is negative once each atom counts from its lower bound, as in `a*b - b`."""
    if not 1 < max(map(len, dim.terms)) <= 4:
        return False
    shifted = total(
        factor * product(each + each.low for each in monomial) for monomial, factor in dim.terms.items()
    )
    if not isinstance(shifted, Expr):
        return shifted >= 0
    return min(shifted.terms.values()) >= 0 and set(shifted.atoms) <= set(dim.atoms)
