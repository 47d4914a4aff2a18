"""One graph, as one node runs it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import onnx_ir as ir

from harness.shapes.algebra import Dim, Expr
from harness.shapes.call import Call
from harness.shapes.tensor import UNKNOWN, Tensor

if TYPE_CHECKING:
    from harness.shapes.inference import Inference


@dataclass(eq=False, repr=False)
class Scope:
    inference: Inference
    graph: ir.Graph
    opsets: dict[str, int]
    parent: Scope | None = None
    runs: Dim = 1  # How often it runs each time that its node does.
    guard: Dim = 1  # The condition under which it runs at all.
    iteration: Expr | None = None
    arguments: dict[str, Any] = field(default_factory=dict)  # The attributes of the function call it is in.
    tensors: dict[ir.Value, Tensor] = field(default_factory=dict)
    bodies: dict[ir.Node, list[Scope]] = field(default_factory=dict)

    def __getitem__(self, value: ir.Value) -> Tensor:
        return self.find(value) or UNKNOWN

    def find(self, value: ir.Value | None) -> Tensor | None:
        scope: Scope | None = self
        while scope is not None and value is not None:
            if value in scope.tensors:
                return scope.tensors[value]
            scope = scope.parent
        return None

    @property
    def outputs(self) -> list[Tensor]:
        return [self[value] for value in self.graph.outputs]

    def call(self, node: ir.Node) -> Call:
        return Call(self, node, tuple(map(self.find, node.inputs)), self.attributes(node))

    def attributes(self, node: ir.Node) -> dict[str, Any]:
        values = {}
        for name, attribute in node.attributes.data.items():
            reference = attribute.ref_attr_name
            value = attribute.value if reference is None else self.arguments.get(reference)
            if value is not None:
                values[name] = value
        return values

    def walk(self) -> Iterator[Scope]:
        """This scope and every scope inside it."""
        yield self
        for bodies in self.bodies.values():
            for body in bodies:
                yield from body.walk()
