"""Writing an engine's shapes into a copy of its model."""

import onnx_ir as ir

from harness.graph.inputs import Point
from harness.shapes.algebra import Dim, Expr, evaluate
from harness.shapes.engine import Engine
from harness.shapes.scope import Scope
from harness.shapes.tensor import Tensor


def annotated(engine: Engine, point: Point | None = None) -> ir.Model:
    """The model with formulas for shapes or, given a point, with sizes. Stale shapes are removed."""
    if point is not None:
        point = engine.check(point)
        engine = engine.case(point)
    model = engine.model.clone()
    _fill(engine.root, model.graph, point)
    return model


def _fill(scope: Scope, copy: ir.Graph, point: Point | None) -> None:
    is_main = scope.parent is None
    runs = scope.guard != 0 and (point is None or evaluate(scope.guard, point) != 0)
    if is_main:
        for value, twin in zip(scope.graph.inputs, copy.inputs, strict=True):
            if not value.is_initializer():
                _write(twin, scope[value], point)
    for node, twin_node in zip(scope.graph, copy, strict=True):
        for value, twin in zip(node.outputs, twin_node.outputs, strict=True):
            # What a subgraph declares for its outputs can change how onnxruntime runs it.
            if is_main or not value.is_graph_output():
                _write(twin, scope[value] if runs else Tensor(), point)
        for body in scope.bodies.get(node, ()):
            for name, attribute in node.attributes.items():
                if attribute.value is body.graph:
                    _fill(body, twin_node.attributes[name].value, point)


def _write(value: ir.Value, tensor: Tensor, point: Point | None) -> None:
    is_interface = value.is_graph_input() or value.is_graph_output()
    if tensor.dtype is None or tensor.dims is None:
        if not is_interface:
            value.type = value.shape = None
        return
    if not (is_interface and isinstance(value.type, ir.OptionalType)):
        value.type = ir.TensorType(tensor.dtype)
    value.shape = ir.Shape([_written(dim, point) for dim in tensor.dims])


def _written(dim: Dim, point: Point | None) -> int | str | None:
    if point is not None:
        return evaluate(dim, point)
    if not isinstance(dim, Expr):
        return dim
    text: str = dim.args[0] if dim.op == "symbol" else str(dim)
    # Runtimes take dims of one name to be equal, so a shortened formula must not serve as one.
    return text if dim.known and "..." not in text else None
