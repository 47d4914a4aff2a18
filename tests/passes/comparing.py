"""Comparing a rewritten model with its original, by onnxruntime and numpy alone."""

from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

import harness
from harness.graph.editing import all_nodes


def weights(seed=0, dtype=np.float32, **shapes):
    """Random weights; those whose name starts with `v` are variances."""
    rng = np.random.default_rng(seed)
    return {
        name: np.asarray(rng.uniform(0.5, 2, shape) if name[0] == "v" else rng.normal(0, 0.5, shape), dtype)
        for name, shape in shapes.items()
    }


def serialised(model):
    return ir.to_proto(model).SerializeToString(deterministic=True)


def run(model, feeds):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return ort.InferenceSession(serialised(model), options, ["CPUExecutionProvider"]).run(None, feeds)


def random_feeds(model, seed):
    rng = np.random.default_rng(seed)
    sizes = {}
    feeds = {}
    for value in model.graph.inputs:
        if not value.is_initializer():
            dims = [
                d if isinstance(d, int) else sizes.setdefault(d.value, rng.integers(1, 9))
                for d in value.shape
            ]
            normal = rng.standard_normal(dims)
            feeds[value.name] = np.asarray(
                seed % 2 + 0 * normal if value.dtype == ir.DataType.BOOL else normal, value.dtype.numpy()
            )
    return feeds


def assert_same_outputs(original, variant, feeds, tolerance=1e-5):
    for expected, actual in zip(run(original, feeds), run(variant, feeds), strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        expected, actual = expected.astype(np.float64), actual.astype(np.float64)
        assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


def rewritten(model, passes=("fuse",), tolerance=1e-5, feeds=None, **keywords):
    """The result of the passes, once it is shown to be valid, with the same interface and outputs."""
    before = serialised(model)
    result = harness.transform(model, passes, **keywords)
    assert serialised(model) == before
    onnx.checker.check_model(ir.to_proto(result.model), full_check=True)
    ours, theirs = ([(v.name, v.type, v.shape) for v in each.graph.outputs] for each in (model, result.model))
    assert [each[:2] for each in ours] == [each[:2] for each in theirs]
    for each in feeds or [random_feeds(model, seed) for seed in range(2)]:
        assert_same_outputs(model, result.model, each, tolerance)
    return result


def operators(model):
    return Counter(node.op_type for node in all_nodes(model))


def reasons(result, rule):
    return [each.reason for each in result.skipped if each.rule == rule]
