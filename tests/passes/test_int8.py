import numpy as np
import pytest

import harness
from harness.errors import InputError
from harness.graph.editing import all_graphs
from harness.passes.int8.weights import symmetric
from harness.runtime.evaluation import evaluate
from harness.runtime.settings import Settings
from tests.hard_cases import of_kind, parse
from tests.passes.rewritten import as_bytes, normal, op_counts, reasons, relative_error, rewritten

MATMUL = "g (float[m,64] x) => (float[m,48] y) { y = MatMul (x, w) }"
X, W = normal(6, 64), normal(64, 48)


def quantised(model, feeds, *passes, limit=0.02, **options):
    result = rewritten(model, *passes, "int8", **options)
    for settings in (Settings(optimization="off"), Settings()):
        actual = evaluate(result.model, feeds, settings)
        for name, expected in evaluate(model, feeds).items():
            assert (actual[name].shape, actual[name].dtype) == (expected.shape, expected.dtype)
            assert relative_error(actual[name], expected) < limit
    return result


def stored_bytes(model):
    return sum(
        value.const_value.nbytes for graph in all_graphs(model) for value in graph.initializers.values()
    )


@pytest.mark.parametrize(("opset", "ir_version"), [(7, 3), (11, 6), (23, 11)])
def test_matmul_takes_its_bias_along(opset, ir_version):
    listed = ", float[64,48] w, float[48] b" if ir_version == 3 else ""
    text = f"g (float[2,3,64] x{listed}) => (float[2,3,48] y) {{ p = MatMul (x, w)  y = Add (b, p) }}"
    result = quantised(parse(text, opset, ir_version, w=W, b=normal(48, scale=5)), {"x": X.reshape(2, 3, 64)})
    assert op_counts(result.model) == {"DynamicQuantizeMatMul": 1}
    assert result.applied == {"int8_matmul": 1}
    assert stored_bytes(result.model) < W.nbytes / 3


def test_a_product_that_is_read_twice_keeps_its_add():
    text = "g (float[m,64] x) => (float[m,48] p, float[m,48] y) { p = MatMul (x, w)  y = Add (p, b) }"
    assert op_counts(quantised(parse(text, w=W, b=normal(48, scale=5)), {"x": X}).model)["Add"] == 1


@pytest.mark.parametrize("bias", [(), (48,), (1, 48), (6, 1), (6, 48)])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm(trans_a, trans_b, bias):
    text = f"""g (float[?,?] x) => (float[6,48] y) {{
        y = Gemm <transA = {trans_a}, transB = {trans_b}, alpha = -0.5, beta = 3.0> (x, w, c) }}"""
    model = parse(text, w=W.T if trans_b else W, c=normal(*bias))
    assert quantised(model, {"x": X.T if trans_a else X}).applied == {"int8_gemm": 1}


@pytest.mark.parametrize("kind", ["auto", "uint8"])
def test_each_column_has_its_own_scale(kind):
    weights = W * np.logspace(-6, 3, 48, dtype=np.float32)
    weights[:, 7] = 0
    x = normal(200, 64)
    actual = evaluate(rewritten(parse(MATMUL, w=weights), "int8", weights=kind).model, {"x": x})["y"]
    assert not actual[:, 7].any()
    assert max(relative_error(actual[:, n], x @ weights[:, n]) for n in range(48) if n != 7) < 0.02


@pytest.mark.parametrize("weights", ["auto", "uint8"])
@pytest.mark.parametrize("rows", [1, 2, 7])
@pytest.mark.parametrize("depth", [2, 63, 1030])
def test_the_largest_sums_do_not_saturate(depth, rows, weights):
    """Weights that span all of int8 give half the right sum here on an x86 without VNNI."""
    w = np.ones((depth, 1), np.float32) * np.array([1, -1] * 10, np.float32)
    model = parse(MATMUL.replace("64", "k").replace("48", "n"), w=w)
    quantised(model, {"x": np.ones((rows, depth), np.float32)}, limit=0.01, weights=weights)


@pytest.mark.parametrize("seed", range(20))
def test_no_pair_of_signed_weights_can_saturate_on_any_cpu(seed):
    rng = np.random.default_rng(seed)
    weights = rng.choice([-1, 0.5, 1, rng.random()], (2, rng.integers(1, 40), 9)).astype(np.float32)
    integers, scale, _ = symmetric(weights, signed=True)
    assert (np.abs(integers * scale[:, None] - weights) <= scale[:, None] * 0.5001).all()
    for k in range(0, weights.shape[1], 2):
        assert np.abs(255 * integers[:, k : k + 2].sum(axis=1, dtype=int)).max() < 2**15


