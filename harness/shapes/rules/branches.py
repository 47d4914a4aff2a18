"""If."""

from collections.abc import Sequence

from harness.shapes.algebra import Dim, Expr, choice, negate
from harness.shapes.call import Call, ShapeError
from harness.shapes.rules import arithmetic
from harness.shapes.rules.sequences import either_sequence
from harness.shapes.rules.table import rule
from harness.shapes.scope import Scope
from harness.shapes.tensor import Tensor, describe_dims


@rule("If")
def if_(call: Call) -> Sequence[Tensor]:
    known = call.input(0).values
    condition = (
        call.decided(known[0]) if known else call.scope.inference.size_for(call, call.node.inputs[0], 1)
    )
    branches: list[Scope] = []
    failures: list[int] = []
    for index, (name, guard) in enumerate((("then_branch", condition), ("else_branch", negate(condition)))):
        graph = call.attributes[name]
        try:
            branches.append(call.scope.inference.enter(call, graph, (), guard))
        except ShapeError:
            # A branch may be one that these shapes never take, such as a squeeze of a dim that is not 1.
            if guard == 1 or failures:
                raise
            failures.append(index)
            branches.append(
                Scope(call.scope.inference, graph, call.scope.opsets, call.scope, runs=0, guard=0)
            )
            call.record(negate(guard))
    call.scope.bodies[call.node] = branches
    if failures:
        return branches[1 if 0 in failures else 0].outputs
    then, otherwise = (branch.outputs for branch in branches)
    if len(then) != len(otherwise):
        raise call.error(f"its branches give {len(then)} and {len(otherwise)} outputs")
    return [
        _merged(call, index, condition, *pair) for index, pair in enumerate(zip(then, otherwise, strict=True))
    ]


def _merged(call: Call, index: int, condition: Dim, then: Tensor, otherwise: Tensor) -> Tensor:
    if then.dtype and otherwise.dtype and then.dtype != otherwise.dtype:
        raise call.error(
            f"output {index} is {then.dtype.name} in the then branch, {otherwise.dtype.name} in the other"
        )
    if not isinstance(condition, Expr):
        return then if condition else otherwise
    dtype = then.dtype or otherwise.dtype
    if then.sequence and otherwise.sequence:
        return Tensor(dtype, sequence=either_sequence(condition, then.sequence, otherwise.sequence))
    if then.dims is None or otherwise.dims is None:
        return Tensor(dtype)
    if len(then.dims) != len(otherwise.dims):
        call.ask_to_decide(condition)
        shapes = f"{describe_dims(then.dims)} or {describe_dims(otherwise.dims)}"
        call.scope.inference.block(call, f"output {index} is {shapes}, so its rank depends on the branch")
        return Tensor(dtype)
    dims = tuple(choice(condition, a, b) for a, b in zip(then.dims, otherwise.dims, strict=True))
    if then.values is None or otherwise.values is None or then.dims != otherwise.dims:
        return Tensor(dtype, dims)
    pairs = zip(then.values, otherwise.values, strict=True)
    values = tuple(
        a if a == b else arithmetic.compute(call, "Where", dtype, condition, a, b) for a, b in pairs
    )
    return Tensor(dtype, dims, None if None in values else values)
