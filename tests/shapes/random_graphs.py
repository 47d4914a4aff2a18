"""Seeded random graphs, grown one operator at a time with onnxruntime as the judge of what is valid."""

import random

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

from harness.errors import InputError
from harness.shapes import shape_engine
from harness.shapes.verify import agrees, is_resolved

DIMS = ("a", "b", "c")
LARGEST = 14
ENDS = (2**31 - 1, 2**32, 2**63 - 1, -(2**63), -(2**31), 10**9)
ort.set_default_logger_severity(4)


class Grower:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.nodes, self.weights, self.tensors = [], [], ["x"]
        self.opset = self.rng.choice([13, 18, 21])
        self.point = {dim: self.rng.randint(4, 9) for dim in DIMS}
        self.shapes = {"x": self.feeds(self.point)["x"].shape}

    def feeds(self, point):
        return {"x": np.ones((point["a"], 2, point["b"], point["c"]), np.float32)}

    def proto(self):
        x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["a", 2, "b", "c"])
        outputs = [onnx.ValueInfoProto(name=name) for node in self.nodes for name in node.output]
        graph = onnx.helper.make_graph(self.nodes, "random", [x], outputs, self.weights)
        return onnx.helper.make_model(
            graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", self.opset)]
        )

    def runner(self):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = ort.InferenceSession(
            self.proto().SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
        names = [output.name for output in session.get_outputs()]
        return lambda point: dict(zip(names, session.run(None, self.feeds(point)), strict=True))

    def grow(self, steps):
        for _ in range(steps):
            count = len(self.nodes)
            source = self.rng.choice(self.tensors[-3:])
            made = self.rng.choice(MOVES)(self, source, self.shapes[source])
            try:
                shape = self.runner()(self.point)[made].shape
            except Exception:
                shape = ()
            if shape and 0 < np.prod(shape) < 20_000:
                self.tensors.append(made)
                self.shapes[made] = shape
            else:
                del self.nodes[count:]
        return self

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(onnx.helper.make_node(op_type, inputs, names, **attributes))
        return names[-1]

    def constant(self, value):
        self.weights.append(onnx.numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def dim(self, tensor, axis):
        return self.op("Gather", self.op("Shape", tensor), [axis])

    def number(self, depth=2):
        """An int64[1] worked out from the dims so far."""
        rng = self.rng
        if depth == 0 or rng.random() < 0.25:
            tensor = rng.choice(self.tensors)
            return self.dim(tensor, rng.randrange(len(self.shapes[tensor])))
        first, kind = self.number(depth - 1), rng.randrange(6)
        if kind == 0:
            return self.op(rng.choice(["Div", "Mod"]), first, [rng.choice([2, 3, -2])])
        if kind == 1:
            real = self.op("Cast", first, to=1)
            real = self.op(
                rng.choice(["Mul", "Div"]), real, np.float32([rng.choice([0.5, 0.7, 1.5, 3, 1.1])])
            )
            return self.op("Cast", self.op(rng.choice(["Floor", "Ceil", "Round", "Identity"]), real), to=7)
        if kind == 2:
            test = self.op(rng.choice(["Less", "Equal", "GreaterOrEqual"]), first, [rng.randint(1, 8)])
            return self.op("Where", test, self.number(0), [rng.randint(1, 5)])
        if kind == 3:
            return self.op(rng.choice(["Neg", "Abs"]), first)
        second = self.number(depth - 1) if rng.random() < 0.5 else [rng.randint(-3, 5)]
        return self.op(rng.choice(["Add", "Sub", "Min", "Max"]), first, second)

    def window(self, spatial):
        rng = self.rng
        kernel = [rng.randint(1, 4) for _ in range(spatial)]
        attributes = {"kernel_shape": kernel, "strides": [rng.randint(1, 4) for _ in kernel]}
        if rng.random() < 0.3:
            attributes["dilations"] = [rng.randint(1, 2) for _ in kernel]
        if rng.random() < 0.4:
            return attributes | {"auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
        return attributes | {"pads": [rng.randrange(size) for size in kernel * 2]}


def slice_(g, x, shape):
    def bound():
        return g.rng.choice(
            [g.number, g.number, lambda: [g.rng.randint(-6, 6)], lambda: [g.rng.choice(ENDS)]]
        )()

    return g.op(
        "Slice", x, bound(), bound(), [g.rng.randrange(len(shape))], [g.rng.choice([1, 1, 2, 3, -1, -2])]
    )


def convolve(g, x, shape):
    if len(shape) < 3:
        return g.op("Unsqueeze", x, [0])
    attributes, op = g.window(len(shape) - 2), g.rng.choice(["Conv", "ConvTranspose"])
    channels = (3, shape[1]) if op == "Conv" else (shape[1], 3)
    if op == "ConvTranspose" and g.rng.random() < 0.5:
        attributes["output_padding"] = [g.rng.randrange(stride) for stride in attributes["strides"]]
    return g.op(op, x, np.ones((*channels, *attributes["kernel_shape"]), np.float32), **attributes)


def pool(g, x, shape):
    op = g.rng.choice(["MaxPool", "AveragePool", "LpPool"])
    return g.op(op, x, ceil_mode=g.rng.randrange(2), **g.window(max(len(shape) - 2, 1)))


def reshape(g, x, shape):
    kept = [g.rng.choice([[0], g.dim(x, axis)]) for axis in range(g.rng.randrange(len(shape)))]
    rest = g.rng.choice([[], [[2]], [g.number(1)], [g.dim(x, -1)]])
    g.rng.shuffle(rest := [*rest, [-1]])
    return g.op("Reshape", x, g.op("Concat", *kept, *rest, axis=0))


def resize(g, x, shape):
    if g.rng.random() < 0.4:
        policy = g.rng.choice(["stretch", "not_larger", "not_smaller"])
        sizes = g.op("Concat", g.op("Max", g.number(1), [1]), [7], axis=0)
        axes = [axis + g.rng.choice([0, len(shape), len(shape)]) for axis in (-2, -1)]
        return g.op("Resize", x, "", "", sizes, axes=axes, keep_aspect_ratio_policy=policy)
    return g.op("Resize", x, "", np.float32([1, *g.rng.choices([0.5, 0.7, 1, 1.3, 2], k=len(shape) - 1)]))


def split(g, x, shape):
    count = g.rng.randint(2, 3)
    attributes = {"num_outputs": count} if g.opset >= 18 else {}
    return g.op("Split", x, outputs=count, axis=g.rng.randrange(len(shape)), **attributes)


def count_up(g, x, shape):
    start, limit = (g.op("Squeeze", g.number(1)) for _ in range(2))
    steps = g.op("Range", start, limit, g.rng.choice([1, 2, -1, -3]))
    return g.op("Mul", g.op("Unsqueeze", x, [-1]), g.op("Cast", steps, to=1))


def branch(g, x, shape):
    def body(op_type, *inputs, **attributes):
        name = f"{op_type}{len(g.nodes)}"
        node = onnx.helper.make_node(op_type, inputs, [name], **attributes)
        return onnx.helper.make_graph([node], name, [], [onnx.ValueInfoProto(name=name)])

    test = g.op("Greater", g.number(1), [g.rng.randint(2, 7)])
    return g.op("If", test, then_branch=body("Concat", x, x, axis=-1), else_branch=body("Relu", x))


MOVES = [
    *[slice_, convolve, pool, reshape] * 2,
    *[resize, split, count_up, branch],
    lambda g, x, shape: g.op("Transpose", x, perm=g.rng.sample(range(len(shape)), len(shape))),
    lambda g, x, shape: g.op("Concat", x, g.rng.choice(g.tensors), axis=g.rng.randrange(len(shape))),
    lambda g, x, shape: g.op(g.rng.choice(["Add", "MatMul"]), x, g.rng.choice(g.tensors)),
    lambda g, x, shape: g.op("Pad", x, g.op("Concat", [0] * (2 * len(shape) - 1), g.number(), axis=0)),
    lambda g, x, shape: g.op("Tile", x, g.op("Concat", [1] * len(shape[1:]) or [1], g.number(1), axis=0)),
    lambda g, x, shape: g.op("Expand", x, g.op("Concat", g.number(), [1] * len(shape), axis=0)),
    lambda g, x, shape: g.op("Flatten", x, axis=g.rng.randint(-len(shape), len(shape))),
    lambda g, x, shape: g.op("ReduceSum", x, [g.rng.randrange(len(shape))], keepdims=g.rng.randrange(2)),
    lambda g, x, shape: g.op("Squeeze", x),
]


def judge(seed, steps=8, points=12):
    """Yield a verdict and its details for each point at which onnxruntime runs the graph of `seed`."""
    grower = Grower(seed).grow(steps)
    if not grower.nodes:
        return
    run, rng = grower.runner(), grower.rng
    engine = shape_engine(
        ir.from_proto(grower.proto()), dict.fromkeys(DIMS, (1, LARGEST)) if seed % 2 else None
    )
    for _ in range(points):
        point = {dim: rng.choice([size, rng.randint(1, LARGEST)]) for dim, size in grower.point.items()}
        try:
            real = run(point)
        except Exception:
            continue
        try:
            claimed = engine.at(point)
        except InputError as error:
            empty = any(array.size == 0 for array in real.values())
            yield "refused, with an empty tensor" if empty else "refused", str(error)
            continue
        wrong = [name for name, array in real.items() if not agrees(claimed[name], array.shape)]
        if wrong:
            yield "wrong", (point, wrong[0], claimed[wrong[0]], real[wrong[0]].shape)
        else:
            yield "right" if all(is_resolved(claimed[name]) for name in real) else "unknown", point
