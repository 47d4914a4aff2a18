"""Rewrites that are declared as a pattern and a replacement."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from harness.errors import InputError, suggest
from harness.graph.editing import is_read, node_label
from harness.passes.context import PassContext, Refusal
from harness.passes.rules.matching import Found, matches, parse, roots
from harness.passes.rules.rewriter import Array, Rewriter, Rule
from harness.shapes import Dim


class Match:
    """One place where a pattern fits, and the means to build what replaces it."""

    def __init__(self, found: Found, rewriter: Rewriter) -> None:
        self.root = found.nodes[0]
        self.nodes = found.nodes
        self.rewriter = rewriter
        self._names = found.names

    def __getitem__(self, name: str) -> Any:
        """The value, or the attribute, that has this name in the pattern."""
        if name not in self._names:
            raise InputError(f"the pattern binds no {name!r}; {suggest(name, self._names)}")
        return self._names[name]

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def array(self, name: str) -> Array:
        """The data of a constant. If it is none, the match is skipped with that reason."""
        return self.rewriter.weight(self[name]).numpy()

    def dtype(self, name: str) -> ir.DataType | None:
        return self.rewriter.facts.dtype(self[name])

    def dims(self, name: str) -> tuple[Dim, ...] | None:
        return self.rewriter.facts.dims(self[name])

    def constant(self, array: Any) -> ir.Value:
        return self.rewriter.constant(self.root, np.asarray(array), f"{node_label(self.root)}_constant")

    def node(self, operator: str, /, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        """Add a node, such as `Relu` or `com.microsoft.Gelu`, and return its output."""
        domain, _, op_type = operator.rpartition(".")
        return self.rewriter.emit(self.root, op_type, *inputs, domain=domain, **attributes)

    def skip(self, reason: str) -> None:
        """Leave this place as it is, and report why."""
        raise Refusal(reason)


class Pattern:
    """A pass of its own, which `fuse` can also run among its rules."""

    def __init__(self, text: str, replace: Callable[[Match], ir.Value | None]) -> None:
        self.__name__ = replace.__name__
        self._term, self._replace = parse(text), replace
        operators = dict.fromkeys((each.domain, each.op_type) for each in roots(self._term))
        self.rules = [Rule(self.__name__, (op_type,), self._rewrite, domain) for domain, op_type in operators]

    def __call__(self, model: ir.Model, context: PassContext) -> ir.Model:
        rewriter = Rewriter(model, context)
        rewriter.run(self.rules)
        rewriter.finish()
        return model

    def _rewrite(self, node: ir.Node, rewriter: Rewriter) -> ir.Value | None:
        refusal = None
        for found in matches(self._term, node.outputs[0], Found({}), rewriter):
            try:
                _require_unshared(found)
                result = self._replace(Match(found, rewriter))
            except Refusal as error:
                refusal = error
                continue
            if result is not None and not isinstance(result, ir.Value):
                raise InputError(
                    f"pattern {self.__name__!r} must return a value, such as match.node(...) gives"
                )
            if result is not None and result is not node.outputs[0]:
                return result
        if refusal:
            raise refusal
        return None


def pattern(text: str) -> Callable[[Callable[[Match], ir.Value | None]], Pattern]:
    """Decorate a function from a `Match` to the value that replaces it, or None to leave it.

    @pattern("Mul(x, Sigmoid(x))")
    def swish(match):
        return match.node("com.microsoft.QuickGelu", match["x"], alpha=1.0)
    """
    return lambda replace: Pattern(text, replace)


def _require_unshared(found: Found) -> None:
    """If anything else reads an inner tensor, its nodes would stay, and the work would be done twice."""
    result = found.nodes[0].outputs[0]
    for node in found.nodes:
        for value in node.outputs:
            is_shared = value.is_graph_output() or any(each not in found.nodes for each in value.consumers())
            if value is not result and is_read(value) and is_shared:
                raise Refusal(f"the output of {node_label(node)!r} is needed elsewhere too")
