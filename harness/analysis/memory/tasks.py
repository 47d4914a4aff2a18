"""A graph as the planner sees it: tasks that read and write numbered buffers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple


@dataclass(slots=True, eq=False)
class Task:
    name: str
    reads: list[int]  # each buffer once, with those that its bodies capture
    writes: list[int]
    needs: list[int] = field(default_factory=list)  # the tasks of its routine that must run first
    may_overwrite: Sequence[int] = ()  # buffers that `writes[0]` may replace, once they are spent
    bodies: Sequence["Routine"] = ()


@dataclass(slots=True)
class Routine:
    """The main graph or a subgraph. `tasks` are in a valid order; `order` is the chosen one."""

    name: str
    inputs: list[int]
    tasks: list[Task]
    outputs: list[int]
    order: Sequence[int] = ()


class Span(NamedTuple):
    """Bytes that are in use from the first step to the last, both included."""

    size: int
    first: int
    last: int


@dataclass
class Lifetimes:
    spans: list[Span]
    span_of: dict[int, int]  # buffers that replace one another share a span
    steps_of_buffer: dict[int, tuple[int, int]]  # the first and the last
    overwrites: dict[int, int]


def steps_of(routine: Routine, order: Iterable[int]) -> list[Task]:
    """The tasks in `order`, with each subgraph laid out between a step to enter it and one to leave it.

    A body may run many times. So all that its node reads or writes, and the body's own inputs, stay live
    until it is left.
    """
    steps = []
    for index in order:
        task = routine.tasks[index]
        if not task.bodies:
            steps.append(task)
        for position, body in enumerate(task.bodies):
            steps.append(Task(f"{body.name}:enter", [], body.inputs + ([] if position else task.writes)))
            steps += steps_of(body, body.order)
            steps.append(
                Task(f"{body.name}:leave", task.reads + task.writes + body.inputs + body.outputs, [])
            )
    return steps


def lifetimes(routine: Routine, steps: Sequence[Task], sizes: Sequence[int]) -> Lifetimes:
    """When the buffers that `routine` owns are live. An output takes its input's place where it may."""
    last_read = {buffer: step for step, task in enumerate(steps) for buffer in task.reads}
    last_read.update(dict.fromkeys(routine.outputs, len(steps)))
    final = max(len(steps) - 1, 0)
    spans = [Span(sizes[buffer], 0, min(last_read.get(buffer, 0), final)) for buffer in routine.inputs]
    span_of = {buffer: index for index, buffer in enumerate(routine.inputs)}
    steps_of_buffer = {buffer: (0, spans[index].last) for buffer, index in span_of.items()}
    overwrites = {}
    for step, task in enumerate(steps):
        for buffer in task.writes:
            last = min(last_read.get(buffer, step), final)
            steps_of_buffer[buffer] = step, last
            for spent in task.may_overwrite if buffer == task.writes[0] else ():
                if last_read[spent] == step and spent in span_of:
                    overwrites[buffer] = spent
                    index = span_of[buffer] = span_of[spent]
                    spans[index] = Span(max(spans[index].size, sizes[buffer]), spans[index].first, last)
                    break
            else:
                span_of[buffer] = len(spans)
                spans.append(Span(sizes[buffer], step, last))
    return Lifetimes(spans, span_of, steps_of_buffer, overwrites)


def live_bytes(spans: Sequence[Span]) -> list[int]:
    """The bytes that are live at each step."""
    changes = [0] * (max((span.last for span in spans), default=0) + 2)
    for size, first, last in spans:
        changes[first] += size
        changes[last + 1] -= size
    return list(accumulate(changes))[:-1]
