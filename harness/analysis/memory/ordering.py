"""Choosing an order of the nodes that keeps few bytes live.

The best order is NP-hard to find. A few orders that each take linear time are tried, and the one with the
lowest peak wins. The file's own order is among them, so the choice is never worse than that.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.analysis.memory.tasks import Routine, lifetimes, live_bytes, steps_of


def choose_order(routine: Routine, sizes: Sequence[int], tiny: int) -> None:
    """Set the order of `routine` and of its subgraphs. Buffers of up to `tiny` bytes count as free."""
    for task in routine.tasks:
        for body in task.bodies:
            choose_order(body, sizes, tiny)

    def peak(order: Sequence[int]) -> int:
        return max(live_bytes(lifetimes(routine, steps_of(routine, order), sizes).spans))

    routine.order = min(dict.fromkeys(map(tuple, _candidates(routine, sizes, tiny))), key=peak)


def _candidates(routine: Routine, sizes: Sequence[int], tiny: int) -> Iterator[Sequence[int]]:
    written = [sum([sizes[buffer] for buffer in task.writes]) for task in routine.tasks]
    as_filed = range(len(routine.tasks))
    yield as_filed
    by_depth = _on_demand(routine, _depths(routine))
    by_appetite = _on_demand(routine, _appetites(routine, written))
    for order in dict.fromkeys(map(tuple, (as_filed, by_depth, by_appetite))):
        yield _Releasing(routine, sizes, written, tiny).follow(order)


def _depths(routine: Routine) -> list[int]:
    depths: list[int] = []
    for task in routine.tasks:
        depths.append(1 + max([depths[needed] for needed in task.needs], default=0))
    return depths


def _appetites(routine: Routine, written: Sequence[int]) -> list[int]:
    """The bytes that working out each task takes beyond its result, were the graph a tree (Sethi-Ullman)."""
    appetites: list[int] = []
    for task in routine.tasks:
        held = peak = 0
        for needed in sorted(task.needs, key=appetites.__getitem__, reverse=True):
            held += written[needed]
            peak = max(peak, held + appetites[needed])
        appetites.append(max(peak - written[len(appetites)], held))
    return appetites


def _on_demand(routine: Routine, urgency: Sequence[int]) -> list[int]:
    """Depth first from the results: a task runs only when something waits for it, most urgent first."""
    needed = {index for task in routine.tasks for index in task.needs}
    stack = [index for index in reversed(range(len(routine.tasks))) if index not in needed]
    order, seen = [], set()
    while stack:
        index = stack.pop()
        if index < 0:
            order.append(~index)
        elif index not in seen:
            seen.add(index)
            stack.append(~index)
            stack += sorted(routine.tasks[index].needs, key=lambda each: (urgency[each], -each))
    return order


class _Releasing:
    """Follows an order, but runs a task at once when it frees at least as much as it takes."""

    def __init__(self, routine: Routine, sizes: Sequence[int], written: Sequence[int], tiny: int) -> None:
        self.tasks, self.sizes, self.written, self.tiny = routine.tasks, sizes, written, tiny
        self.waiting = [len(task.needs) for task in self.tasks]
        self.followers: list[list[int]] = [[] for _ in self.tasks]
        self.readers: defaultdict[int, set[int]] = defaultdict(set)
        for index, task in enumerate(self.tasks):
            for needed in task.needs:
                self.followers[needed].append(index)
            for buffer in task.reads:
                self.readers[buffer].add(index)
        self.kept = set(routine.outputs)
        self.freed = [0] * len(self.tasks)
        for buffer in self.readers:
            self._note_last_reader(buffer)

    def follow(self, order: Sequence[int]) -> list[int]:
        done: dict[int, None] = {}
        for planned in order:
            due = [planned]
            while due:
                index = due.pop()
                if index not in done:
                    done[index] = None
                    due += [each for each in self._run(index) if not self.waiting[each] and self._pays(each)]
        return list(done)

    def _run(self, index: int) -> list[int]:
        """The tasks for which running this one changes something."""
        affected = self.followers[index]
        for follower in affected:
            self.waiting[follower] -= 1
        for buffer in self.tasks[index].reads:
            self.readers[buffer].discard(index)
            affected += self._note_last_reader(buffer)
        return affected

    def _note_last_reader(self, buffer: int) -> list[int]:
        if len(self.readers[buffer]) != 1 or buffer in self.kept:
            return []
        (reader,) = self.readers[buffer]
        self.freed[reader] += self.sizes[buffer]
        return [reader]

    def _pays(self, index: int) -> bool:
        if self.written[index] <= self.freed[index]:
            return True
        # A late Shape node would hold a large tensor for the sake of a few bytes.
        reads = self.tasks[index].reads
        return self.written[index] <= self.tiny and any(self.sizes[buffer] > self.tiny for buffer in reads)
