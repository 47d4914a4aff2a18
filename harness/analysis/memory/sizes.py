"""The most elements that a tensor has anywhere in a box of points. Never too few."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from harness.analysis.sites import Operand
from harness.errors import InputError, suggest
from harness.graph.inputs import DEFAULT_RANGE, Point
from harness.shapes import Dim, Engine, Expr
from harness.shapes.algebra import Program, bounds, evaluate, is_known, product, substitute, symbol, symbols

_MOST_POINTS_TRIED = 1 << 22
# What only the integer types limit is not bounded in any useful sense.
_UNBOUNDED = DEFAULT_RANGE[1]

Dims = tuple[Dim, ...]


def planned_ranges(engine: Engine, point: Point | None) -> dict[str, tuple[int, int]]:
    """The engine's ranges, cut down to the sizes that `point` gives."""
    point = point or {}
    free = [name for name, (low, high) in engine.ranges.items() if low < high and name not in point]
    if not free:
        return {name: (size, size) for name, size in engine.check(point).items()}
    ranges = dict(engine.ranges)
    for name, size in point.items():
        if name not in ranges:
            raise InputError(f"the model has no dim {name!r}; {suggest(name, free)}")
        if not isinstance(size, int | np.integer) or not ranges[name][0] <= size <= ranges[name][1]:
            raise InputError(f"{name}={size!r} is outside its range, {ranges[name][0]} to {ranges[name][1]}")
        ranges[name] = int(size), int(size)
    if endless := [name for name in free if ranges[name] == DEFAULT_RANGE]:
        raise InputError(f"a memory plan needs a size or a range for {', '.join(map(repr, endless))}")
    fixed = {name: low for name, (low, high) in ranges.items() if low == high}
    for demand in engine.conditions:
        if evaluate(demand.condition, fixed) == 0:
            raise InputError(f"no plan holds at {dict(point)}: node {demand.node!r} needs {demand.condition}")
    return ranges


class Sizer:
    def __init__(self, engine: Engine, ranges: Mapping[str, tuple[int, int]]) -> None:
        self._engine = engine
        self._unknowns = engine.unknowns
        # Where a rank depends on the point, only the engines for the two cases know the shapes.
        self._cases = [Sizer(case, ranges) for case in engine.fork[1:]] if engine.fork else []
        self._fixed = {name: low for name, (low, high) in ranges.items() if low == high}
        self._caps: dict[str, int] = {}  # on data-dependent symbols, from the user's bounds
        self._bound_of_size: dict[Dim, int] = {}
        self._bound_of_name: dict[str, int] = {}
        self._narrowed: dict[Dim, Dim] = {}
        self._most: dict[Dims, int] = {}

    def bound(self, operand: Operand, elements: int) -> None:
        """Take the user's word on a data-dependent tensor. Its symbols carry that on to other tensors."""
        dims = operand.tensor.dims
        if dims is not None and all(is_known(self.narrow(dim)) for dim in dims):
            return
        self._bound_of_name[operand.name] = elements
        if dims is None or operand.depth:  # A subgraph that does not run promises nothing about the rest.
            return
        self._bound_of_size[product(dims)] = elements
        for name, each in symbols(*map(self.narrow, dims)).items():
            if not each.known:
                self._caps[name] = _largest_allowed(each, [self.narrow(dim) for dim in dims], elements)
                self._narrowed.clear()
                self._most.clear()

    def elements(self, operand: Operand) -> int | None:
        most = self._elements(operand)
        if most is None and self._cases:
            each = [case.elements(case._own(operand)) for case in self._cases]
            return None if None in each else max(filter(None, each), default=0)
        return most

    def _own(self, operand: Operand) -> Operand:
        return replace(operand, tensor=self._engine[operand.value])

    def _elements(self, operand: Operand) -> int | None:
        dims = operand.tensor.dims
        given = self._bound_of_name.get(operand.name)
        if dims is None:
            return given
        most = self.most(dims)
        if given is None and self._bound_of_size:
            given = self._bound_of_size.get(product(dims))
        if given is not None:
            return min(most, given)
        return most if most < _UNBOUNDED or all(is_known(self.narrow(dim)) for dim in dims) else None

    def always_equal(self, first: Operand, second: Operand) -> bool:
        """Whether two tensors have as many elements as each other at every point."""
        a, b = first.tensor.dims, second.tensor.dims
        if a is None or b is None:
            each = [case.always_equal(case._own(first), case._own(second)) for case in self._cases]
            return bool(each) and all(each)
        return a == b or product(map(self.narrow, a)) == product(map(self.narrow, b))

    def most(self, dims: Dims) -> int:
        """The greatest product of `dims`."""
        if dims not in self._most:
            narrow = [*map(self.narrow, dims)]
            groups = _independent([dim for dim in narrow if isinstance(dim, Expr)])
            fixed = (max(dim, 0) for dim in narrow if isinstance(dim, int))
            self._most[dims] = math.prod(fixed) * math.prod(map(_greatest_product, groups))
        return self._most[dims]

    def narrow(self, dim: Dim) -> Dim:
        """`dim` with the fixed sizes put in, and its other symbols limited to the box."""
        if not isinstance(dim, Expr):
            return dim
        if dim not in self._narrowed:
            value = evaluate(dim, self._fixed)
            self._narrowed[dim] = (
                substitute(
                    dim, {name: self._narrow_symbol(name, each) for name, each in symbols(dim).items()}
                )
                if value is None
                else value
            )
        return self._narrowed[dim]

    def _narrow_symbol(self, name: str, own: Expr) -> Dim:
        if own.known:
            return self._fixed.get(name, own)
        high = min(own.high, self._caps.get(name, own.high))
        if name in self._unknowns and (limit := self._unknowns[name].at_most) is not None:
            high = min(high, self.most((limit,)))
        return symbol(name, own.low, max(high, own.low), known=False)


