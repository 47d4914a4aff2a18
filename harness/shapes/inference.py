"""The one pass over a graph that gives every tensor its type and dims."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import onnx_ir as ir

from harness.errors import InputError, describe
from harness.graph.constants import is_overridable
from harness.graph.inputs import GraphInput
from harness.shapes.algebra import Dim, both, symbol
from harness.shapes.call import LARGEST_DIM, BlockedError, Call, ShapeError, label_of
from harness.shapes.custom import CUSTOM_OPERATORS
from harness.shapes.findings import Blocker, Findings, Unknown
from harness.shapes.limits import MOST_REVISITS
from harness.shapes.rules import RULES
from harness.shapes.rules.sources import constant
from harness.shapes.rules.standard import by_onnx, types_alone
from harness.shapes.rules.table import Rule, outputs_of
from harness.shapes.scope import Scope
from harness.shapes.tensor import UNKNOWN, Items, Tensor, from_constant


class Inference:
    def __init__(
        self, model: ir.Model, ranges: Mapping[str, tuple[int, int]], decided: Mapping[Dim, int]
    ) -> None:
        self.model = model
        self.ranges = ranges
        self.decided = decided
        self.findings = Findings()
        self.named_elements: dict[tuple[Scope, ir.Value | None], tuple[Dim, ...]] = {}
        self._sizes: dict[tuple[Scope, Hashable], Dim] = {}
        self.born: dict[str, int] = {}  # How many symbols were made before each one.
        self._revisits = 0
        self._on_trial = False
        self._rules: dict[tuple[str, str], Rule] = {
            **RULES,
            **{(domain, name): _call_function for domain, name, _ in model.functions},
            **{key: custom.infer for key, custom in CUSTOM_OPERATORS.items()},
        }

    def run(self, inputs: Sequence[GraphInput]) -> Scope:
        root = Scope(self, self.model.graph, dict(self.model.opset_imports))
        for each in inputs:
            root.tensors[each.value] = self._input(each)
        self._visit(root)
        return root

    def _input(self, given: GraphInput) -> Tensor:
        sizes = (symbol(d, *self.ranges[d]) if isinstance(d, str) else int(d) for d in given.dims or ())
        dims = None if given.dims is None else tuple(sizes)
        kind = given.value.type
        kind = kind.elem_type if isinstance(kind, ir.OptionalType) else kind
        if isinstance(kind, ir.SequenceType):
            length = self._symbol(f"{given.name}_length", 0, LARGEST_DIM, Unknown(given.name, "data"))
            fixed = None if dims is None else tuple(dim if isinstance(dim, int) else None for dim in dims)
            return Tensor(kind.dtype, sequence=Items(length, common=fixed))
        if dims is None:
            self.findings.blockers.append(Blocker(given.name, "input", "its rank is not declared"))
        return Tensor(given.value.dtype, dims)

    def _initializer(self, value: ir.Value) -> Tensor:
        if value.const_value is None:
            return Tensor(value.dtype)
        if not is_overridable(value, self.model):
            return from_constant(value.const_value)
        if value.shape is None:
            return Tensor(value.const_value.dtype)
        cause = Unknown(value.name or "", "data")
        dims = (
            d if isinstance(d, int) else self._symbol(cause.node, 0, LARGEST_DIM, cause) for d in value.shape
        )
        return Tensor(value.const_value.dtype, tuple(dims))

    def enter(self, call: Call, graph: ir.Graph, inputs: Sequence[Tensor | None], guard: Dim = 1) -> Scope:
        """Infer a subgraph of the node, which runs where `guard` holds."""
        outer = call.scope
        scope = Scope(
            self, graph, outer.opsets, outer, guard, both(outer.guard, guard), None, outer.arguments
        )
        return self._run_body(call, scope, inputs)

    def enter_function(self, call: Call, function: ir.Function) -> Scope:
        defaults = {name: each.value for name, each in function.attributes.items()}
        opsets = call.scope.opsets | dict(function.opset_imports)
        scope = Scope(
            self, function.graph, opsets, guard=call.scope.guard, arguments=defaults | call.attributes
        )
        return self._run_body(call, scope, call.inputs)

    def _run_body(self, call: Call, scope: Scope, inputs: Sequence[Tensor | None]) -> Scope:
        call.repeatable = False
        if len(inputs) > len(scope.graph.inputs):
            raise call.error(
                f"it passes {len(inputs)} inputs to a graph that takes {len(scope.graph.inputs)}"
            )
        given = zip(scope.graph.inputs, inputs, strict=False)
        scope.tensors.update((value, tensor) for value, tensor in given if tensor is not None)
        self._visit(scope)
        return scope

    @contextmanager
    def trial(self) -> Iterator[Findings]:
        """Infer with findings of its own, which are lost unless the caller passes them to `keep`."""
        outer = self.findings, self._on_trial
        self.findings, self._on_trial = Findings(), True
        try:
            yield self.findings
        finally:
            self.findings, self._on_trial = outer

    def keep(self, trial: Findings) -> None:
        for condition, demand in trial.demands.items():
            self.findings.demands.setdefault(condition, demand)
        self.findings.unknowns |= trial.unknowns
        self.findings.blockers += trial.blockers
        self.findings.undecided += trial.undecided

    def count_revisit(self) -> None:
        """A trial has failed. Inside another trial, the work multiplies."""
        self._revisits = self._revisits + 1 if self._on_trial else 0
        if self._revisits > MOST_REVISITS:
            raise InputError(f"nested loops that change shapes need over {MOST_REVISITS:,} repeated passes")

    def _visit(self, scope: Scope) -> None:
        tensors, rules = scope.tensors, self._rules
        for value in scope.graph.initializers.values():
            if value not in tensors:
                tensors[value] = self._initializer(value)
        results = self.findings.results.setdefault((scope.guard, *scope.opsets.items()), {})
        local: Any = tensors.get
        for node in scope.graph:
            op = node.domain, node.op_type
            rule = rules.get(op, by_onnx)
            attributes = scope.attributes(node) if node.attributes.data else {}
            outputs = node.outputs
            if rule is constant and "value" in attributes:
                tensors[outputs[0]] = from_constant(attributes["value"])
                continue
            inputs = tuple(map(local, node.inputs))
            if None in inputs:
                inputs = tuple(_captured(scope, node, value) for value in node.inputs)
            # The layers of a network repeat, so most nodes have been seen before.
            key = (op, inputs, len(outputs), *attributes.items())
            try:
                found = results.get(key)
            except TypeError:  # An attribute that cannot be hashed.
                found = self._infer(rule, Call(scope, node, inputs, attributes))
            if found is None:
                call = Call(scope, node, inputs, attributes)
                found = self._infer(rule, call)
                if call.repeatable:
                    results[key] = found
            if len(outputs) == 1:
                tensors[outputs[0]] = found[0]
            else:
                tensors.update(zip(outputs, found, strict=False))

    def _infer(self, rule: Rule, call: Call) -> tuple[Tensor, ...]:
        try:
            found = outputs_of(rule(call))
        except BlockedError as blocked:
            if str(blocked):
                self.block(call, str(blocked))
            found = types_alone(call)
        except InputError:
            raise
        except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
            # Rules take a node to be as its operator's definition says.
            raise call.error(
                f"its inputs or attributes do not fit the operator ({describe(error)})"
            ) from error
        return (*found, *[UNKNOWN] * (len(call.node.outputs) - len(found)))

    def block(self, call: Call, reason: str) -> None:
        call.repeatable = False
        op = f"{call.node.domain}.{call.node.op_type}".removeprefix(".")
        if call.scope.guard != 0:
            self.findings.blockers.append(Blocker(call.label, op, reason))

    def fresh(
        self,
        node: ir.Node,
        low: int,
        high: int,
        kind: Literal["data", "iteration", "unresolved"],
        most: Dim | None,
    ) -> Dim:
        return self._symbol(node.op_type, low, high, Unknown(label_of(node), kind, most))

    def size_for(self, call: Call, key: Hashable, most: Dim | None = None) -> Dim:
        """A symbol for a size that depends on data: the same one for the same `key` in one scope."""
        call.repeatable = False
        if (call.scope, key) not in self._sizes:
            self._sizes[call.scope, key] = call.fresh(most)
        return self._sizes[call.scope, key]

    def _symbol(self, stem: str, low: int, high: int, cause: Unknown) -> Dim:
        stem = re.sub(r"\W", "_", stem).lower()
        name = f"{stem}#{len(self.born) + 1}"
        self.born[name] = len(self.born)
        if low != high:
            self.findings.unknowns[name] = cause
        return symbol(name, low, high, known=False)


def _captured(scope: Scope, node: ir.Node, value: ir.Value | None) -> Tensor | None:
    tensor = scope.find(value)
    if tensor is not None or value is None or not value.name or value.is_graph_input():
        return tensor
    if value.const_value is not None:
        return from_constant(value.const_value)
    if value.producer() is not None:
        raise UnsortedError(f"node {label_of(node)!r} reads {value.name!r} before it is made")
    raise ShapeError(f"node {label_of(node)!r} ({node.op_type}): nothing makes its input {value.name!r}")


class UnsortedError(InputError):
    """The nodes are not in the order in which they can run."""


def _call_function(call: Call) -> Sequence[Tensor]:
    inference = call.scope.inference
    function = inference.model.functions.get(call.node.op_identifier())
    if function is None:
        raise BlockedError("the model has no such overload of this function")
    body = inference.enter_function(call, function)
    call.scope.bodies[call.node] = [body]
    return body.outputs
