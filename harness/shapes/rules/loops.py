"""Loop and Scan."""

from collections.abc import Sequence

import onnx_ir as ir

from harness.shapes.algebra import (
    Dim,
    Expr,
    at_most,
    both,
    choice,
    is_known,
    maximum,
    minimum,
    substitute,
    symbols,
)
from harness.shapes.algebra.proofs import linear_in
from harness.shapes.call import LARGEST_DIM, Call, ShapeError
from harness.shapes.rules.carrying import Carried
from harness.shapes.rules.table import rule
from harness.shapes.scope import Scope
from harness.shapes.tensor import BOOL, INT64, Tensor

_TRUE = Tensor(BOOL, (), (1,))


@rule("Loop")
def loop(call: Call) -> Sequence[Tensor]:
    inference, graph = call.scope.inference, call.attributes["body"]
    limit: Dim | None = None
    if call.has(0):
        (limit,) = call.integers(0)
        limit = maximum(limit, 0) if is_known(limit) else inference.size_for(call, limit)
    starts: Dim = 1
    if call.has(1):
        starts = (call.input(1).values or (call.fresh(1),))[0]
    enters = both(starts, 1 if limit is None else at_most(1, limit))
    initial = [call.input(index) for index in range(2, len(call.inputs))]
    carried = Carried(call, initial)
    trip = call.fresh(None if limit is None else maximum(limit - 1, 1), kind="iteration")

    def run(state: Sequence[Tensor]) -> Scope:
        return inference.enter(call, graph, [Tensor(INT64, (), (trip,)), _TRUE, *state], enters)

    try:
        body = carried.solve(run, trip)
    except ShapeError:
        if enters == 1:
            raise
        call.record(1 - enters)
        call.scope.bodies[call.node] = [
            Scope(inference, graph, call.scope.opsets, call.scope, runs=0, guard=0)
        ]
        return initial
    goes_on, *outputs = body.outputs
    trips = choice(starts, _trip_count(call, limit, goes_on, trip, carried), 0)
    _finish(call, body, trip, trips)
    stacked = [_stacked(call, each, 0, trips, carried) for each in outputs[len(initial) :]]
    empty = [
        _when_never_run(call, each, trips, value)
        for each, value in zip(stacked, graph.outputs[1 + len(initial) :], strict=True)
    ]
    return *carried.after(trips), *empty


def _trip_count(call: Call, limit: Dim | None, goes_on: Tensor, trip: Dim, carried: Carried) -> Dim:
    """How many trips a loop makes, given that its condition holds at the start."""
    most = LARGEST_DIM if limit is None else limit
    condition = goes_on.values[0] if goes_on.values else None
    if condition is not None and carried.is_invariant(condition):
        return choice(condition, call.fresh() if limit is None else limit, minimum(1, most))
    tests = condition.args if isinstance(condition, Expr) and condition.op == "min" else (condition,)
    counts = [count for test in tests if (count := _trips_while(test, trip, carried)) is not None]
    if len(counts) == len(tests):
        return minimum(*counts, most)
    return call.fresh(limit, least=int(at_most(1, most) == 1))


def _trips_while(test: Dim | None, trip: Dim, carried: Carried) -> Dim | None:
    if not isinstance(test, Expr) or test.op != "not_negative" or not isinstance(trip, Expr):
        return None
    slope, rest = linear_in(test.args[0], trip) or (0, 0)
    if not isinstance(slope, int) or slope >= 0 or not carried.is_invariant(rest):
        return None
    # The last trip is the first at which `rest + slope * trip` is negative.
    return maximum(rest // -slope + 2, 1)


def _finish(call: Call, body: Scope, trip: Dim, trips: Dim) -> None:
    body.runs, body.iteration = trips, trip if isinstance(trip, Expr) else None
    call.scope.bodies[call.node] = [body]
    if body.iteration is None:
        return
    # What the body demands on every trip, it demands on the first and on the last.
    name = body.iteration.args[0]
    demands = call.scope.inference.findings.demands
    for demand in [each for each in demands.values() if not each.condition.known]:
        if name in symbols(demand.condition):
            del demands[demand.condition]
            for number in (0, maximum(trips - 1, 0)):
                condition = substitute(demand.condition, {name: number})
                call.require(condition, "node {!r} in its body fails on trip {}", demand.node, number)


def _stacked(call: Call, each: Tensor, axis: int, trips: Dim, carried: Carried) -> Tensor:
    if each.dims is None:
        return Tensor(each.dtype)
    dims = [dim if carried.is_invariant(dim) else call.fresh() for dim in each.dims]
    dims.insert(call.axis(axis, len(dims) + 1), trips)
    return Tensor(each.dtype, tuple(dims))


def _when_never_run(call: Call, stacked: Tensor, trips: Dim, output: ir.Value) -> Tensor:
    """After no trips, onnxruntime shapes an output by what it could infer when loading, which varies."""
    ran = at_most(1, trips)
    if ran == 1 or stacked.dims is None:
        return stacked
    declared = (
        output.shape if output.shape is not None and len(output.shape) == len(stacked.dims) - 1 else None
    )
    if declared is None and ran == 0:
        return Tensor(stacked.dtype)
    dims = [
        dim
        if declared is not None and declared[axis] == dim
        else choice(ran, dim, call.fresh(kind="unresolved"))
        for axis, dim in enumerate(stacked.dims[1:])
    ]
    return Tensor(stacked.dtype, (trips, *dims))


@rule("Scan")
def scan(call: Call) -> Sequence[Tensor]:
    if call.opset < 9:
        return _batched_scan(call)
    return _scan(call, [call.input(index) for index in range(len(call.inputs))])


def _batched_scan(call: Call) -> Sequence[Tensor]:
    """In opset 8, every input and output has a batch axis in front."""
    indices = range(1, len(call.inputs))
    outputs = _scan(call, [call.like(index, call.dims(index)[1:]) for index in indices])
    batch = call.dims(1)[0]
    call.scope.bodies[call.node][0].runs *= batch
    return [Tensor(each.dtype, None if each.dims is None else (batch, *each.dims)) for each in outputs]


def _scan(call: Call, inputs: list[Tensor]) -> Sequence[Tensor]:
    count = call.attributes["num_scan_inputs"]
    state, scanned = inputs[:-count], inputs[-count:]
    trips: Dim | None = None
    slices = []
    for tensor, listed in zip(scanned, call.attribute("scan_input_axes") or (0,) * count, strict=True):
        if tensor.dims is None:
            slices.append(Tensor(tensor.dtype))
            continue
        dims = list(tensor.dims)
        length = dims.pop(call.axis(listed, len(dims)))
        trips = length if trips is None else call.same(trips, length, "scanned lengths")
        slices.append(Tensor(tensor.dtype, tuple(dims)))
    trips = call.fresh(kind="unresolved") if trips is None else trips
    # The state keeps its shape, but not its values.
    state = [Tensor(each.dtype, each.dims) for each in state]
    carried = Carried(call, state)
    body = call.scope.inference.enter(call, call.attributes["body"], [*state, *slices])
    body.runs = trips
    call.scope.bodies[call.node] = [body]
    for before, after in zip(state, body.outputs, strict=False):
        if before.dims is not None and after.dims is not None:
            for a, b in zip(before.dims, after.dims, strict=False):
                call.same(a, b, "the state's dims")
    outputs = body.outputs[len(state) :]
    axes = call.attribute("scan_output_axes") or (0,) * len(outputs)
    return *state, *(
        _stacked(call, each, axis, trips, carried) for each, axis in zip(outputs, axes, strict=True)
    )