def _largest_allowed(own: Expr, dims: Sequence[Dim], elements: int) -> int:
    """The size of a symbol beyond which `dims` surely hold more than `elements`."""
    name, low, high = own.args[0], own.low, own.high
    while low < high:
        middle = (low + high + 1) // 2
        beyond = {name: symbol(name, middle, own.high, known=False)}
        fewest = math.prod(max(bounds(substitute(dim, beyond))[0], 0) for dim in dims)
        low, high = (middle, high) if fewest <= elements else (low, middle - 1)
    return low


def _independent(dims: Sequence[Dim]) -> list[list[Dim]]:
    """Groups of dims that share no symbol, so that each can be greatest whatever the others are."""
    groups: list[tuple[set[str], list[Dim]]] = []
    for dim in dims:
        names, members = set(symbols(dim)), [dim]
        for group in [group for group in groups if group[0] & names]:
            groups.remove(group)
            names, members = names | group[0], members + group[1]
        groups.append((names, members))
    return [members for _, members in groups]


def _greatest_product(dims: Sequence[Dim]) -> int:
    """Exact if the top corner reaches the interval bound, or all points can be tried. Else that bound."""
    ceiling = math.prod(max(bounds(dim)[1], 0) for dim in dims)
    free = symbols(*dims)
    corner = {name: each.high for name, each in free.items()}
    if math.prod(max(evaluate(dim, corner) or 0, 0) for dim in dims) == ceiling:
        return ceiling
    if math.prod(each.high - each.low + 1 for each in free.values()) > _MOST_POINTS_TRIED or ceiling >= 2**62:
        return ceiling
    axes = np.ix_(*(np.arange(each.low, each.high + 1) for each in free.values()))
    program = Program(dims)
    try:
        slots = program.on_arrays(dict(zip(free, axes, strict=True)))
    except OverflowError:
        return ceiling
    return int(np.max(math.prod(np.maximum(slots[root], 0) for root in program.roots)))
