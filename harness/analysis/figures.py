"""The figures that every run stores for each variant and point. Lower is better for all of them."""

from collections.abc import Mapping

from harness.analysis.memory.plan import Row
from harness.analysis.memory.planner import activations, plan_memory
from harness.analysis.profiling.profiler import Profile
from harness.analysis.sites import expand
from harness.graph.inputs import Point
from harness.shapes import Engine

Figures = dict[str, int | float | None]


def analyse(
    engine: Engine, point: Point, bounds: Mapping[str, int] | None = None
) -> tuple[Figures, list[Row]]:
    """The figures and the memory plan's rows. A total that would leave something out is None."""
    totals = Profile(engine, point).totals
    # The zoo's bounds name the original's tensors, some of which a variant may have fused away.
    present = activations(expand(engine.case(point))) if bounds else {}
    usable = {name: most for name, most in (bounds or {}).items() if name in present}
    plan = plan_memory(engine, point, bounds=usable)
    found: Figures = {
        name: None if name in totals.partial else count for name, count in totals.counts.items()
    }
    sizes = {
        "activation_bytes": plan.naive_bytes,
        "arena_bytes": plan.arena_bytes,
        "arena_lower_bound_bytes": plan.lower_bound_bytes,
    }
    found |= dict.fromkeys(sizes) if plan.outside else sizes
    found |= {"uncounted_nodes": len(totals.uncounted), "unplanned_tensors": len(plan.outside)}
    return found, plan.rows


def figures(engine: Engine, point: Point, bounds: Mapping[str, int] | None = None) -> Figures:
    return analyse(engine, point, bounds)[0]
