from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from harness import load
from harness.runtime.evaluation import evaluate
from harness.zoo.builders import BUILDERS, classic, resnet, rnn
from harness.zoo.feeds import Feeder
from tests.zoo.samples import model_bytes, run_fetch


def operators(model):
    return Counter(node.op_type for node in model.graph)


def output_of(model, point, seed=0):
    [output] = evaluate(model, Feeder(model)(point, seed)).values()
    return output


@pytest.mark.parametrize("cell", ["lstm", "gru", "rnn"])
@pytest.mark.parametrize(("hidden", "both_ways", "batch"), [(16, True, "batch"), (256, False, 1)])
def test_a_stack_is_neither_saturated_nor_deaf_to_its_input(cell, hidden, both_ways, batch):
    model = rnn.stack(cell, 24, hidden, 4, both_ways, batch)
    onnx.checker.check_model(ir.to_proto(model), full_check=True)
    first, second = (output_of(model, {"seq": 32, "batch": 1}, seed) for seed in (0, 1))
    assert (first.shape, operators(model)[cell.upper()]) == ((32, 1, hidden * (1 + both_ways)), 4)
    assert np.mean(np.abs(first) > 0.95) < 0.02
    assert np.linalg.norm(first - second) > 0.5 * np.linalg.norm(first)


def test_the_seed_decides_the_weights():
    first, again, other = (ir.to_proto(rnn.stack(hidden_size=4, seed=seed)) for seed in (0, 0, 1))
    assert first == again != other


# The counts of torchvision's resnet18 and resnet50; v2 has no BatchNorm on its four projections.
@pytest.mark.parametrize(
    ("depth", "preactivation", "parameters"),
    [(18, False, 11_689_512), (50, False, 25_557_032), (50, True, 25_557_032 - 2 * 3840 + 2 * 64)],
)
def test_resnets_have_their_known_sizes(depth, preactivation, parameters):
    model = resnet.resnet(depth, preactivation)
    statistics = {
        value for node in model.graph if node.op_type == "BatchNormalization" for value in node.inputs[3:]
    }
    assert (
        sum(value.const_value.size for value in set(model.graph.initializers.values()) - statistics)
        == parameters
    )
    logits = output_of(model, {"batch": 2, "h": 33, "w": 40})
    assert logits.shape == (2, 1000)
    assert 0.1 < logits.std() < 10


@pytest.mark.parametrize("network", ["squeezenet", "shufflenet", "inception_v2"])
def test_a_classic_stays_valid_and_its_softmax_tells_inputs_apart(network):
    model = classic.with_seeded_weights(network)
    onnx.checker.check_model(ir.to_proto(model))
    assert (model.ir_version, operators(model)["ConstantOfShape"]) == (3, 0)
    first, second = output_of(model, {}, 0), output_of(model, {}, 1)
    assert 0.002 < first.max() < 0.9
    assert np.linalg.norm(first - second) > 1e-3 * np.linalg.norm(first)


@pytest.mark.parametrize(("builder", "sign"), [("dynamic", "MatMulInteger"), ("static", "DequantizeLinear")])
def test_a_quantised_model_is_near_its_base_and_leaves_its_folder_alone(zoo_of, tmp_path, builder, sign):
    base = tmp_path / "models" / "m.onnx"
    base.parent.mkdir()
    weight = np.random.default_rng(0).standard_normal((32, 32), np.float32)
    base.write_bytes(model_bytes("g (float[8, 32] x) => (float[8, 32] y) { y = MatMul(x, w) }", w=weight))
    zoo = zoo_of(f'models.m.source = {{ builder = "quantize_{builder}", base.path = "models/m.onnx" }}')
    path = run_fetch(zoo)
    expected, actual = output_of(load(base), {}), output_of(load(path), {})
    assert sign in operators(load(path))
    assert 0 < np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)
    assert (list(base.parent.iterdir()), run_fetch(zoo)) == ([base], path)


@pytest.mark.parametrize("builder", BUILDERS.values(), ids=BUILDERS)
def test_every_builder_exists(builder):
    assert any(f"def {builder.function}(" in code for code in builder.code())
