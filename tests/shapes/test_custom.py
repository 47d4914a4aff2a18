"""Custom operators, with the example in the docs."""

import re
from pathlib import Path

import pytest

import harness
from harness.shapes import ShapeError, custom_cost, shape_engine
from harness.shapes.custom import CUSTOM_OPERATORS
from tests.hard_cases import parse
from tests.shapes.checking import formulas


@pytest.fixture(autouse=True)
def clean_table():
    before = dict(CUSTOM_OPERATORS)
    yield
    CUSTOM_OPERATORS.clear()
    CUSTOM_OPERATORS.update(before)


def test_the_documented_plugins():
    page = (Path(__file__).parents[2] / "docs" / "shapes.md").read_text()
    exec(re.search(r"```python\n(# plugins.py.*?)```", page, re.DOTALL)[1], {})
    graph = """g (float[b,keys,8,32] value, int32[1,2] levels, float[b,q,1,2] points, float[b,q,8,8] offsets,
        float[b,q,8,4] weights, float[1] angle) => (float y) { r = RotateTRT(value, angle, angle)
        a = MultiScaleDeformableAttnTRT(r, levels, points, offsets, weights) y = Relu(a) }"""
    engine = shape_engine(parse(graph))
    assert formulas(engine, "y") == ["b", "q", "8", "32"]
    costs = [custom_cost(engine.root.call(node)) for node in engine.model.graph]
    assert [cost and tuple(map(str, cost)) for cost in costs] == [
        ("1024*b*keys", "0"),
        ("5120*b*q", "32*b*q"),
        None,
    ]


def model():
    return parse(
        "g (float[n,3] x) => (float y) { s = Shape(x) [mine] t = acme.Op(s) y = ConstantOfShape(t) }"
    )


def test_handing_back_an_input_does_not_hand_on_its_values():
    harness.operator("Op", "acme")(lambda call: call.input(0))
    assert shape_engine(model()).at({"n": 2})["y"] == (None, None)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda call: 1 / 0, "ZeroDivisionError"),
        (lambda call: (2, 3), "must return Tensors"),
        (lambda call: call.like(0, [1.5]), "1.5 is not a whole number"),
        (lambda call: [], "its rule gives 0"),
    ],
)
def test_a_faulty_rule_is_named(rule, message):
    harness.operator("Op", "acme")(rule)
    with pytest.raises(ShapeError, match=f"'mine'.*{message}"):
        shape_engine(model())
