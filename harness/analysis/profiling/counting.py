"""What each node computes and holds, as formulas in the dims."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.analysis.profiling.arithmetic import ARITHMETIC_RULES
from harness.analysis.profiling.layers import LAYERS, weight_elements
from harness.analysis.profiling.parameters import Claims, data_inputs
from harness.analysis.profiling.products import PRODUCT_RULES
from harness.analysis.sites import Body, Operand, Site, UncountableError
from harness.graph.inputs import Point
from harness.shapes import Dim, custom_cost
from harness.shapes.algebra import (
    ceil_divide,
    evaluate,
    is_known,
    maximum,
    minimum,
    substitute,
    symbols,
    total,
)
from harness.shapes.custom import CUSTOM_OPERATORS

COUNTS = ("macs", "other_ops", "params", "weight_bytes", "activation_bytes")
_RUNS_ITS_BODIES = ("If", "Loop", "Scan", "SequenceMap")
_MOST_TRIPS_SUMMED = 10_000


@dataclass(slots=True)
class Counted:
    site: Site
    around: tuple[Body, ...]
    counts: dict[str, Dim | None]  # by the names in COUNTS; None where `cause` says why
    cause: str | None = None
    holds_everywhere: bool = True  # False if the counts are for this point alone


def count_sites(graph: Body, point: Point) -> Iterator[Counted]:
    claims = Claims()
    results = set(graph.outputs)
    for site, around in graph.walk():
        counted = Counted(site, around, dict.fromkeys(COUNTS))
        try:
            _count_weights(counted, claims, results)
            written = _bytes([operand for operand in site.outputs if not operand.is_weight])
            counted.counts["activation_bytes"] = _in_one_run(written, around)
        except UncountableError as error:
            counted.cause = str(error)
        try:
            _count_arithmetic(counted, point)
        except UncountableError as error:
            counted.cause = str(error)
        if counted.cause and any(
            body.runs is not None and evaluate(body.runs, point) == 0 for body in around
        ):
            counted.counts = {name: 0 if count is None else count for name, count in counted.counts.items()}
            counted.holds_everywhere = any(body.runs == 0 for body in around)
        yield counted


def _in_one_run(size: Dim, around: Sequence[Body]) -> Dim:
    """Of a loop, the last trip is counted. A body that does not run writes nothing."""
    for body in around:
        if body.runs is not None and is_known(body.runs):
            if body.scope.iteration is not None:
                size = substitute(size, {body.scope.iteration.args[0]: maximum(body.runs - 1, 0)})
            size *= minimum(body.runs, 1)
    return size


def _count_weights(counted: Counted, claims: Claims, results: set[Operand]) -> None:
    site = counted.site
    if site.outputs and site.outputs[0].is_weight:  # They go to the layer that it feeds, if there is one.
        read = data = [operand for operand in site.outputs if operand in results]
    elif not site.bodies and not any(operand.is_weight for operand in site.reads):
        read = data = []
    else:
        returned = [operand for body in site.bodies for operand in body.outputs]
        read = [operand for operand in site.inputs if operand is not None] + returned
        data = data_inputs(site) + returned
    counted.counts["weight_bytes"] = _bytes(claims.stored(read))
    counted.counts["params"] = sum(_parameters(site, operand) for operand in claims.parameters(data))


def _parameters(site: Site, operand: Operand) -> Dim:
    layer = LAYERS.get(site.op)
    if layer is not None and layer.kind == "packed" and operand is site.input(1):
        return weight_elements(site, layer, 1)
    return operand.elements


def _bytes(operands: Sequence[Operand]) -> Dim:
    size: Dim = 0
    for operand in operands:
        if not operand.name:
            continue
        elements, bits = operand.elements, operand.bits
        if bits is None:
            raise UncountableError(f"the elements of {operand.name!r} have no known size")
        size += ceil_divide(elements * bits, 8) if bits % 8 else elements * (bits // 8)
    return size


def _count_arithmetic(counted: Counted, point: Point) -> None:
    site, counts = counted.site, counted.counts
    macs: Dim
    other: Dim
    if site.op in _RUNS_ITS_BODIES:
        macs = other = 0
    elif (site.node.domain, site.node.op_type) in CUSTOM_OPERATORS and (
        cost := custom_cost(site.scope.call(site.node))
    ):
        macs, other = cost
    elif site.op in PRODUCT_RULES:
        macs, other = PRODUCT_RULES[site.op](site)
    elif site.op in ARITHMETIC_RULES:
        counts["macs"] = 0  # whatever its shapes
        macs, other = 0, ARITHMETIC_RULES[site.op](site)
    else:
        raise UncountableError(f"{site.op} has no cost rule")
    counts["macs"] = over_all_runs(macs, counted, point)
    counts["other_ops"] = over_all_runs(other, counted, point)


def over_all_runs(count: Dim, counted: Counted, point: Point) -> Dim:
    for body in counted.around:
        if count == 0:
            break
        if body.runs is None:
            raise UncountableError(f"how often {body.name!r} runs is unknown")
        iteration = body.scope.iteration
        if iteration is None or iteration.args[0] not in symbols(count):
            count *= body.runs
            continue
        trips = evaluate(body.runs, point)
        if trips is None or trips > _MOST_TRIPS_SUMMED:
            raise UncountableError(f"its work changes with the trips of {body.name!r}")
        count = total(substitute(count, {iteration.args[0]: trip}) for trip in range(trips))
        counted.holds_everywhere = False
    return count
