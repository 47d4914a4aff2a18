"""Changing a model's graphs. Everything here is deterministic: equal edits give equal bytes."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from harness.graph.constants import LAST_IR_WITH_LISTED_INITIALIZERS, is_overridable

MICROSOFT = "com.microsoft"


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    """The graphs in a node's own attributes."""
    for attribute in node.attributes.values():
        if attribute.type is ir.AttributeType.GRAPH and not attribute.is_ref():
            yield attribute.as_graph()
        elif attribute.type is ir.AttributeType.GRAPHS and not attribute.is_ref():
            yield from attribute.as_graphs()


def nested_graphs(graph: ir.Graph) -> Iterator[ir.Graph]:
    """`graph`, then every graph inside it. The caller may edit each one as it is yielded."""
    yield graph
    for node in graph:
        for subgraph in subgraphs(node):
            yield from nested_graphs(subgraph)


def all_graphs(model: ir.Model) -> Iterator[ir.Graph]:
    """The main graph, the function bodies and all their subgraphs, outer ones first."""
    for root in (model.graph, *(function.graph for function in model.functions.values())):
        yield from nested_graphs(root)


def all_nodes(model: ir.Model) -> Iterator[ir.Node]:
    for graph in all_graphs(model):
        yield from graph


def defined_values(graph: ir.Graph) -> Iterator[ir.Value]:
    """A graph's own inputs, initializers and node outputs."""
    yield from graph.inputs
    yield from graph.initializers.values()
    for node in graph:
        yield from node.outputs


def node_label(node: ir.Node) -> str:
    """What to call a node in a report: many files leave nodes unnamed."""
    return node.name or next((value.name for value in node.outputs if value.name), node.op_type)


def is_op(node: ir.Node | None, *op_types: str, domain: str = "") -> bool:
    return node is not None and node.op_type in op_types and node.domain == domain


def input_at(node: ir.Node, index: int) -> ir.Value | None:
    """An optional input, whether it is left empty or left off."""
    return node.inputs[index] if index < len(node.inputs) else None


