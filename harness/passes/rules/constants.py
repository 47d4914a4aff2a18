"""Computing now what would be the same on every run."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from harness.errors import describe
from harness.graph.constants import constant_tensor, is_overridable
from harness.graph.editing import is_op, node_label, subgraphs
from harness.passes.context import Refusal
from harness.passes.fingerprints import is_random, operation_key
from harness.passes.rules.rewriter import Array, Replacement, Rewriter, rule
from harness.runtime.settings import CPU

# A result may be this much larger than what it is made from, unless it is a weight.
MOST_GROWTH_BYTES = 2**20
_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
Computation = Callable[[], list[Array]]
_MOST_SESSIONS = 256
_sessions: dict[Hashable, Any] = {}


@rule("Constant")
def constant_to_initializer(node: ir.Node, rewriter: Rewriter) -> Replacement:
    value = node.outputs[0]
    tensor = constant_tensor(value, rewriter.model)
    if tensor is None or value.is_graph_output() or rewriter.is_in_function(node):
        return None
    return _constant_for(value, tensor, node, rewriter)


@rule()
def fold_constant(node: ir.Node, rewriter: Rewriter) -> Replacement:
    """Run a node whose inputs are constants in onnxruntime, so that it gives the very same result."""
    given = [value for value in node.inputs if value is not None]
    if not given or not all(value.is_initializer() or is_op(value.producer(), "Constant") for value in given):
        return None
    if is_random(node) or any(subgraphs(node)) or node.op_type == "Identity":
        return None
    if node.op_type == "DequantizeLinear":
        raise Refusal("it would turn a quantised weight back into floats")
    if any(rewriter.tensor(each) is None and not is_overridable(each, rewriter.model) for each in given):
        return None
    tensors = [rewriter.weight(value) for value in given]
    if any(each.dtype is ir.DataType.STRING for each in tensors):
        return None
    run = _computation(node, tensors, rewriter)
    results = _deferred(node, run, rewriter) or [ir.tensor(array) for array in run()]
    _require_little_growth(node, dict(zip(given, tensors, strict=True)), sum(each.nbytes for each in results))
    return [_constant_for(*pair, node, rewriter) for pair in zip(node.outputs, results, strict=True)]


@rule()
def fold_shape(node: ir.Node, rewriter: Rewriter) -> Replacement:
    """Fold arithmetic on shapes whose result is the same at every size."""
    value = node.outputs[0]
    if len(node.outputs) > 1 or is_op(node, "Constant", "Identity") or not value.uses():
        return None
    array = rewriter.facts.fixed_contents(value)
    return None if array is None or value.is_graph_output() else _constant_for(value, array, node, rewriter)


def _constant_for(old: ir.Value, data: Any, node: ir.Node, rewriter: Rewriter) -> ir.Value:
    """A constant under the name of the value that it replaces."""
    new = rewriter.constant(node, data, f"{old.name or node_label(node)}_folded")
    if old.name and new.is_initializer() and not old.is_graph_output():
        name, old.name = old.name, rewriter.name(old.name)
        new.name = name
    return new


def _require_little_growth(node: ir.Node, inputs: dict[ir.Value, ir.TensorProtocol], made_bytes: int) -> None:
    if made_bytes <= MOST_GROWTH_BYTES:
        return
    # An input that something else reads stays in the file, as a tied embedding does.
    kept = sum(tensor.nbytes for value, tensor in inputs.items() if len(value.consumers()) > 1)
    growth = made_bytes + kept - sum(tensor.nbytes for tensor in inputs.values())
    if growth > MOST_GROWTH_BYTES and (kept > MOST_GROWTH_BYTES or not all(map(_is_weight, node.outputs))):
        raise Refusal(f"it would add {growth:,} bytes to the file")


def _is_weight(value: ir.Value) -> bool:
    uses = value.uses()
    return bool(uses) and all(is_op(node, *_WEIGHTED) and index == 1 for node, index in uses)


def _computation(node: ir.Node, tensors: Sequence[ir.TensorProtocol], rewriter: Rewriter) -> Computation:
    """Weights are mostly only rearranged, which needs neither a session nor its copies."""
    shape = rewriter.facts.fixed_dims(node.outputs[0])
    if shape is not None and _is_plain(tensors[0].dtype):
        if is_op(node, "Reshape", "Flatten", "Squeeze", "Unsqueeze"):
            return lambda: [tensors[0].numpy().reshape(shape)]
        if is_op(node, "Transpose"):
            order = node.attributes.get_ints("perm")
            return lambda: [tensors[0].numpy().transpose(order).copy()]
    return partial(_evaluate, _session(node, tensors, rewriter.opset(node)), tensors)


def _is_plain(dtype: ir.DataType | None) -> bool:
    """Whether numpy has this type of number itself."""
    return dtype is not None and dtype.numpy().kind in "biuf" and dtype.numpy().isbuiltin == 1


def _deferred(node: ir.Node, run: Computation, rewriter: Rewriter) -> list[ir.TensorProtocol]:
    """A large result whose type and shape are known is computed only when it is saved."""
    dtype, shape = rewriter.facts.dtype(node.outputs[0]), rewriter.facts.fixed_dims(node.outputs[0])
    if len(node.outputs) > 1 or dtype is None or shape is None:
        return []
    if not all(_is_plain(rewriter.facts.dtype(each)) for each in (*node.inputs, *node.outputs) if each):
        return []
    if math.prod(shape) * dtype.itemsize <= MOST_GROWTH_BYTES:
        return []
    return [ir.LazyTensor(lambda: ir.tensor(run()[0]), dtype, ir.Shape(shape))]


def _session(node: ir.Node, tensors: Sequence[ir.TensorProtocol], opset: int) -> Any:
    """A session for one node. Its inputs have no fixed shape, so it serves every node like it."""
    types = iter(tensors)
    dtypes = tuple(None if value is None else next(types).dtype for value in node.inputs)
    key = operation_key(node, opset), dtypes, opset
    if key not in _sessions:
        inputs = [
            None if dtype is None else ir.Value(name=f"in{index}", type=ir.TensorType(dtype))
            for index, dtype in enumerate(dtypes)
        ]
        outputs = [ir.Value(name=f"out{index}") for index in range(len(node.outputs))]
        copy = ir.Node("", node.op_type, inputs, node.attributes.values(), outputs=outputs)
        fed = [value for value in inputs if value is not None]
        model = ir.Model(
            ir.Graph(fed, outputs, nodes=[copy], opset_imports={"": opset}, name="fold"), ir_version=10
        )
        if len(_sessions) >= _MOST_SESSIONS:
            _sessions.clear()
        try:
            _sessions[key] = _open(model)
        except Exception as error:
            raise Refusal(f"onnxruntime cannot compute it: {describe(error)}") from error
    return _sessions[key]


def _open(model: ir.Model) -> Any:
    import onnxruntime as ort  # Many models have nothing for it to compute.

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False  # It would hold on to the largest result.
    options.log_severity_level = 4
    return ort.InferenceSession(ir.to_proto(model).SerializeToString(), options, [CPU], enable_fallback=False)


def _evaluate(session: Any, tensors: Sequence[ir.TensorProtocol]) -> list[Array]:
    feeds = {each.name: tensor.numpy() for each, tensor in zip(session.get_inputs(), tensors, strict=True)}
    try:
        results: list[Array] = session.run(None, feeds)
    except Exception as error:
        raise Refusal(f"onnxruntime cannot compute it: {describe(error)}") from error
    for each, array in zip(session.get_outputs(), results, strict=True):
        # onnxruntime hands over the types that numpy lacks as plain bytes.
        if not isinstance(array, np.ndarray) or array.dtype.kind == "O" or "float8" in each.type:
            raise Refusal(f"a {each.type} is not folded")
    return results
