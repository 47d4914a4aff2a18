"""Putting into words, and to use, what a model demands of its inputs."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from harness.graph.inputs import Ranges
from harness.shapes.algebra import Expr, Program, symbols
from harness.shapes.algebra.expr import parts
from harness.shapes.findings import Demand

_MOST_SIZES_TRIED = 1 << 16
_MOST_REMAINDERS = 8


def narrowed(demands: Sequence[Demand], ranges: Ranges) -> dict[str, tuple[tuple[int, int], Demand]]:
    """The dims whose range starts higher than declared, each with the demand that says so."""
    tighter: dict[str, tuple[tuple[int, int], Demand]] = {}
    for demand in demands:
        if demand.condition.op != "not_negative" or not demand.condition.known:
            continue
        tested = demand.condition.args[0]
        dim, low = tested.args[0], -tested.terms.get((), 0)
        if tested.op == "sum" and dim.op == "symbol" and tested == dim - low:
            name = dim.args[0]
            if name not in tighter or low > tighter[name][0][0]:
                tighter[name] = (low, ranges[name][1]), demand
    return tighter


def describe_demands(demands: Sequence[Demand], ranges: Ranges) -> list[str]:
    groups: dict[tuple[str, ...], list[Expr]] = defaultdict(list)
    conditions_met = dict.fromkeys(demand.condition for demand in demands if demand.by_model)
    for condition in conditions_met:
        is_implied = condition.op == "max" and any(option in conditions_met for option in condition.args)
        if not is_implied:
            groups[tuple(sorted(symbols(condition)))].append(condition)
    sentences = []
    for names, conditions in groups.items():
        summary = _summary(names[0], conditions, ranges[names[0]]) if len(names) == 1 else None
        sentences += [_bare(each) for each in conditions] if summary is None else summary
    return sentences


def refusal(demands: Sequence[Demand], broken: int, sizes: Mapping[str, int], ranges: Ranges) -> str:
    demand = demands[broken]
    names = symbols(demand.condition).keys()
    point = ", ".join(f"{name}={sizes[name]}" for name in sizes if name in names)
    if not demand.by_model:
        return (
            f"the formulas of node {demand.node!r} hold only where {_bare(demand.condition)}, "
            f"so not at {point}; declare ranges that include this point"
        )
    related = [each for each in demands if symbols(each.condition).keys() == names] if len(names) == 1 else []
    wanted = "; ".join(describe_demands(related or [demand], ranges)) or _bare(demand.condition)
    return f"the model cannot run at {point}: node {demand.node!r} would fail. It demands: {wanted}"


def _bare(condition: Expr) -> str:
    text = str(condition)
    return text[1:-1] if condition.op in ("min", "max") and text.startswith("(") else text


def _summary(name: str, conditions: list[Expr], limits: tuple[int, int]) -> list[str] | None:
    """The sizes of one dim that meet all conditions, as limits and remainders, if they are that simple."""
    low, high = limits
    last = min(high, low + _MOST_SIZES_TRIED)
    period = _period(conditions)
    if last < high and not _settles_early(conditions, period):
        return None
    sizes = np.arange(low, last + 1)
    program = Program(conditions)
    try:
        slots = program.on_arrays({name: sizes})
    except OverflowError:
        return None
    met = np.logical_and.reduce([slots[root] for root in program.roots])
    allowed = sizes[met]
    if len(allowed) <= 1:
        return [f"{name} is {allowed[0]}" if len(allowed) else f"no {name} from {low} to {high} will do"]
    inner = met[allowed[0] - low : allowed[-1] - low + 1]
    steps = [step for step in range(1, min(period, len(inner) - 1) + 1) if period % step == 0]
    step = next((step for step in steps if np.array_equal(inner[step:], inner[:-step])), None)
    if step is None or len(remainders := np.unique(allowed % step).tolist()) > _MOST_REMAINDERS:
        return None
    fitting = sizes[np.isin(sizes % step, remainders)]
    sentences = [f"{name} is at least {allowed[0]}"] if allowed[0] > fitting[0] else []
    sentences += [f"{name} is at most {allowed[-1]}"] if allowed[-1] < fitting[-1] else []
    if step > 1:
        listed = " or ".join(map(str, remainders))
        sentences.append(
            f"{name} is a multiple of {step}" if listed == "0" else f"{name} % {step} is {listed}"
        )
    return sentences


def _period(conditions: list[Expr]) -> int:
    divisors = [part.args[1] for part in parts(conditions) if part.op == "floor_divide"]
    return math.lcm(*(divisor for divisor in divisors if isinstance(divisor, int)))


def _settles_early(conditions: list[Expr], period: int) -> bool:
    """Whether the conditions' constants are so small that the first sizes show their whole pattern."""
    constants = [abs(each) for each in Program(conditions).constants]
    return 4 * period * max(constants, default=1) <= _MOST_SIZES_TRIED
