"""A model's profile at one point: rows, totals and formulas."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from harness.analysis.causes import why_unknown
from harness.analysis.profiling.counting import COUNTS, Counted, count_sites
from harness.analysis.profiling.layers import LAYERS, geometry, weight_elements, weight_positions
from harness.analysis.sites import Operand, Site, UncountableError, expand, full_name
from harness.graph.editing import node_label
from harness.graph.inputs import Point
from harness.shapes import Dim, Engine, Expr
from harness.shapes.algebra import evaluate, total

if TYPE_CHECKING:
    import polars as pl


def profile(
    engine: Engine, point: Point | None = None, *, sparsity: bool = False, nested: bool = False
) -> pl.DataFrame:
    """A row for each node of the main graph, which includes what is inside it. A null count is unknown.

    `nested` gives the nodes in subgraphs and functions rows of their own. `sparsity` reads the weights.
    """
    from harness.analysis.profiling.table import to_frame

    return to_frame(Profile(engine, point, nested=nested).rows(sparsity))


@dataclass(frozen=True)
class Totals:
    counts: dict[str, int]  # over the nodes where they are known
    partial: list[str]  # the counts that leave some node out
    uncounted: dict[str, str]  # node -> why


@dataclass(slots=True)
class Line:
    """The nodes behind one row."""

    node: str
    op: str
    parts: list[Counted]
    counts: dict[str, Dim | None]


class Profile:
    def __init__(self, engine: Engine, point: Point | None = None, *, nested: bool = False) -> None:
        self._forks = engine.fork is not None  # Then other points have other formulas.
        self.engine = engine = engine.case(point)
        self.point = engine.check(point)
        self.nested = nested
        self._sizes: dict[Expr, int | None] = {}
        groups: dict[object, list[Counted]] = {} if nested else {node: [] for node in engine.model.graph}
        for counted in count_sites(expand(engine), self.point):
            groups.setdefault(counted.site if nested else counted.site.top, []).append(counted)
        self.lines = [_line(key, parts) for key, parts in groups.items()]

    def size(self, dim: Dim | None) -> int | None:
        if not isinstance(dim, Expr):
            return dim
        if dim not in self._sizes:
            self._sizes[dim] = evaluate(dim, self.point)
        return self._sizes[dim]

    @cached_property
    def totals(self) -> Totals:
        sizes = {name: [self.size(line.counts[name]) for line in self.lines] for name in COUNTS}
        return Totals(
            {name: sum(filter(None, column)) for name, column in sizes.items()},
            [name for name, column in sizes.items() if None in column],
            {line.node: cause for line in self.lines if (cause := self._cause(line))},
        )

    def formulas(self) -> dict[str, Dim | None]:
        """Each total in terms of the dims; None if a node has no formula. Data adds symbols of its own."""
        formulas = {name: _sum(line.counts[name] for line in self.lines) for name in COUNTS}
        if self._forks or not all(part.holds_everywhere for line in self.lines for part in line.parts):
            formulas.update(macs=None, other_ops=None, activation_bytes=None)
        return formulas

    def rows(self, sparsity: bool = False) -> list[dict[str, Any]]:
        rows = [self._row(line) for line in self.lines]
        if sparsity:
            from harness.analysis.profiling.sparsity import sparsity_columns

            for row, line in zip(rows, self.lines, strict=True):
                row.update(sparsity_columns(self, line))
        return rows

    def _cause(self, line: Line) -> str | None:
        for name, count in line.counts.items():
            if count is None:
                return next(part.cause for part in line.parts if part.counts[name] is None)
            if self.size(count) is None:
                return f"its size {why_unknown(self.engine, count)}"
        return None

    def _row(self, line: Line) -> dict[str, Any]:
        row: dict[str, Any] = {"node": line.node, "op": line.op, "prunable": False}
        sizes = dict(zip(line.counts, map(self.size, line.counts.values()), strict=True))
        row.update(sizes, note=self._cause(line) if None in sizes.values() else None)
        site = line.parts[0].site if line.parts else None
        if site is not None and (self.nested or site.node is site.top):
            row["input_shapes"] = [self._shape(each.tensor.dims if each else None) for each in site.inputs]
            row["output_shapes"] = [self._shape(each.tensor.dims) for each in site.outputs]
            if site.op in LAYERS:
                row.update(self._layer_columns(site))
        elif site is not None:  # A function call.
            row["input_shapes"] = [
                self._shape(self.engine[each].dims if each else None) for each in site.top.inputs
            ]
            row["output_shapes"] = [self._shape(self.engine[each].dims) for each in site.top.outputs]
        if len(line.parts) > 1 or (site is not None and site.node is not site.top):
            row["prunable"] = any(is_prunable(part.site) for part in line.parts)
        return row

    def _shape(self, dims: Sequence[Dim] | None) -> list[int | None] | None:
        return None if dims is None else list(map(self.size, dims))

    def _layer_columns(self, site: Site) -> dict[str, Any]:
        columns: dict[str, Any] = {"prunable": is_prunable(site)}
        layer = LAYERS[site.op]
        try:
            columns.update(geometry(site, layer, self.size))
            if positions := weight_positions(site, layer):
                weights = self.size(total(weight_elements(site, layer, each) for each in positions))
                data = site.input(layer.weights[0] if positions == (0,) else 0)
                result: Operand = next((each for each in site.outputs if each.name), data)
                flow = self.size(data.elements + result.elements)
                columns["sensitivity"] = flow / weights if weights and flow is not None else None
        except UncountableError:
            pass  # The row's note says which shape is unknown.
        return columns


def is_prunable(site: Site) -> bool:
    return site.op in LAYERS and bool(weight_positions(site, LAYERS[site.op]))


def by_operator(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows' sums for each operator, most MACs first. `partial` names the sums that lack a node."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["op"]].append(row)
    sums = [
        {
            "op": op,
            "nodes": len(group),
            "partial": [n for n in COUNTS if any(row[n] is None for row in group)],
        }
        | {
            name: sum(row[name] or 0 for row in group)
            for name in (*COUNTS, "sparse_macs", "microseconds")
            if name in group[0]
        }
        for op, group in groups.items()
    ]
    return sorted(sums, key=lambda row: (-row["macs"], -row["other_ops"], row["op"]))


def _line(key: Any, parts: list[Counted]) -> Line:
    if len(parts) == 1 and key in (parts[0].site, parts[0].site.node):
        return Line(parts[0].site.label, parts[0].site.op, parts, parts[0].counts)
    label = parts[0].site.label if parts and parts[0].site.node is key else node_label(key)
    return Line(label, full_name(key), parts, {name: _sum(p.counts[name] for p in parts) for name in COUNTS})


def _sum(counts: Iterable[Dim | None]) -> Dim | None:
    terms = []
    for count in counts:
        if count is None:
            return None
        terms.append(count)
    return total(terms)
