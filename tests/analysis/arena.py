"""Two proofs of a plan that share no code with the planner."""

import itertools

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort
from onnx_ir.passes.common import InlinePass

RESHAPES = {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
SAFE_IN_PLACE = {
    *(
        "Abs",
        "Add",
        "And",
        "BatchNormalization",
        "BiasGelu",
        "Cast",
        "Clip",
        "Div",
        "Dropout",
        "Erf",
        "FastGelu",
    ),
    *("Gelu", "LayerNormalization", "Max", "Min", "Mul", "Neg", "Not", "Pow", "QuickGelu", "Relu", "Sigmoid"),
    *("Softmax", "Sqrt", "Sub", "Sum", "Tanh", "Where", "Mod", "Floor", "Ceil"),
}


def name_everything(model):
    """Inline functions and make all names unique, so that a plan's names can be looked up."""
    InlinePass()(model)
    seen = set()
    for graph in model.graphs():
        for value in (*graph.inputs, *(value for node in graph for value in node.outputs)):
            while value.name and value.name in seen:
                value.name += "_"
            seen.add(value.name)
    for index, node in enumerate(model.graph.all_nodes()):
        node.name = f"node{index}"
    return model


def in_plan_order(graph, plan):
    step_of = {}
    for step, name in enumerate(plan.steps):
        step_of.setdefault(name, step)
        if name.endswith(":enter"):
            step_of.setdefault(name.rpartition("/")[0], step)
    return sorted(graph, key=lambda node: step_of.get(node.name, -1))


def inputs_with_captures(node):
    inner = [each.value for each in node.attributes.values() if isinstance(each.value, ir.Graph)]
    values = [value for graph in inner for each in graph for value in inputs_with_captures(each)]
    return [*filter(None, node.inputs), *values, *(value for graph in inner for value in graph.outputs)]


def check_no_overlap(model, plan):
    """On whole blocks, so for every point: tensors of the main graph that are live together are apart."""
    nodes = in_plan_order(model.graph, plan)
    born = {value.name: -1 for value in model.graph.inputs}
    dies, same_bytes, replaced = {}, {}, {}
    for step, node in enumerate(nodes):
        read = [value.name for value in inputs_with_captures(node)]
        dies.update(dict.fromkeys(read, step))
        born.update({value.name: step for value in node.outputs})
        if (result := node.outputs[0].name) in plan.views:
            assert node.op_type in RESHAPES
            assert plan.blocks[result] == plan.blocks[read[0]]
            same_bytes[result] = same_bytes.get(read[0], read[0])
        elif result in plan.overwrites:
            assert node.op_type in SAFE_IN_PLACE
            assert plan.overwrites[result] in read
            assert plan.blocks[result][0] == plan.blocks[plan.overwrites[result]][0]
            replaced[result] = same_bytes.get(plan.overwrites[result], plan.overwrites[result])
    dies.update({value.name: len(nodes) for value in model.graph.outputs})
    for offset, size in plan.blocks.values():
        assert offset % plan.alignment == 0
        assert 0 <= offset <= offset + size <= plan.arena_bytes
    placed = [name for name in born if plan.blocks.get(name, (0, 0))[1]]
    for position, first in enumerate(placed):
        end = dies.get(first, born[first])
        for second in itertools.takewhile(lambda name, end=end: born[name] <= end, placed[position + 1 :]):
            (a, a_size), (b, b_size) = plan.blocks[first], plan.blocks[second]
            root = same_bytes.get(first, first)
            allowed = root == same_bytes.get(second) or (replaced.get(second) == root and end == born[second])
            assert allowed or a + a_size <= b or b + b_size <= a, f"{first} and {second} overlap"


class ArenaRunner:
    """Runs a model node by node, with every activation at its planned offset in one buffer."""

    def __init__(self, model, plan):
        self.model, self.plan = model, plan
        self.sessions = {}

    def __call__(self, feeds):
        self.bytes = np.full(self.plan.arena_bytes, 0xAB, np.uint8)
        self.arrays, self.intact = {}, {}
        for name, array in feeds.items():
            self.write(name, array)
        return dict(zip((v.name for v in self.model.graph.outputs), self.run(self.model.graph), strict=True))

    def read(self, value):
        if value.name not in self.arrays:
            return value.const_value.numpy()
        assert value.name in self.intact or value.name not in self.plan.blocks, (
            f"{value.name} was overwritten"
        )
        return self.arrays[value.name]

    def write(self, name, array):
        if name not in self.plan.blocks:
            assert name in self.plan.outside or name in self.plan.constants, f"{name} is unaccounted for"
            self.arrays[name] = array.copy()
            return
        array = np.array(array)
        start, size = self.plan.blocks[name]
        assert array.nbytes <= size, f"{name} needs {array.nbytes} bytes, and has {size}"
        end = start + array.nbytes
        self.arrays[name] = self.bytes[start:end].view(array.dtype).reshape(array.shape)
        if name not in self.plan.views:  # A view is never written: its bytes must be there already.
            self.arrays[name][...] = array
            self.intact = {n: (a, b) for n, (a, b) in self.intact.items() if max(a, start) >= min(b, end)}
        self.intact[name] = start, end

    def run(self, graph, inputs=()):
        for value, array in zip(graph.inputs, [np.array(each) for each in inputs], strict=False):
            self.write(value.name, array)
        for node in in_plan_order(graph, self.plan):
            getattr(self, f"run_{node.op_type.lower()}", self.run_kernel)(node)
        return [self.read(value).copy() for value in graph.outputs]

    def write_outputs(self, node, arrays):
        for value, array in zip(node.outputs, arrays, strict=True):
            self.write(value.name, array)

    def run_if(self, node):
        branch = "then_branch" if self.read(node.inputs[0]).item() else "else_branch"
        self.write_outputs(node, self.run(node.attributes[branch].value))

    def run_loop(self, node):
        limit, going = (value and self.read(value).item() for value in node.inputs[:2])
        state, stacked = [self.read(value) for value in node.inputs[2:]], []
        while going is not False and len(stacked) != limit:
            going, *results = self.run(node.attributes["body"].value, [len(stacked), True, *state])
            going, state = going.item(), results[: len(state)]
            stacked.append(results[len(state) :])
            self.write_outputs(node, state + [np.stack(each) for each in zip(*stacked, strict=True)])
            for value in node.inputs[:2]:
                value and self.read(value)

    def run_scan(self, node):
        carried = len(node.inputs) - node.attributes["num_scan_inputs"].value
        state, stacked = [self.read(value) for value in node.inputs[:carried]], []
        for trip in range(len(self.read(node.inputs[-1]))):
            slices = [self.read(value)[trip] for value in node.inputs[carried:]]
            results = self.run(node.attributes["body"].value, state + slices)
            state = results[:carried]
            stacked.append(results[carried:])
            self.write_outputs(node, state + [np.stack(each) for each in zip(*stacked, strict=True)])

    def run_kernel(self, node):
        feeds = {value.name: self.read(value) for value in node.inputs if value}
        named = [value.name for value in node.outputs if value.name]
        for name, array in zip(named, self.session(node, feeds).run(named, feeds), strict=True):
            self.write(name, array)
            for lost in (each for each in feeds if each in self.plan.blocks and each not in self.intact):
                assert node.op_type in SAFE_IN_PLACE, f"{node.op_type} writes over its input {lost}"
                result = self.arrays[named[0]]
                assert (feeds[lost].size, feeds[lost].itemsize) == (result.size, result.itemsize)

    def session(self, node, feeds):
        if node not in self.sessions:
            inputs = [
                onnx.helper.make_tensor_value_info(
                    name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), None
                )
                for name, array in feeds.items()
            ]
            outputs = [onnx.ValueInfoProto(name=value.name) for value in node.outputs if value.name]
            opsets = [onnx.helper.make_opsetid(*each) for each in self.model.opset_imports.items()]
            graph = onnx.helper.make_graph([ir.to_proto(node)], "one", inputs, outputs)
            proto = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
            options = ort.SessionOptions()
            options.intra_op_num_threads = 1
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            self.sessions[node] = ort.InferenceSession(
                proto.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        return self.sessions[node]


def assert_same_outputs(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        np.testing.assert_allclose(found[name], array, rtol=1e-4, atol=1e-5, err_msg=name)
