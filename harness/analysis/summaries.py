"""A profile or a plan as a JSON document, and that document as text for a terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from harness.analysis.memory.plan import Plan
from harness.analysis.profiling.profiler import Profile, by_operator
from harness.report import units

Document = dict[str, Any]
_MOST_NAMED = 10


def _count(count: float | None) -> str:
    if count is None:
        return ""
    power = min((len(f"{count:.0f}") - 1) // 3, 4)
    return f"{units.figure(count / 1000**power)} {'kMGT'[power - 1]}" if power else f"{count:.0f}"


def _shapes(shapes: Sequence[Sequence[int | None] | None] | None) -> str:
    texts = (
        "?" if shape is None else str(shape).replace("None", "?").replace(" ", "") for shape in shapes or ()
    )
    return " ".join(texts)


_COUNTS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "macs": ("MACs", _count),
    "sparse_macs": ("non-zero MACs", _count),
    "other_ops": ("other arithmetic", _count),
    "params": ("parameters", _count),
    "weight_bytes": ("weights", units.size),
    "activation_bytes": ("activations", units.size),
    "microseconds": ("microseconds", units.figure),
    "macs_per_second": ("MACs/s", _count),
}
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "node": ("node", str),
    "op": ("operator", str),
    "nodes": ("nodes", _count),
    **_COUNTS,
    "zero_share": ("zeros", lambda share: "" if share is None else f"{share:.1%}"),
    "two_of_four": ("2:4", lambda holds: {True: "yes", False: "no", None: ""}[holds]),
    "output_shapes": ("outputs", _shapes),
}
_LEFT_ALIGNED = ("node", "op", "output_shapes")


def profile_document(profile: Profile, rows: list[dict[str, Any]]) -> Document:
    operators = by_operator(rows)
    totals: Document = {
        name: sum(row[name] for row in operators) for name in _COUNTS if operators and name in operators[0]
    }
    totals = profile.totals.counts | totals
    for sums in (*operators, totals):
        if "microseconds" in sums:
            known = sums["macs"] and sums["microseconds"] and "macs" not in profile.totals.partial
            sums["macs_per_second"] = sums["macs"] / sums["microseconds"] * 1e6 if known else None
    return {
        "point": profile.point,
        "totals": totals,
        "partial": profile.totals.partial,
        "uncounted": profile.totals.uncounted,
        "formulas": {name: None if dim is None else str(dim) for name, dim in profile.formulas().items()},
        "operators": operators,
        "nodes": rows,
    }


def profile_text(document: Document, nodes: bool) -> str:
    lines = [*_table(document["nodes"]), ""] if nodes else []
    lines += [*_table(document["operators"]), ""]
    if document["point"]:
        lines.append("At " + ", ".join(f"{dim}={size}" for dim, size in document["point"].items()) + ":")
    for name, value in document["totals"].items():
        title, show = _COUNTS[name]
        partial = name.removeprefix("sparse_") in document["partial"]
        formula = document["formulas"].get(name)
        remark = "partial" if partial else f"= {formula}" if formula and not formula.isdecimal() else ""
        lines.append(f"{title:<17}{show(value):>10}  {remark}".rstrip())
    if elsewhere := document.get("unmatched_microseconds"):
        lines.append(
            f"{units.figure(elsewhere)} more microseconds went to nodes that onnxruntime made itself."
        )
    lines += _named("Not fully counted", document["uncounted"])
    return "\n".join(map(units.printable, lines))


def plan_document(plan: Plan) -> Document:
    return plan.fields() | {"rows": [row._asdict() for row in plan.rows], "blocks": plan.blocks}


def plan_text(document: Document) -> str:
    arena, bound = document["arena_bytes"], document["lower_bound_bytes"]
    ranges = [
        f"{dim}={low}" + (f":{high}" if high > low else "") for dim, (low, high) in document["ranges"].items()
    ]
    figures = [
        ("naive total", document["naive_bytes"], f"{len(document['rows']):,} tensors"),
        ("arena", arena, f"{arena / max(bound, 1) - 1:.1%} above the lower bound" if arena else ""),
        ("lower bound", bound, "peak live bytes"),
    ]
    if document["constant_bytes"]:
        figures.append(
            ("constants", document["constant_bytes"], "worked out once from weights; not in the arena")
        )
    if "onnxruntime_peak_bytes" in document:
        at = ", ".join(f"{dim}={size}" for dim, size in document["measured_at"].items())
        figures.append(
            ("onnxruntime", document["onnxruntime_peak_bytes"], f"measured peak{at and ' at '}{at}")
        )
    lines = [f"Holds for {', '.join(ranges)}"] if ranges else []
    lines += [f"{title:<12}{units.size(size) or 'unknown':>10}  {remark}" for title, size, remark in figures]
    lines += _named("Outside the arena, and in none of these figures", document["outside"])
    return "\n".join(map(units.printable, lines))


def _named(title: str, causes: Mapping[str, str]) -> Iterator[str]:
    """One name for each cause first, so that a common cause cannot hide a rare one."""
    if not causes:
        return
    first = {cause: name for name, cause in reversed(list(causes.items()))}
    names = sorted(causes, key=lambda name: first[causes[name]] != name)
    yield from ("", f"{title} ({len(causes):,}):")
    yield from (f"  {name}: {causes[name]}" for name in names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        yield "  ... (--json lists them all)"


def _table(rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    columns = []
    for name, (title, show) in _COLUMNS.items():
        if rows and name in rows[0]:
            cells = [title, *(_cell(row, name, show) for row in rows)]
            width = max(map(len, cells))
            columns.append(
                [cell.ljust(width) if name in _LEFT_ALIGNED else cell.rjust(width) for cell in cells]
            )
    return ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def _cell(row: Mapping[str, Any], name: str, show: Callable[[Any], str]) -> str:
    if name in row.get("partial", ()):
        return f"{show(row[name])}+?" if row[name] else "?"
    return "?" if row.get("note") and row.get(name) is None and name in _COUNTS else show(row.get(name))
