"""Numpy-style broadcasting of symbolic dims."""

from collections.abc import Iterable
from itertools import zip_longest

from harness.shapes.algebra import (
    Dim,
    Expr,
    bounds,
    choice,
    either,
    equal,
    is_known,
    maximum,
    provably_at_most,
)
from harness.shapes.algebra.choices import complexity
from harness.shapes.call import Call
from harness.shapes.tensor import Dims


def broadcast(call: Call, shapes: Iterable[Dims]) -> Dims:
    result: Dims = ()
    for dims in shapes:
        if not result:
            result = dims
        elif dims and dims != result:
            pairs = zip_longest(reversed(result), reversed(dims), fillvalue=1)
            result = tuple(broadcast_dim(call, a, b) for a, b in pairs)[::-1]
    return result


def broadcast_dim(call: Call, a: Dim, b: Dim) -> Dim:
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    for result, operand in ((a, b), (b, a)):
        if _was_broadcast_from(result, operand):
            return result
    a_is_one, b_is_one = equal(a, 1), equal(b, 1)
    if a_is_one == b_is_one:
        return call.same(a, b, "broadcast dims")
    call.record(either(equal(a, b), _stretches(a, b), _stretches(b, a)))
    if a_is_one == 0 or b_is_one == 0:
        return a if a_is_one == 0 else b
    if bounds(a)[0] >= 1 and bounds(b)[0] >= 1 and is_known(a) == is_known(b):
        return maximum(a, b)
    # 1 against 0 gives 0. Testing the simpler dim lets a point decide even if the other depends on data.
    simpler, other = sorted((a, b), key=complexity)
    return choice(equal(simpler, 1), other, simpler)


def _was_broadcast_from(result: Dim, operand: Dim) -> bool:
    """Meeting the same dim again, layer after layer, changes nothing."""
    if not isinstance(result, Expr) or result.op != "choice":
        return False
    return operand in result.args[1:] and result.args[0] == equal(result.args[2], 1)


def _stretches(a: Dim, b: Dim) -> Dim:
    """The condition that `a` is 1, unless `b` would then be 1 too."""
    return 0 if bounds(b)[0] >= 1 and provably_at_most(b, a) else equal(a, 1)


def broadcast_onto(call: Call, dims: Dims | None, target: Dims) -> None:
    """Demand that `dims` broadcast to `target`, which does not change."""
    for a, b in zip(reversed(dims or ()), reversed(target), strict=False):
        if a not in (1, b):
            call.require(either(equal(a, b), equal(a, 1)), "dim {} does not broadcast to {}", a, b)
