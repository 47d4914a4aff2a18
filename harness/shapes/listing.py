"""An engine's findings, as `harness shapes` prints them."""

from typing import Any

from harness.graph.inputs import Point
from harness.shapes.algebra import Expr, symbols
from harness.shapes.engine import Engine
from harness.shapes.tensor import describe_dims

_WIDEST_NAME = 60


def as_document(engine: Engine, point: Point | None) -> dict[str, Any]:
    """Sizes at `point`, or formulas if there is none."""
    shapes: dict[str, Any]
    demands = engine.demands
    if point is None:
        distinct = {dim for tensor in engine.tensors.values() for dim in tensor.dims or ()}
        written = {dim: str(dim) if isinstance(dim, Expr) else dim for dim in distinct}
        shapes = {
            name: each.dims and [written[d] for d in each.dims] for name, each in engine.tensors.items()
        }
    else:
        point, shapes, engine = engine.check(point), engine.at(point), engine.case(point)
    used = symbols(*{dim for tensor in engine.tensors.values() for dim in tensor.dims or ()})
    return {
        "ranges": engine.ranges,
        "point": point,
        "tensors": {
            name: {"type": None if tensor.dtype is None else tensor.dtype.name, "shape": shapes[name]}
            for name, tensor in engine.tensors.items()
        },
        "demands": demands,
        "unknowns": {
            name: {"node": node, "kind": kind, "at_most": None if most is None else str(most)}
            for name, (node, kind, most) in engine.unknowns.items()
            if name in used
        },
        "blockers": [blocker._asdict() for blocker in engine.blockers],
    }


def as_text(document: dict[str, Any]) -> str:
    tensors = document["tensors"]
    width = min(max(map(len, tensors), default=0), _WIDEST_NAME)
    lines = [
        f"{name:<{width}}  {tensor['type'] or '?':<8}  {describe_dims(tensor['shape'])}"
        for name, tensor in tensors.items()
    ]
    notes = [f"demands: {demand}" for demand in document["demands"]]
    for name, unknown in document["unknowns"].items():
        cause = "depends on data at" if unknown["kind"] == "data" else "could not be derived at"
        limit = f", and is at most {unknown['at_most']}" if unknown["at_most"] else ""
        notes.append(f"unknown: {name} {cause} node {unknown['node']!r}{limit}")
    notes += [f"blocked: {each['node']!r} ({each['op']}): {each['reason']}" for each in document["blockers"]]
    return "\n".join(map(_printable, [*lines, "", *notes] if notes else lines))


def _printable(line: str) -> str:
    """A name from a model must not steer the terminal."""
    return line if line.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
