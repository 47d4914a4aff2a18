"""onnx's own node tests, as checks of the engine."""

import warnings
from collections import defaultdict

import numpy as np
import onnx
import onnx_ir as ir
from onnx.backend.test.loader import load_model_tests

from harness.errors import InputError
from harness.shapes import shape_engine
from harness.shapes.verify import agrees, is_resolved

DATA_DEPENDENT = {"Compress", "ImageDecoder", "NonMaxSuppression", "NonZero", "StringNormalizer"}
DATA_DEPENDENT |= {"StringSplit", "Unique"}


def load():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def depends_on_data(case):
    return any(node.op_type in DATA_DEPENDENT for node in case.model.graph.node)


def _array(data):
    return onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def _prepared(case, form):
    """`inputs`: as it is. `constants`: inputs are initializers. `symbols`: the first has free dims."""
    model, point = ir.from_proto(case.model), {}
    for index, (value, data) in enumerate(zip(list(model.graph.inputs), case.data_sets[0][0], strict=False)):
        data = _array(data)
        if form == "inputs" or not isinstance(value.type, ir.TensorType):
            continue
        if form == "symbols" and index == 0 and np.ndim(data) > 1:
            point = {f"d{axis}": size for axis, size in enumerate(data.shape)}
            value.shape = ir.Shape(list(point))
        elif value.dtype != ir.DataType.STRING:
            model.graph.inputs.remove(value)
            value.const_value = ir.tensor(np.asarray(data), name=value.name)
            model.graph.register_initializer(value)
    return model, point


def outcome(case, form):
    model, point = _prepared(case, form)
    try:
        engine = shape_engine(model, {dim: (min(size, 2), size + 9) for dim, size in point.items()})
        shapes = engine.at(dict.fromkeys(engine.ranges, 1) | point)
    except InputError as error:
        return "refused", str(error)
    result = "resolved", ""
    for value, real in zip(model.graph.outputs, map(_array, case.data_sets[0][1]), strict=True):
        tensor = engine[value]
        if isinstance(real, list):
            each = tensor.sequence and tensor.sequence.each
            claims = [x.dims and [engine.evaluate(dim, point) for dim in x.dims] for x in each or ()]
            pairs = list(zip(claims, map(np.shape, real), strict=True)) if each else [(None, ())]
        else:
            pairs = [] if real is None else [(shapes[value.name], np.shape(real))]
        if not all(agrees(*pair) for pair in pairs) or tensor.dtype not in (None, value.dtype):
            return "wrong", f"{value.name}: {tensor.dtype} against {value.dtype}, {pairs}"
        if tensor.dtype is None or not all(is_resolved(claimed) for claimed, _ in pairs):
            result = "unknown", f"{value.name}: {pairs} {engine.blockers}"
    return result


def outcomes(cases, form):
    found = defaultdict(dict)
    for case in cases:
        status, detail = outcome(case, form)
        found["data" if status in ("unknown", "resolved") and depends_on_data(case) else status][
            case.name
        ] = detail
    return found