@pytest.mark.parametrize("weights", ["auto", "uint8"])
@pytest.mark.parametrize("case", [c for c in of_kind("rnn") if "lstm" in c.name], ids=lambda case: case.name)
def test_native_lstm(case, weights):
    feeds = case.feeds({"batch": 4, "seq": 6}, np.random.default_rng(0))
    assert quantised(case.model(), feeds, weights=weights, limit=0.03).applied == {"int8_lstm": 1}


@pytest.mark.parametrize("weights", ["auto", "uint8"])
@pytest.mark.parametrize("case", of_kind("rnn"), ids=lambda case: case.name)
def test_scan_bodies(case, weights):
    feeds = case.feeds({"batch": 4, "seq": 6}, np.random.default_rng(0))
    counts = op_counts(quantised(case.model(), feeds, "to_scan", limit=0.03, weights=weights).model)
    assert counts["Scan"]
    assert not counts.keys() & {"Gemm", "MatMul"}


def test_a_weight_that_branches_share_is_stored_once():
    text = """g (float[m,64] x, bool c) => (float[m,48] y) {
        t = Transpose (w)
        y = If (c) <then_branch = a () => (float[m,48] p) { p = MatMul (x, t) },
                    else_branch = b () => (float[m,48] q) { n = Neg (x)  q = MatMul (n, t) }> }"""
    result = quantised(parse(text, w=W.T), {"x": X, "c": np.array(False)})
    assert result.applied == {"int8_matmul": 2}
    assert stored_bytes(result.model) < W.nbytes / 3


def test_a_function_whose_callers_give_it_different_weights():
    text = """g (float[m,64] x) => (float[m,48] y, float[m,48] z) { y = ours.f (x, w)  z = ours.f (x, v) }
        <domain: "ours", opset_import: ["" : 21]>
        f (a, b) => (c) { c = MatMul (a, b) }"""
    model = parse(text, w=W, v=normal(64, 48, seed=1))
    model.opset_imports["ours"] = 1
    assert quantised(model, {"x": X}).applied == {"inline_function": 1, "int8_matmul": 2}


def test_a_function_that_holds_its_own_weights():
    text = """g (float[m,2] x) => (float[m,2] y) { y = ours.f (x) }
        <domain: "ours", opset_import: ["" : 21]>
        f (a) => (c) { w = Constant <value = float[2,2] w {1, 2, -3, 4}> ()  c = MatMul (a, w) }"""
    model = parse(text)
    model.opset_imports["ours"] = 1
    assert quantised(model, {"x": normal(5, 2)}).applied == {"int8_matmul": 1}


def test_half_precision():
    model = parse(MATMUL.replace("float", "float16"), w=W.astype(np.float16))
    assert quantised(model, {"x": X.astype(np.float16)}).applied == {"int8_matmul": 1}


@pytest.mark.parametrize(
    ("text", "weights", "reason"),
    [
        (MATMUL.replace("] x", "] x, float[64,48] w"), {"w": W}, "callers may override"),
        (MATMUL.replace("] x", "] x, float[64,48] w"), {}, "not a constant"),
        (MATMUL.replace("float", "double"), {"w": W.astype(float)}, "are float64"),
        (MATMUL, {"w": np.where(W > 2, np.inf, W)}, "not all finite"),
        (MATMUL.replace("[m,48]", "[1,m,48]"), {"w": W[None]}, "shape [1, 64, 48]"),
        (
            "g (float[1,1,1] x) => (float[1,1,1,1] y) { y = GRU <hidden_size = 1> (x, w, w) }",
            {"w": normal(1, 3, 1)},
            "run to_scan first",
        ),
    ],
)
def test_what_cannot_be_quantised_stays_with_the_reason(text, weights, reason):
    model = parse(text, **weights)
    result = rewritten(model, "int8")
    assert reason in reasons(result)
    assert as_bytes(result.model) == as_bytes(model)


def test_a_node_can_be_excluded():
    assert reasons(rewritten(parse(MATMUL, w=W), "int8", exclude=["y"])) == "it is excluded"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "int8"}, "did you mean 'weights'"),
        ({"weights": "int4"}, "no weights 'int4'"),
        ({"exclude": ["z"]}, "cannot exclude 'z'"),
        ({"exclude": "y"}, "must be a list"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        harness.transform(parse(MATMUL, w=W), ["int8"], options={"int8": options})
