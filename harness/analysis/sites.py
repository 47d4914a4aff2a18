"""A model as it runs: function calls are expanded, and every tensor and node has a name of its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import onnx_ir as ir

from harness.analysis.operators import RANDOM
from harness.graph.constants import is_overridable
from harness.graph.editing import MICROSOFT, node_label
from harness.shapes import Dim, Engine, Scope, Tensor
from harness.shapes.algebra import product

_BITS = {dtype: dtype.bitwidth for dtype in ir.DataType if dtype.name not in ("STRING", "UNDEFINED")}
# The layers of a network repeat a few shapes.
_product = lru_cache(maxsize=4096)(product)


class UncountableError(Exception):
    """A count needs something that is not known."""


@dataclass(eq=False, slots=True)
class Operand:
    name: str
    value: ir.Value
    tensor: Tensor
    depth: int  # how many subgraphs it is inside
    producer: Site | None = None
    is_weight: bool = False  # it is stored in the model, or worked out from such tensors alone
    is_fixed: bool = False  # and no caller can override any of them

    @property
    def is_stored(self) -> bool:
        return self.is_weight and (self.producer is None or self.producer.op == "Constant")

    @property
    def shape(self) -> tuple[Dim, ...]:
        if self.tensor.dims is None:
            raise UncountableError(f"the shape of {self.name!r} is unknown")
        return self.tensor.dims

    @property
    def elements(self) -> Dim:
        return _product(self.shape)

    @property
    def bits(self) -> int | None:
        """Of one element."""
        return _BITS.get(self.tensor.dtype)  # type: ignore[arg-type]

    def bytes_for(self, elements: int | None) -> int | None:
        bits = self.bits
        return None if elements is None or bits is None else -(-elements * bits // 8)


@dataclass(eq=False, slots=True)
class Site:
    """A node, at one place where it runs."""

    label: str
    op: str  # with its domain, unless that is the standard one
    node: ir.Node
    scope: Scope
    top: ir.Node  # the node of the main graph that it is, or is inside
    inputs: list[Operand | None]
    attributes: dict[str, Any]
    outputs: list[Operand] = field(default_factory=list)
    bodies: list[Body] = field(default_factory=list)
    captures: list[Operand] = field(default_factory=list)

    @property
    def reads(self) -> list[Operand]:
        return [operand for operand in self.inputs if operand is not None] + self.captures

    @property
    def opset(self) -> int:
        return self.scope.opsets.get(self.node.domain, 1)

    def attribute(self, name: str, default: Any) -> Any:
        return self.attributes.get(name, default)

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def input(self, position: int) -> Operand:
        operand = self.inputs[position] if position < len(self.inputs) else None
        if operand is None:
            raise UncountableError(f"input {position} is missing")
        return operand

    def is_weight(self, position: int) -> bool:
        return self.has(position) and self.input(position).is_weight

    def shape(self, position: int) -> tuple[Dim, ...]:
        return self.input(position).shape

    def elements(self, position: int) -> Dim:
        return self.input(position).elements

    def scalar(self, position: int) -> Dim:
        operand = self.input(position)
        if not operand.tensor.values:
            raise UncountableError(f"the value of {operand.name!r} is unknown")
        value: Dim = operand.tensor.values[0]
        return value

    def output_shape(self, position: int = 0) -> tuple[Dim, ...]:
        if position >= len(self.outputs):
            raise UncountableError(f"output {position} is missing")
        return self.outputs[position].shape

    def output_elements(self) -> Dim:
        return _product(self.output_shape())


@dataclass(eq=False)
class Body:
    """The main graph, or a subgraph."""

    name: str
    scope: Scope
    runs: Dim | None  # each time that its node does; None if that is unknown
    inputs: list[Operand] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    outputs: list[Operand] = field(default_factory=list)

    def walk(self, around: tuple[Body, ...] = ()) -> Iterator[tuple[Site, tuple[Body, ...]]]:
        """Every site, inner ones too, with the subgraphs that it is in, innermost first."""
        for site in self.sites:
            yield site, around
            for body in site.bodies:
                yield from body.walk((body, *around))


_expanded: WeakKeyDictionary[Engine, Body] = WeakKeyDictionary()


def expand(engine: Engine) -> Body:
    if engine not in _expanded:
        _expanded[engine] = _Expander(engine).body("", engine.root, 1, {}, 0, None)
    return _expanded[engine]


def full_name(node: ir.Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


_Operands = dict[ir.Value, Operand | None]


class _Expander:
    def __init__(self, engine: Engine) -> None:
        self.model = engine.model
        self.main_values = engine.root.tensors
        self.tensor_names = _Names(set(engine.tensors))
        self.labels = _Names(set())

    def body(
        self, name: str, scope: Scope, runs: Dim | None, known: _Operands, depth: int, top: ir.Node | None
    ) -> Body:
        body = Body(name, scope, runs)
        for value in scope.graph.inputs:
            if not value.is_initializer() or (depth and value.const_value is None):
                known[value] = operand = Operand(self._name(value), value, scope[value], depth)
                body.inputs.append(operand)
        self._visit(body, scope, known, depth, top, {})
        outputs = (self._operand(value, scope, known) for value in scope.graph.outputs)
        body.outputs = [operand for operand in outputs if operand is not None]
        return body

    def _name(self, value: ir.Value) -> str:
        name = value.name or ""
        return name if not name or value in self.main_values else self.tensor_names.claim(name)

    def _operand(self, value: ir.Value | None, scope: Scope, known: _Operands) -> Operand | None:
        if value is None:
            return None
        if value not in known and value.const_value is not None:
            fixed = not is_overridable(value, self.model)
            tensor = scope.find(value) or Tensor(
                value.const_value.dtype, tuple(value.const_value.shape.numpy())
            )
            known[value] = Operand(self._name(value), value, tensor, 0, None, True, fixed)
        return known.get(value)

    def _visit(
        self,
        body: Body,
        scope: Scope,
        known: _Operands,
        depth: int,
        top: ir.Node | None,
        results: dict[ir.Value, ir.Value],
    ) -> None:
        """`results` maps a function's outputs to its caller's, whose names they take."""
        for node in scope.graph:
            inputs = [known.get(value) or self._operand(value, scope, known) for value in node.inputs]  # type: ignore[arg-type]
            scopes = scope.bodies.get(node, ())
            if scopes and node.op_identifier() in self.model.functions:
                graph = scopes[0].graph
                inner: _Operands = dict(zip(graph.inputs, inputs, strict=False))
                pairs = list(zip(graph.outputs, node.outputs, strict=False))
                names = {own: results.get(outer, outer) for own, outer in pairs if outer.name}
                self._visit(body, scopes[0], inner, depth, top or node, names)
                known.update((outer, inner.get(own)) for own, outer in pairs)
                continue
            label, attributes = self.labels.claim(node_label(node)), scope.attributes(node)
            site = Site(label, full_name(node), node, scope, top or node, inputs, attributes)
            if attributes:
                self._enter_subgraphs(site, known, depth)
            weight = all(each is None or each.is_weight for each in inputs) and _is_repeatable(site)
            fixed = weight and all(each is None or each.is_fixed for each in inputs)
            for value in node.outputs:
                name = self._name(results.get(value, value))
                known[value] = operand = Operand(name, value, scope[value], depth, site, weight, fixed)
                site.outputs.append(operand)
            body.sites.append(site)

    def _enter_subgraphs(self, site: Site, known: _Operands, depth: int) -> None:
        outer = site.scope
        for name, graph in site.attributes.items():
            if not isinstance(graph, ir.Graph):
                continue
            # The engine does not enter the subgraphs of an unknown operator.
            scope = next((each for each in outer.bodies.get(site.node, ()) if each.graph is graph), None)
            runs = scope.runs if scope else None
            scope = scope or Scope(outer.inference, graph, outer.opsets, outer)
            body = self.body(f"{site.label}/{name}", scope, runs, known, depth + 1, site.top)
            site.bodies.append(body)
            read = [operand for inner in body.sites for operand in inner.reads] + body.outputs
            site.captures += [operand for operand in dict.fromkeys(read) if operand.depth <= depth]


def _is_repeatable(site: Site) -> bool:
    """Whether equal inputs give equal outputs. Nothing is known of that for a custom operator."""
    trains = site.op == "Dropout" and site.has(2)
    return site.node.domain in ("", MICROSOFT) and not (site.op in RANDOM or trains or site.bodies)


class _Names:
    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._repeats: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        """`wanted`, or else `wanted#2` and so on."""
        name = wanted
        while name in self._taken:
            self._repeats[wanted] = self._repeats.get(wanted, 1) + 1
            name = f"{wanted}#{self._repeats[wanted]}"
        self._taken.add(name)
        return name
