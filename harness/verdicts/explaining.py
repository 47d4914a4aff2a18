"""Why one subject is slower than another: the operators, and the difference in structure."""

from collections import Counter
from pathlib import Path

from harness.graph.editing import all_nodes
from harness.graph.loading import load
from harness.timing import Subject, Timer, TimerFailure
from harness.timing.operators import NodeTime, operator_times
from harness.verdicts.records import OperatorChange

_MOST_OPERATORS = 6
_LEAST_SHARE_OF_CHANGE = 0.05
_MOST_KINDS = 6


def explain_slowdown(
    timer: Timer, base: Subject, head: Subject, milliseconds: tuple[float, float]
) -> tuple[list[OperatorChange], str | None]:
    """The operators whose time moved most, the largest rise first, and the change in structure."""
    structure = structural_change(base.model, head.model)
    try:
        profiles = operator_times(base, timer), operator_times(head, timer)
    except TimerFailure:
        return [], structure  # The verdict stands without its explanation.
    counts = [Counter(node.op for node in profile) for profile in profiles]
    before, after = map(_milliseconds_by_op, profiles, milliseconds)
    moved = {op: after.get(op, 0.0) - before.get(op, 0.0) for op in before | after}
    least = _LEAST_SHARE_OF_CHANGE * abs(milliseconds[1] - milliseconds[0])
    largest = sorted((op for op in moved if abs(moved[op]) >= least), key=lambda op: -abs(moved[op]))
    changes = [
        OperatorChange(op, counts[0][op], counts[1][op], before.get(op, 0.0), after.get(op, 0.0))
        for op in sorted(largest[:_MOST_OPERATORS], key=lambda op: -moved[op])
    ]
    if structure is None and (optimised := describe_counts(*counts)):
        structure = f"after onnxruntime's optimiser, {optimised}"
    return changes, structure


def structural_change(base: Path, head: Path) -> str | None:
    return describe_counts(
        *(Counter(node.op_type for node in all_nodes(load(path))) for path in (base, head))
    )


def describe_counts(base: Counter[str], head: Counter[str]) -> str | None:
    """Such as `12 FusedConv became Conv + Relu`."""
    gone, new = base - head, head - base
    if not gone or not new:
        return f"{_listed(gone or new)} {'removed' if gone else 'added'}" if gone or new else None
    if len({*gone.values(), *new.values()}) == 1 and len(gone + new) <= _MOST_KINDS:
        return f"{max(gone.values())} {' + '.join(gone)} became {' + '.join(new)}"
    return f"{_listed(gone)} became {_listed(new)}"


def _listed(counts: Counter[str]) -> str:
    named = [f"{count} {op}" for op, count in counts.most_common(_MOST_KINDS)]
    others = sum(count for _, count in counts.most_common()[_MOST_KINDS:])
    return " + ".join(named + [f"{others} others"] * bool(others))


def _milliseconds_by_op(profile: list[NodeTime], latency_ms: float) -> dict[str, float]:
    """The profiler slows a run and is not paired, so it gives only the shares of the timed latency."""
    total = sum(node.microseconds for node in profile) or 1
    shares: dict[str, float] = {}
    for node in profile:
        shares[node.op] = shares.get(node.op, 0) + latency_ms * node.microseconds / total
    return shares
