"""Removing the nodes that only work out shapes."""

from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from harness.graph.editing import Editor, all_nodes, is_op, is_read
from harness.passes.context import PassContext
from harness.passes.rules.nesting import fold_if
from harness.passes.rules.rewriter import Rewriter
from harness.shapes import Engine, Expr, Scope, Tensor, shape_engine
from harness.shapes.algebra import is_known


@dataclass
class Cut:
    nodes_removed: int = 0
    shape_inputs: list[str] = field(default_factory=list)  # new inputs, which `Engine.values_at` supplies


def unnest(model: ir.Model, context: PassContext) -> None:
    """Inline functions, whose calls may see different shapes, and each If that the context's ranges decide.

    onnxruntime may refuse the branch that is not taken, once it knows the shapes.
    """
    if model.functions:
        InlinePass()(model)
    if not any(is_op(node, "If") for node in all_nodes(model)):
        return
    engine = shape_engine(model, context.ranges, context.inputs)
    rewriter = Rewriter(model, context)
    for node in [node for node in all_nodes(model) if is_op(node, "If")]:
        if node.inputs[0] and (condition := engine[node.inputs[0]]).values and not _varies(condition):
            node.replace_input_with(
                0, rewriter.constant(node, np.array(bool(condition.values[0])), "decided")
            )
    rewriter.run([fold_if])
    rewriter.finish()


def remove_shape_nodes(engine: Engine) -> Cut:
    """Change the engine's model, which has no functions. The engine's scopes are kept in step.

    A tensor that the sizes of the inputs decide becomes a constant if it is the same all over the engine's
    ranges, and otherwise an input.
    """
    cutter = _Cutter(engine.model)
    # Readers before producers, so that only the last tensor of each calculation is kept.
    for scope in reversed(list(engine.root.walk())):
        for node in reversed(list(scope.graph)):
            if node.graph is not None and not is_op(node, "Constant"):
                cutter.cut(scope, node)
    for value in (
        *engine.model.graph.inputs,
        *(value for node in engine.model.graph for value in node.outputs),
    ):
        if not value.is_initializer():
            _declare_shape(value, engine.root[value])
    return cutter.result


class _Cutter:
    def __init__(self, model: ir.Model) -> None:
        self.editor = Editor(model)
        self.result = Cut()
        self._supplied: dict[object, ir.Value] = {}

    def cut(self, scope: Scope, node: ir.Node) -> None:
        read = [value for value in node.outputs if is_read(value)]
        if all(_can_supply(scope, scope[value]) for value in read):
            for value in read:
                value.replace_all_uses_with(self._supply(scope, node, value), replace_graph_outputs=True)
            self.result.nodes_removed += self.editor.discard([node])

    def _supply(self, scope: Scope, node: ir.Node, old: ir.Value) -> ir.Value:
        tensor, graph = scope[old], scope.graph
        assert tensor.dtype is not None and tensor.values is not None
        # By their text, since 0.0 == -0.0.
        values = tuple(each if isinstance(each, Expr) else repr(each) for each in tensor.values)
        key = (graph, tensor.dtype, tensor.dims, values)
        if key in self._supplied and not old.is_graph_output():
            return self._supplied[key]
        name, old.name = old.name or "", self.editor.name(f"{old.name}_removed")
        new = ir.Value(name=name, type=ir.TensorType(tensor.dtype))
        if _varies(tensor):
            graph.inputs.append(new)
            self.result.shape_inputs.append(name)
        elif old.is_graph_output():
            constant = ir.tensor(np.asarray(tensor.array(), tensor.dtype.numpy()))
            node.prepend(ir.node("Constant", [], {"value": constant}, outputs=[new], name=node.name))
        else:
            new = self.editor.constant(node, np.asarray(tensor.array(), tensor.dtype.numpy()), name)
            new.name = name
        self._supplied[key], scope.tensors[new] = new, tensor
        _declare_shape(new, tensor)
        return new


def _varies(tensor: Tensor) -> bool:
    return any(isinstance(each, Expr) for each in tensor.values or ())


def _can_supply(scope: Scope, tensor: Tensor) -> bool:
    if tensor.values is None or tensor.dtype is None or not all(map(is_known, tensor.values)):
        return False
    # An engine's file holds the main graph's tensors only.
    return scope.parent is None or not _varies(tensor)


def _declare_shape(value: ir.Value, tensor: Tensor) -> None:
    """What the file declared may be for other sizes, and onnxruntime believes it."""
    if tensor.dims is None:
        if not (value.is_graph_input() or value.is_graph_output()):
            value.shape = None
        return
    value.shape = ir.Shape(
        [
            dim if isinstance(dim, int) else str(dim) if dim.op == "symbol" and dim.known else None
            for dim in tensor.dims
        ]
    )
    if value.type is None and tensor.dtype is not None:
        value.dtype = tensor.dtype
