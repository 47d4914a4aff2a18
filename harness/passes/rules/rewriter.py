"""Applying rules to every node of a model until none fits."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from harness.errors import InputError
from harness.graph.constants import constant_tensor, is_overridable
from harness.graph.editing import Editor, all_nodes, defined_values, nested_graphs, node_label, sole_reader
from harness.passes.context import PassContext, Refusal
from harness.passes.rules.facts import Facts
from harness.passes.weightless.markers import is_hollow

Array = NDArray[Any]
Replacement = ir.Value | Sequence[ir.Value | None] | None

_MOST_REWRITES_PER_NODE = 20


@dataclass(frozen=True)
class Rule:
    """`rewrite` returns what replaces the node's outputs, or None if the rule does not fit."""

    name: str
    op_types: Collection[str]  # Empty: every operator.
    rewrite: Callable[[ir.Node, "Rewriter"], Replacement]
    domain: str = ""


def rule(*op_types: str) -> Callable[[Callable[[ir.Node, "Rewriter"], Replacement]], Rule]:
    """Decorate a rule for standard operators. It is reported under the function's name."""
    return lambda function: Rule(function.__name__, op_types, function)


class Rewriter(Editor):
    """An editor that knows types and shapes, and keeps them as it replaces values."""

    def __init__(self, model: ir.Model, context: PassContext) -> None:
        super().__init__(model)
        self.context = context
        self._unshadow()
        context.apply("remove_unused_node", self.remove_unused())
        self.facts = Facts(model, context)
        self._most_rewrites = _MOST_REWRITES_PER_NODE * sum(1 for _ in all_nodes(model))
        self._refusals: dict[ir.Node, dict[str, str]] = {}

    def run(self, rules: Sequence[Rule]) -> bool:
        """Returns whether anything changed."""
        by_operator: dict[tuple[str, str], list[Rule]] = {}
        total = 0
        while total <= self._most_rewrites:
            before = total
            for node in all_nodes(self.model):
                operator = node.domain, node.op_type
                if operator not in by_operator:
                    by_operator[operator] = [each for each in rules if _is_for(each, node)]
                # A function's attribute differs from call to call.
                if by_operator[operator] and not any(each.is_ref() for each in node.attributes.values()):
                    total += any(self._try(each, node) for each in by_operator[operator])
            if total == before:
                return total > 0
        busiest = max((each.name for each in rules), key=lambda name: self.context.applied[name])
        raise InputError(f"the rules never settle: {busiest!r} may be matching its own result")

    def finish(self) -> None:
        """Clear up, and report the refusals of the nodes that no other rule took."""
        self.remove_unused()
        for node in all_nodes(self.model):
            if node.domain and not self.is_in_function(node):
                self._declare_types(node)
            for name, reason in self._refusals.get(node, {}).items():
                self.context.skip(name, node_label(node), reason)

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        self.facts.inherit(old, new)
        super().replace(old, new)

    def tensor(self, value: ir.Value | None) -> ir.TensorProtocol | None:
        """The data of a constant. A stripped weight has none."""
        tensor = constant_tensor(value, self.model)
        return None if tensor is None or is_hollow(tensor) else tensor

    def array(self, value: ir.Value | None) -> Array | None:
        tensor = self.tensor(value)
        return None if tensor is None else tensor.numpy()

    def weight(self, value: ir.Value | None) -> ir.TensorProtocol:
        """The data of a constant that a rule cannot do without."""
        if (tensor := self.tensor(value)) is not None:
            return tensor
        assert value is not None
        if is_overridable(value, self.model):
            raise Refusal(f"a caller may override {value.name!r}; see remove_initializers_from_inputs")
        raise Refusal(f"{value.name!r} {'is not a constant' if value.const_value is None else 'is stripped'}")

    def integers(self, node: ir.Node, attribute: str, index: int) -> list[int] | None:
        """A list that old opsets give as an attribute and new ones as an input. None: it is not fixed."""
        if attribute in node.attributes:
            return list(node.attributes[attribute].as_ints())
        if index >= len(node.inputs) or node.inputs[index] is None:
            return []
        array = self.array(node.inputs[index])
        return None if array is None else [int(each) for each in array.flat]

    def int64s(self, before: ir.Node, numbers: Sequence[int], role: str) -> ir.Value:
        return self.constant(before, np.array(numbers, np.int64), f"{node_label(before)}_{role}")

    def emit(
        self, before: ir.Node, op_type: str, *inputs: ir.Value | None, domain: str = "", **attributes: Any
    ) -> ir.Value:
        """Insert a node, and return its one output."""
        given = list(inputs)
        while given and given[-1] is None:
            given.pop()
        return self.node(before, op_type, given, attributes, domain=domain).outputs[0]

    def successor(self, old: ir.Node, before: ir.Node, *inputs: ir.Value | None, **changes: Any) -> ir.Value:
        """Like `emit`, for a node that takes the place of `old`: it keeps its name and attributes."""
        changes = {"op_type": old.op_type, **old.attributes, **changes}
        value = self.emit(before, changes.pop("op_type"), *inputs, **changes)
        if old.name and (new := value.producer()):
            new.name, old.name = old.name, new.name
        return value

    def _declare_types(self, node: ir.Node) -> None:
        """onnx cannot infer these for an operator of another domain, or a function that holds one."""
        for value in node.outputs:
            if (
                value.type is None
                and self.facts.dims(value) is not None
                and (dtype := self.facts.dtype(value))
            ):
                value.type = ir.TensorType(dtype)

    def _unshadow(self) -> None:
        """Subgraphs may reuse names, which would clash once a value moves out or is renamed."""
        for root in (self.model.graph, *(function.graph for function in self.model.functions.values())):
            taken: set[str | None] = set()
            for graph in nested_graphs(root):
                for value in dict.fromkeys(defined_values(graph)):
                    if value.name and value.name in taken:
                        value.name = self.name(value.name)
                    taken.add(value.name)

    def _try(self, each: Rule, node: ir.Node) -> bool:
        if node.graph is None:
            return False
        self._refusals.get(node, {}).pop(each.name, None)
        try:
            result = each.rewrite(node, self)
        except Refusal as refusal:
            self._refusals.setdefault(node, {})[each.name] = str(refusal)
            return False
        if result is None:
            return False
        values = [result] if isinstance(result, ir.Value) else result
        for old, new in zip(node.outputs, values, strict=False):
            if new is not None and (old.uses() or old.is_graph_output()):
                self.replace(old, new)
        self.discard([node])
        self.context.apply(each.name)
        return True


def producer(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The node that makes `value`, if it is one of these standard operators and its attributes are fixed."""
    node = value.producer() if value is not None else None
    if node is None or node.domain or node.op_type not in op_types:
        return None
    return None if any(each.is_ref() for each in node.attributes.values()) else node


def require_private(inner: ir.Node, reader: ir.Node) -> None:
    """Refuse to merge `inner` into `reader` if anything else needs what it makes."""
    first, *others = inner.outputs
    if sole_reader(first) is not reader or any(each.uses() or each.is_graph_output() for each in others):
        raise Refusal(f"the output of {node_label(inner)!r} is needed elsewhere too")


def is_private(inner: ir.Node | None, reader: ir.Node) -> bool:
    return inner is not None and sole_reader(inner.outputs[0]) is reader


def operand(node: ir.Node, index: int = 0) -> ir.Value:
    """An input that the operator requires."""
    value = node.inputs[index]
    assert value is not None
    return value


def _is_for(each: Rule, node: ir.Node) -> bool:
    return node.domain == each.domain and (not each.op_types or node.op_type in each.op_types)
