import json

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import harness
from harness.cli.app import build_app
from harness.runtime.evaluation import evaluate
from harness.shapes.annotation import annotated
from tests.hard_cases import CASES, of_kind, parse


def shapes(*arguments):
    return CliRunner().invoke(build_app(), ["shapes", *map(str, arguments)], catch_exceptions=False).stdout


@pytest.fixture
def path(tmp_path):
    harness.save(CASES["nonzero_data_dependent"].model(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_prints_formulas_or_sizes(path):
    text = shapes(path)
    assert "[batch, seq, 8]" in text
    assert "nonzero#1 depends on data at node 'nonzero_2', and is at most 8*batch*seq" in text
    tensors = json.loads(shapes(path, "--at", "batch=2,seq=3", "--json"))["tensors"]
    assert tensors["greater_1_out0"] == {"type": "BOOL", "shape": [2, 3, 8]}
    assert tensors["nonzero_2_out0"]["shape"] == [3, None]


def test_a_saved_engine_prints_the_same(path):
    engine = path.with_suffix(".se")
    assert shapes(path, "--range", "seq=1:9", "-o", engine) == shapes(engine)


def test_writes_the_model_with_sizes(path):
    shapes(path, "--at", "batch=2,seq=3", "-o", path)
    values = {value.name: value for node in harness.load(path).graph for value in node.outputs}
    assert values["greater_1_out0"].shape == [2, 3, 8]


def test_names_cannot_steer_the_terminal(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.graph.outputs[0].name = "\x1b[2J[bold]"
    harness.save(model, tmp_path / "model.onnx")
    assert "\\x1b[2J[bold]" in shapes(tmp_path / "model.onnx")


@pytest.mark.parametrize("case", of_kind("shape"), ids=lambda case: case.name)
def test_a_filled_in_model_is_valid_and_gives_the_same_outputs(case, tmp_path):
    rng, model = np.random.default_rng(0), case.model()
    engine, point = harness.shape_engine(model, case.ranges), case.random_point(rng)
    feeds = case.feeds(point, rng)
    expected = evaluate(model, feeds)
    for filled in (annotated(engine), annotated(engine, point)):
        assert all(value.shape is not None for node in filled.graph for value in node.outputs)
        harness.save(filled, tmp_path / "model.onnx")
        onnx.checker.check_model(tmp_path / "model.onnx")
        np.testing.assert_equal(evaluate(filled, feeds), expected)
