"""What the tests of to_scan, int8, qlinear and the weightless passes have in common."""

from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir

import harness
from harness.graph.editing import all_nodes


def rewritten(model, *passes, **options):
    """The result of `passes`, once it is known to be valid ONNX with the interface that `model` has."""
    before = as_bytes(model)
    result = harness.transform(model, passes, options={passes[-1]: options})
    assert as_bytes(model) == before
    onnx.checker.check_model(ir.to_proto(result.model), full_check=True)
    assert _interface(result.model) == _interface(model)
    return result


def as_bytes(model):
    return ir.to_proto(model).SerializeToString(deterministic=True)


def op_counts(model):
    return Counter(node.op_type for node in all_nodes(model))


def reasons(result):
    return " | ".join(skip.reason for skip in result.skipped)


def normal(*shape, seed=0, scale=1.0):
    return (np.random.default_rng([seed, *shape]).standard_normal(shape) * scale).astype(np.float32)


def relative_error(actual, expected):
    expected = expected.astype(np.float64)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def _interface(model):
    fed = [value for value in model.graph.inputs if not value.is_initializer()]
    return [(value.name, value.dtype, str(value.shape)) for value in (*fed, *model.graph.outputs)]