def is_read(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def sole_reader(value: ir.Value) -> ir.Node | None:
    """The one node that reads `value`, if it is in the same graph and nothing else needs the value."""
    readers = value.consumers()
    if len(readers) != 1 or value.is_graph_output() or readers[0].graph is not value.graph:
        return None
    return readers[0]


def unlist_initializers(model: ir.Model) -> int:
    """Take initializers off the inputs, which makes them constants. Returns how many."""
    count = 0
    for graph in nested_graphs(model.graph):
        fed = [value for value in graph.inputs if not value.is_initializer()]
        count += len(graph.inputs) - len(fed)
        graph.inputs[:] = fed
    model.ir_version = max(model.ir_version, LAST_IR_WITH_LISTED_INITIALIZERS + 1)
    return count


class Editor:
    """Adds, replaces and removes nodes, under names that are unique in the whole model."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self._names: set[str | None] = set()
        self._next_suffix: dict[str, int] = {}
        for graph in all_graphs(model):
            self._names.update(value.name for value in defined_values(graph))
            self._names.update(node.name for node in graph)
        self._function_of = {
            graph: function
            for function in model.functions.values()
            for graph in nested_graphs(function.graph)
        }

    def name(self, hint: str) -> str:
        """A name for a value or a node that nothing else has."""
        name = hint
        while name in self._names:
            self._next_suffix[hint] = self._next_suffix.get(hint, 0) + 1
            name = f"{hint}_{self._next_suffix[hint]}"
        self._names.add(name)
        return name

    def opset(self, at: ir.Node) -> int:
        """The version of the standard operators that holds at a node."""
        return self._imports(at).get("", self.model.opset_imports.get("", 1))

    def is_in_function(self, node: ir.Node) -> bool:
        return node.graph in self._function_of

    def import_opset(self, at: ir.Node, domain: str, version: int = 1) -> None:
        self.model.opset_imports.setdefault(domain, version)
        self._imports(at).setdefault(domain, self.model.opset_imports[domain])

    def constant(self, before: ir.Node, data: Any, hint: str) -> ir.Value:
        """A constant that `before` and later nodes can read. `data` is an array or a (lazy) tensor."""
        tensor = renamable(data)
        tensor.name = self.name(hint)
        value = ir.Value(
            name=tensor.name, type=ir.TensorType(tensor.dtype), shape=ir.Shape(tensor.shape.numpy())
        )
        graph = _graph_of(before)
        if self.is_in_function(before):  # A function has no initializers.
            self.import_opset(before, "", self.opset(before))
            attributes = [ir.AttrTensor("value", tensor)]
            graph.insert_before(
                before,
                ir.Node("", "Constant", [], attributes, outputs=[value], name=self.name(f"{hint}_node")),
            )
            return value
        if self.model.ir_version <= LAST_IR_WITH_LISTED_INITIALIZERS:
            unlist_initializers(self.model)
        value.const_value = tensor
        graph.register_initializer(value)
        return value

    def node(
        self,
        before: ir.Node,
        op_type: str,
        inputs: Sequence[ir.Value | None],
        attributes: Mapping[str, Any] | None = None,
        *,
        domain: str = "",
        outputs: int = 1,
    ) -> ir.Node:
        """Insert a new node, named after `before`, and import its domain."""
        name = self.name(f"{node_label(before)}_{op_type}")
        values = [ir.Value(name=self.name(f"{name}_out")) for _ in range(outputs)]
        node = ir.node(op_type, inputs, attributes, domain=domain, outputs=values, name=name)
        self.import_opset(before, domain, 1 if domain else self.opset(before))
        _graph_of(before).insert_before(before, node)
        return node

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """Make everything that reads `old`, a node's output, read `new`, which must hold the same.

        A `new` that nothing reads yet takes over the name, so that the check can pair the two models'
        tensors. A graph output always keeps its name and type, through an Identity if need be.
        """
        producer = old.producer()
        assert producer is not None
        if old.is_graph_output() and not self.can_be_output(new, old):
            new = self.node(producer, "Identity", [new]).outputs[0]
        if old.is_graph_output() or (not is_read(new) and self.can_be_output(new, old)):
            new.name, old.name = old.name, self.name(f"{old.name}_replaced")
            if old.is_graph_output() or new.type is None:
                new.type, new.shape, new.doc_string = old.type, old.shape, old.doc_string
                new.metadata_props.update(old.metadata_props)
        old.replace_all_uses_with(new, replace_graph_outputs=True)

    @staticmethod
    def can_be_output(new: ir.Value, old: ir.Value) -> bool:
        """Whether `new` can take the name of `old` and its place among the graph's outputs."""
        return new.producer() is not None and new.graph is old.graph and not new.is_graph_output()

    def replace_node(self, node: ir.Node, values: Sequence[ir.Value | None]) -> None:
        """Replace a node's outputs (None: nothing reads it), then remove it and what only it needed."""
        for old, new in zip(node.outputs, values, strict=False):
            if new is not None:
                self.replace(old, new)
        self.discard([node])

    def discard(self, nodes: Iterable[ir.Node]) -> int:
        """Remove those of `nodes` that nothing reads, and then what only they read. Returns how many."""
        pending, count = list(nodes), 0
        while pending:
            node = pending.pop()
            if node.graph is None or any(is_read(value) for value in node.outputs):
                continue
            inner = [each for top in subgraphs(node) for graph in nested_graphs(top) for each in graph]
            read = [value for each in (node, *inner) for value in each.inputs if value is not None]
            for each in inner:
                each.resize_inputs(0)
            node.graph.remove(node, safe=True)
            count += 1
            for value in read:
                if (producer := value.producer()) is not None:
                    pending.append(producer)
                else:
                    self._discard_initializer(value)
        return count

    def remove_unused(self) -> int:
        """Remove every node and constant that nothing reads. Returns the number of nodes."""
        count = self.discard(all_nodes(self.model))
        for graph in all_graphs(self.model):
            for value in list(graph.initializers.values()):
                self._discard_initializer(value)
        return count

    def _discard_initializer(self, value: ir.Value) -> None:
        graph = value.graph
        if graph is None or not value.is_initializer() or is_read(value) or is_overridable(value, self.model):
            return
        if value.is_graph_input():
            unlist_initializers(self.model)
        del graph.initializers[value.name or ""]

    def _imports(self, at: ir.Node) -> dict[str, int]:
        return self._function_of.get(_graph_of(at), self.model).opset_imports


def _graph_of(node: ir.Node) -> ir.Graph:
    assert node.graph is not None, "the node has been removed"
    return node.graph


def renamable(data: Any) -> ir.TensorProtocol:
    """A tensor whose name can change: clones of a model share their tensors with it."""
    if isinstance(data, ir.serde.TensorProtoTensor):
        proto = copy.copy(data.raw)
        return ir.serde.TensorProtoTensor(proto)
    if isinstance(data, np.ndarray | np.generic | list | int | float):
        return ir.tensor(np.asarray(data))
    tensor: ir.TensorProtocol = copy.copy(data)
    return tensor
