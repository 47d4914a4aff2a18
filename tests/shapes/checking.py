"""Comparing the engine with onnxruntime on a model written as text."""

import itertools

import numpy as np

from harness.graph.inputs import graph_inputs
from harness.runtime.evaluation import evaluator
from harness.shapes import shape_engine
from harness.shapes.verify import agrees, computed_tensors, is_resolved


def feeds_at(model, point):
    return {
        each.name: np.ones([point.get(dim, dim) for dim in each.dims], each.value.dtype.numpy())
        for each in graph_inputs(model)
    }


def check(model, unknown=(), feeds=lambda point: {}, **ranges):
    """At every point, each type and dim is right, and each shape but those in `unknown` is resolved.

    The engine refuses just the points at which onnxruntime fails.
    """
    engine, ran = shape_engine(model, ranges), 0
    names = computed_tensors(engine)
    with evaluator(model, expose=names) as run:
        for sizes in itertools.product(*(range(low, high + 1) for low, high in ranges.values())):
            point = dict(zip(ranges, sizes, strict=True))
            try:
                real = run(feeds_at(model, point) | feeds(point))
            except Exception as error:
                assert not engine.accepts(point), (point, error)
                continue
            claimed, ran = engine.at(point), ran + 1
            for name in names:
                assert agrees(claimed[name], real[name].shape), (name, point, claimed[name], real[name].shape)
                assert is_resolved(claimed[name]) or name in unknown, (name, point, claimed[name])
                assert engine.tensors[name].dtype.numpy() == real[name].dtype, name
                if (values := engine.values_at(name, point)) is not None:
                    np.testing.assert_array_equal(values, real[name], err_msg=name)
    assert ran, "onnxruntime ran the model at no point"
    return engine


def formulas(engine, name):
    return [str(dim) for dim in engine.tensors[name].dims]
