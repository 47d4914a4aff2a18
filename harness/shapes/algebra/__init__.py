"""A small, canonical integer algebra. Symbols carry their ranges, which every operation uses to simplify."""

from harness.shapes.algebra.choices import (
    at_most,
    both,
    choice,
    either,
    equal,
    maximum,
    minimum,
    negate,
    truncating_divide,
)
from harness.shapes.algebra.division import ceil_divide, floor_divide
from harness.shapes.algebra.expr import Dim, Expr, bounds, is_known, product, symbol, symbols, total
from harness.shapes.algebra.program import Program, bounds_within, evaluate, substitute
from harness.shapes.algebra.proofs import provably_at_most, provably_equal

__all__ = [
    "Dim",
    "Expr",
    "Program",
    "at_most",
    "both",
    "bounds",
    "bounds_within",
    "ceil_divide",
    "choice",
    "either",
    "equal",
    "evaluate",
    "floor_divide",
    "is_known",
    "maximum",
    "minimum",
    "negate",
    "product",
    "provably_at_most",
    "provably_equal",
    "substitute",
    "symbol",
    "symbols",
    "total",
    "truncating_divide",
]
