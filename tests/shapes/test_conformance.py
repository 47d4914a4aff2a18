"""onnx's node tests and random graphs."""

import onnx_ir as ir
import pytest

from harness.runtime.evaluation import evaluate
from harness.shapes import shape_engine
from tests.shapes import node_tests, random_graphs


@pytest.fixture(scope="module")
def cases():
    return {case.name: case for case in node_tests.load()}


@pytest.mark.parametrize("form", ["constants", "symbols", "inputs"])
def test_node_tests(cases, form):
    found = node_tests.outcomes(cases.values(), form)
    assert not found["refused"]
    for name in found["wrong"]:  # Only where onnxruntime departs from the specification.
        model = ir.from_proto(cases[name].model)
        feeds = {
            each.name: data
            for each, data in zip(model.graph.inputs, cases[name].data_sets[0][0], strict=True)
        }
        claimed = shape_engine(model).at()
        assert all(claimed[output] == real.shape for output, real in evaluate(model, feeds).items()), name
    if form != "inputs":
        assert len(found["resolved"]) >= 0.98 * (len(cases) - len(found["data"]))


def test_random_graphs():
    verdicts = [(seed, *each) for seed in range(150) for each in random_graphs.judge(seed)]
    assert not [each for each in verdicts if each[1] in ("wrong", "refused")]
    assert sum(each[1] == "right" for each in verdicts) > 0.97 * len(verdicts)
