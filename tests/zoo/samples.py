"""Small model files."""

import numpy as np
import onnx
import onnx_ir as ir

from harness import load
from harness.runtime.evaluation import evaluate
from harness.zoo.lock import Lock
from harness.zoo.sources import fetch
from tests.hard_cases import parse

SCALING = "g (float[4] x) => (float[4] y) { y = Mul(x, w) }"


def model_bytes(graph, **weights):
    return ir.to_proto(parse(graph, **weights)).SerializeToString()


def scaling(factor):
    return model_bytes(SCALING, w=np.full(4, factor, np.float32))


def scaling_with_data(factor, location="w.bin"):
    """The model's bytes, which do not depend on `factor`, and those of its external data."""
    proto = onnx.load_from_string(scaling(factor))
    [weight] = proto.graph.initializer
    data = weight.raw_data
    onnx.external_data_helper.set_external_data(weight, location, 0, len(data))
    weight.ClearField("raw_data")
    return proto.SerializeToString(), data


def factor_of(path):
    return evaluate(load(path), {"x": np.ones(4, np.float32)})["y"][0]


def run_fetch(zoo, name="m", on_progress=None):
    """What a run does: fetch under the lock, and record the pin."""
    lock, entry = Lock(zoo), zoo.models[name]
    fetched = fetch(entry, zoo.folder, lock.pin(entry), on_progress)
    lock.record(entry, fetched.pin)
    lock.save()
    return fetched.path
