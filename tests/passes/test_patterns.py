import numpy as np
import pytest

import harness
from harness.errors import InputError
from tests.hard_cases import parse
from tests.passes.comparing import operators, reasons, rewritten, weights

NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "root": 2**0.5, "eps": 1e-3, "near": 1.41}
NUMBERS |= {"cubic": 0.044715, "slope": (2 / np.pi) ** 0.5, "inverse": 0.5**0.5}
ERF = "d = Div(x, root) e = Erf(d) t = Add(e, one)"
TANH = "p = Pow(x, three) c = Mul(cubic, p) a = Add(x, c) s = Mul(a, slope) e = Tanh(s) t = Add(one, e)"
NORM = """m = ReduceMean <axes = [-1]> (x) d = Sub(x, m) p = Pow(d, two) s = ReduceMean <axes = [-1]> (p)
          e = Add(s, eps) r = Sqrt(e)"""


def model_of(body, opset=17, dims="n,s,6", outputs="float[?,?,?] y", **more):
    numbers = {name: np.float32(value) for name, value in NUMBERS.items()}
    text = f"g (float[{dims}] x) => ({outputs}) {{ {body} }}"
    return parse(text, opset, 6, **numbers, **weights(g=6, b=6, wide=(1, 6, 1)), **more)


@pytest.mark.parametrize(("opset", "names"), [(11, ("Gelu", "FastGelu")), (20, ("Gelu", "Gelu"))])
@pytest.mark.parametrize(
    "gate", [ERF, ERF.replace("Div(x, root)", "Mul(inverse, x)"), TANH], ids=["div", "mul", "tanh"]
)
@pytest.mark.parametrize(
    "product",
    ["u = Mul(x, t) y = Mul(u, half)", "u = Mul(half, x) y = Mul(t, u)", "u = Div(t, two) y = Mul(x, u)"],
)
def test_gelu(opset, names, gate, product):
    assert operators(rewritten(model_of(f"{gate} {product}", opset)).model) == {names[gate == TANH]: 1}


def test_nearly_a_gelu_is_left():
    result = rewritten(model_of(f"{ERF.replace('root', 'near')} u = Mul(x, t) y = Mul(u, half)"))
    assert "gelu" not in result.applied


def test_a_gelu_whose_inside_is_read_is_left():
    model = model_of(f"{ERF} u = Mul(x, t) y = Mul(u, half)", outputs="float[?,?,?] y, float[?,?,?] e")
    assert "needed elsewhere" in reasons(rewritten(model), "gelu")[0]


@pytest.mark.parametrize("opset", [9, 11, 17])
@pytest.mark.parametrize(
    "tail",
    [
        "y = Div(d, r)",
        "q = Div(d, r) k = Mul(g, q) y = Add(k, b)",
        "i = Reciprocal(r) q = Mul(i, d) y = Add(q, b)",
        "i = Reciprocal(r) k = Mul(i, g) u = Mul(x, k) o = Mul(m, k) z = Sub(b, o) y = Add(u, z)",
    ],
)
def test_layer_norm(opset, tail):
    assert operators(rewritten(model_of(f"{NORM} {tail}", opset)).model) == {"LayerNormalization": 1}


@pytest.mark.parametrize("dims", ["n,s,6", "n,6,s"])
def test_a_norm_far_from_zero_keeps_its_digits(dims):
    x = 1000 + np.random.default_rng(0).standard_normal((2, 6, 6), np.float32)
    rewritten(model_of(f"{NORM} y = Div(d, r)", dims=dims), tolerance=3e-4, feeds=[{"x": x}])


def test_a_scale_along_another_axis_stays_outside():
    model = model_of(f"{NORM} q = Div(d, r) y = Mul(q, wide)", dims="n,6,6")
    assert operators(rewritten(model).model) == {"LayerNormalization": 1, "Mul": 1}


def test_a_norm_over_a_free_size_is_an_instance_norm():
    assert operators(rewritten(model_of(f"{NORM} y = Div(d, r)", dims="n,6,s")).model) == {
        "InstanceNormalization": 1
    }


def test_a_norm_over_a_middle_axis_is_left():
    model = model_of(f"{NORM.replace('[-1]', '[1]')} y = Div(d, r)", dims="n,6,6")
    assert "not the last" in reasons(rewritten(model), "layer_norm")[0]


def test_the_opset_is_raised_for_every_node():
    model = model_of(
        f"""{NORM} q = Div(d, r) a = Unsqueeze <axes = [0]> (q) c = Clip <max = 0.5> (a)
        f = Pad <pads = [0,0,0,1,0,0,0,1], value = 2.0> (c) h, i = Split <axis = 3, split = [5, 3]> (f)
        j = Slice <starts = [1], ends = [4], axes = [3]> (h) k = Add(j, i) l = Softmax <axis = 3> (k)
        o = ReduceSum <axes = [0]> (l) u, w = TopK <k = 2> (o) y = Squeeze <axes = [0]> (u)""",
        9,
    )
    assert rewritten(model).model.opset_imports[""] == 17


def test_the_opset_stays_if_an_operator_would_change():
    result = rewritten(model_of(f"{NORM} q = Div(d, r) y = Softmax <axis = 1> (q)", 11))
    assert result.model.opset_imports[""] == 11
    assert "would change Softmax" in reasons(result, "layer_norm")[0]


@harness.pattern("Mul(x, Sigmoid(x))")
def swish(match):
    return match.node("com.microsoft.QuickGelu", match["x"], alpha=1.0)


@harness.pattern("Log(Softmax(x, axis=axis))")
def log_softmax(match):
    if match["axis"] == 0:
        match.skip("not along the batch")
    return match.node("LogSoftmax", match["x"], axis=match["axis"])


@pytest.mark.parametrize(
    "how",
    [{"passes": [swish]}, {"options": {"fuse": {"patterns": [f"{__name__}:swish"]}}}],
    ids=["pass", "option"],
)
def test_a_users_pattern(how):
    result = rewritten(model_of("s = Sigmoid(x) u = Mul(s, x) t = Sigmoid(u) y = Mul(x, t)"), **how)
    assert operators(result.model) == {"QuickGelu": 1, "Sigmoid": 1, "Mul": 1}
    assert result.applied["swish"] == 1


def test_a_pattern_binds_attributes_and_skips_with_a_reason():
    result = rewritten(
        model_of("a = Softmax(x) c = Log(a) d = Softmax <axis = 0> (c) y = Log(d)"), [log_softmax]
    )
    assert (result.applied, reasons(result, "log_softmax")) == ({"log_softmax": 1}, ["not along the batch"])


def test_an_attribute_that_is_left_out_must_be_the_default():
    last_axis = harness.pattern("Log(Softmax(x))")(lambda match: match.node("LogSoftmax", match["x"]))
    model = model_of("a = Softmax <axis = 1> (x) y = Log(a)")
    assert not rewritten(model, [last_axis]).applied


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Mul(x,", "cannot read"),
        ("x", "end in an operator"),
        ("Rellu(x)", "'Relu'"),
        ("Relu(Sigmod(x))", "'Sigmoid'"),
        ("Relu(x + 1)", "no operator"),
    ],
)
def test_a_bad_pattern_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        harness.pattern(text)(lambda match: None)


def test_a_pattern_that_matches_its_own_result_is_stopped():
    endless = harness.pattern("Relu(x)")(lambda match: match.node("Relu", match["x"]))
    with pytest.raises(InputError, match="never settle"):
        harness.transform(model_of("y = Relu(x)"), [endless])
