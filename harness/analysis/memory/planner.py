"""Putting all of a model's activations in one arena."""

from collections.abc import Mapping

from harness.analysis.memory.lowering import Lowering
from harness.analysis.memory.ordering import choose_order
from harness.analysis.memory.packing import pack
from harness.analysis.memory.plan import ALIGNMENT, Plan, Row
from harness.analysis.memory.sizes import Sizer, planned_ranges
from harness.analysis.memory.tasks import Lifetimes, Task, lifetimes, live_bytes, steps_of
from harness.analysis.operators import RESHAPES
from harness.analysis.sites import Body, Operand, expand
from harness.errors import InputError, suggest
from harness.graph.inputs import Point
from harness.shapes import Engine


def plan_memory(
    engine: Engine,
    point: Point | None = None,
    *,
    bounds: Mapping[str, int] | None = None,
    in_place: bool = True,
    alignment: int = ALIGNMENT,
) -> Plan:
    """A plan for `point`, and for the whole range of each dim that the point leaves out.

    `bounds` gives the most elements of data-dependent tensors. `in_place=False` gives every tensor bytes of
    its own while it lives: nothing works in place, and no reshape is a view.
    """
    if alignment < 1 or alignment & (alignment - 1):
        raise InputError(f"the alignment must be a power of two, not {alignment}")
    ranges = planned_ranges(engine, point)
    if all(low == high for low, high in ranges.values()):
        engine = engine.case(point)
    graph, bounds = expand(engine), bounds or {}
    sizer = Sizer(engine, ranges)
    _apply_bounds(sizer, graph, bounds)
    lowering = Lowering(engine, sizer, alignment, in_place)
    routine = lowering.routine(graph)
    choose_order(routine, lowering.sizes, alignment)
    steps = steps_of(routine, routine.order)
    lives = lifetimes(routine, steps, lowering.sizes)
    offsets = pack(lives.spans)
    rows = _rows(lowering, steps, lives, offsets)
    return Plan(
        ranges=ranges,
        bounds=dict(bounds),
        alignment=alignment,
        arena_bytes=max((row.offset + row.size for row in rows), default=0),
        lower_bound_bytes=max(live_bytes(lives.spans)),
        naive_bytes=sum(row.size for row in rows),
        constant_bytes=_constant_bytes(lowering, sizer),
        steps=[step.name for step in steps],
        rows=rows,
        views={view.name: source.name for view, source in lowering.views.items()},
        overwrites=_overwrites(lowering, lives),
        outside=lowering.outside,
        constants=[operand.name for operand in lowering.constants],
    )


def activations(graph: Body) -> dict[str, Operand]:
    """Every input and node output by name, those in subgraphs too."""
    operands = list(graph.inputs)
    for site, _ in graph.walk():
        operands += site.outputs + [operand for body in site.bodies for operand in body.inputs]
    return {operand.name: operand for operand in operands if operand.name}


def _apply_bounds(sizer: Sizer, graph: Body, bounds: Mapping[str, int]) -> None:
    operands = activations(graph) if bounds else {}
    for name, elements in bounds.items():
        if name not in operands:
            raise InputError(f"there is a bound for {name!r}, but no such tensor; {suggest(name, operands)}")
        if not isinstance(elements, int) or elements < 0:
            raise InputError(f"the bound for {name!r} must be a number of elements, not {elements!r}")
        sizer.bound(operands[name], elements)


def _rows(lowering: Lowering, steps: list[Task], lives: Lifetimes, offsets: list[int]) -> list[Row]:
    """A tensor lives until its bytes are last read, under any name."""
    step_of = {task: step for step, task in enumerate(steps)}
    rows = []
    for operand, buffer in lowering.buffer_of.items():
        first, last = lives.steps_of_buffer[buffer]
        if operand in lowering.views and operand.producer is not None:
            first = step_of[lowering.task_of[operand.producer]]
        rows.append(Row(operand.name, offsets[lives.span_of[buffer]], lowering.sizes[buffer], first, last))
    return sorted(rows, key=lambda row: row.first_step)


def _overwrites(lowering: Lowering, lives: Lifetimes) -> dict[str, str]:
    return {
        site.outputs[0].name: next(each.name for each in site.reads if lowering.buffer_of.get(each) == spent)
        for site, task in lowering.task_of.items()
        if task.writes and (spent := lives.overwrites.get(task.writes[0])) is not None
    }


def _constant_bytes(lowering: Lowering, sizer: Sizer) -> int:
    """Of the constants that steps read and that the file does not hold as they are."""
    made = set()
    for operand in {operand for site in lowering.task_of for operand in site.reads if operand.is_fixed}:
        while operand.producer is not None and operand.producer.op in RESHAPES:
            operand = operand.producer.input(0)
        if not operand.is_stored:
            made.add(operand)
    return sum(operand.bytes_for(sizer.elements(operand)) or 0 for operand in made)
