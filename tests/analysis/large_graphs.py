"""Large graphs of several builds, each hard for another part of the planner."""

import random

import onnx_ir as ir


def _model(build, nodes):
    x = ir.val("x", ir.DataType.FLOAT, ["batch", 64])
    graph = ir.Graph([x], [], nodes=[], opset_imports={"": 21}, name="large")

    def add(op, *inputs, **attributes):
        graph.append(node := ir.node(op, inputs, attributes))
        return node.outputs[0]

    def dense(value, width):
        """Any width in, `width` out."""
        mean = add("ReduceMean", value, axes)
        if width not in weights:
            weights[width] = ir.val(f"w{width}", const_value=ir.tensor([[1.0] * width], ir.DataType.FLOAT))
            graph.register_initializer(weights[width])
        return add("MatMul", mean, weights[width])

    weights = {}
    graph.register_initializer(axes := ir.val("axes", const_value=ir.tensor([1], ir.DataType.INT64)))
    graph.outputs.append(build(x, add, dense, nodes, random.Random(0)))
    return ir.Model(graph, ir_version=10)


def _residual(x, add, dense, nodes, rng):
    for _ in range(nodes // 6):
        x = add("Add", x, dense(add("Relu", dense(x, 64 * rng.randint(1, 8))), 64))
    return x


def _wide(x, add, dense, nodes, rng):
    return add("Concat", *(dense(x, 16 * rng.randint(1, 64)) for _ in range(nodes // 2)), axis=1)


def _nested(x, add, dense, nodes, rng):
    """Like a U-Net or a backward pass: all is kept on the way down, and used on the way up."""
    kept = [x := dense(x, 16 * rng.randint(1, 64)) for _ in range(nodes // 5)]
    for skip in reversed(kept):
        x = dense(add("Concat", x, skip, axis=1), 64)
    return x


def _tangled(x, add, dense, nodes, rng):
    values = [x]
    for _ in range(nodes // 3):
        joined = add("Concat", values[-1], rng.choice(values[-200:]), axis=1)
        values.append(dense(joined, 16 * rng.randint(1, 64)))
    return values[-1]


BUILDS = {"residual": _residual, "wide": _wide, "nested": _nested, "tangled": _tangled}


def large_graph(build, nodes):
    return _model(BUILDS[build], nodes)
