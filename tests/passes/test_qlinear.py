import numpy as np
import pytest

from harness.runtime.evaluation import evaluate
from tests.hard_cases import CASES, parse
from tests.passes.rewritten import as_bytes, normal, op_counts, reasons, rewritten

STEP = np.float32(0.11)
GRIDS = {"sx": np.float32(0.023), "zx": np.uint8(120), "sy": STEP, "zy": np.uint8(131)}
GRIDS |= {"sw": np.float32(0.0071), "zw": np.int8(0)}


def pair(name, source, grid, attributes=""):
    """Text that sends `source` through Quantize and Dequantize, as `name`."""
    return f"""
        {name}_q = QuantizeLinear {attributes} ({source}, s{grid}, z{grid})
        {name} = DequantizeLinear {attributes} ({name}_q, s{grid}, z{grid})
    """


def layer(product="p = MatMul (a, b)", weights="", opset=21, inputs="float[?,?] x", **constants):
    body = pair("a", "x", "x") + (weights or pair("b", "w", "w")) + product + pair("y", "p", "y")
    constants = {**GRIDS, "w": normal(16, 8, scale=0.4), **constants}
    return parse(f"g ({inputs}) => (float[?,?] y) {{ {body} }}", opset, **constants)


def lowered(model, feeds, step=STEP):
    """The result, once it is known to be within one step everywhere and equal nearly everywhere."""
    result = rewritten(model, "qlinear")
    actual = evaluate(result.model, feeds)
    for name, expected in evaluate(model, feeds).items():
        assert actual[name].shape == expected.shape
        difference = np.abs(actual[name].astype(float) - expected)
        assert difference.max() <= step * 1.001
        assert (difference > step / 100).mean() < 0.02
        assert np.unique(expected).size > 4
    return result


X = {"x": normal(40, 16)}


@pytest.mark.parametrize(
    ("name", "applied", "reason"),
    [
        ("qat_gemm_chain", {"qlinear_matmul": 2, "matmul_integer": 1}, ""),
        ("qat_gemm_alpha_beta", {"matmul_integer": 1}, ""),
        ("qat_gemm_per_channel", {"qlinear_matmul": 2}, "run along K"),
    ],
)
def test_hard_cases(name, applied, reason):
    case = CASES[name]
    result = lowered(case.model(), case.feeds({"batch": 50}, np.random.default_rng(0)), step=0.04)
    assert result.applied == applied
    assert reason in reasons(result)
    assert len(result.skipped) == op_counts(result.model)["Gemm"] == bool(reason)


def test_a_chain_stays_in_integers():
    model = rewritten(CASES["qat_gemm_chain"].model(), "qlinear").model
    assert op_counts(model)["QuantizeLinear"] == 1
    assert "DequantizeLinear" not in op_counts(model)
    matrices = [value for value in model.graph.initializers.values() if len(value.shape) == 2]
    assert [value.dtype.itemsize for value in matrices] == [1, 1, 1]


@pytest.mark.parametrize("seed", range(80))
def test_any_gemm_is_within_one_step(seed):
    rng = np.random.default_rng(seed)
    trans_a, trans_b, per_channel = rng.integers(2, size=3)

    def zero_point(shape=()):
        centred = rng.integers(-20, 20, shape)
        return np.asarray(centred + 128, np.uint8) if rng.integers(2) else np.asarray(centred, np.int8)

    channels = (8,) if per_channel else ()
    w = normal(16, 8, seed=seed, scale=0.4)
    bias = [None, (), (8,), (1, 8), (40, 1)][rng.integers(5)]
    model = layer(
        f"""p = Gemm <transA = {trans_a}, transB = {trans_b}, alpha = {rng.choice([1.0, 0.37, -1.3])},
            beta = {rng.choice([1.0, 0.0, 2.1])}> (a, b {"" if bias is None else ", c"})""",
        pair("b", "w", "w", f"<axis = {1 - trans_b - 2 * rng.integers(2)}>"),
        rng.choice([13, 19, 21, 23]),
        w=w.T if trans_b else w,
        c=normal(*bias or ()),
        sw=np.asarray(rng.uniform(0.004, 0.03, channels), np.float32),
        zw=zero_point(channels),
        zx=zero_point(),
        zy=zero_point(),
    )
    result = lowered(model, {"x": X["x"].T if trans_a else X["x"]})
    assert "Gemm" not in op_counts(result.model)


def test_opset_10_and_no_zero_points():
    weights = "q = QuantizeLinear (w, sw)  b = DequantizeLinear (q, sw)"
    assert lowered(layer(weights=weights, opset=10), X).applied == {"qlinear_matmul": 1}


def test_an_int32_bias_goes_into_qgemm():
    scales = np.linspace(0.004, 0.01, 8, dtype=np.float32)
    model = layer(
        "c = DequantizeLinear <axis = 0> (ci, sc)  p = Gemm (a, b, c)",
        "b = DequantizeLinear (w, sw)",
        w=np.random.default_rng(0).integers(-127, 128, (16, 8), np.int8),
        sw=scales,
        sc=scales * GRIDS["sx"],
        ci=np.arange(-20000, 20000, 5000, dtype=np.int32),
    )
    result = lowered(model, X)
    assert op_counts(result.model) == {"QuantizeLinear": 1, "QGemm": 1, "DequantizeLinear": 1}


def test_a_bias_finer_than_the_integer_sums_is_not_rounded_away():
    model = layer("p = Gemm (a, b, c)", sx=np.float32(1), sw=np.float32(1), c=np.full(8, 0.4, np.float32))
    assert lowered(model, X).applied == {"matmul_integer": 1}


def test_weights_that_would_saturate_are_stored_unsigned():
    model = layer(w=np.full((16, 8), 0.9, np.float32), sy=np.float32(0.5))
    result = lowered(model, {"x": np.abs(normal(40, 16, scale=2))}, step=0.5)
    (product,) = (node for node in result.model.graph if node.op_type == "QLinearMatMul")
    assert product.inputs[3].const_value.numpy().dtype == np.uint8


@pytest.mark.parametrize(("zero_point", "rule"), [(0, "qlinear_matmul"), (9, "matmul_integer")])
def test_a_relu_goes_only_where_saturation_does_its_work(zero_point, rule):
    assert lowered(layer("m = MatMul (a, b)  p = Relu (m)", zy=np.uint8(zero_point)), X).applied == {rule: 1}


def test_per_channel_weights_behind_a_transpose():
    weights = pair("t", "w", "w", "<axis = 0>") + "b = Transpose (t)"
    scales = np.linspace(0.004, 0.02, 8, dtype=np.float32)
    model = layer(weights=weights, w=normal(8, 16, scale=0.4), sw=scales, zw=np.zeros(8, np.int8))
    assert "Transpose" not in op_counts(lowered(model, X).model)


def test_weights_on_the_left_with_a_scale_for_each_row():
    scales = np.linspace(0.004, 0.02, 16, dtype=np.float32)
    weights = pair("b", "w", "w", "<axis = 0>")
    model = layer("p = Gemm (b, a)", weights, sw=scales, zw=np.zeros(16, np.int8))
    assert lowered(model, {"x": normal(8, 16)}).applied == {"matmul_integer": 1}


@pytest.mark.parametrize("zero_point", [np.uint8(120), np.int8(-3)])
def test_an_activation_times_itself(zero_point):
    model = layer(weights="b = Transpose <perm = [1, 0]> (a)", zx=zero_point)
    assert lowered(model, X).applied == {"qlinear_matmul": 1}


def test_int8_inputs_and_outputs_keep_their_type():
    text = f"""g (int8[?,16] x) => (int8[?,8] y) {{
        a = DequantizeLinear (x, sx) {pair("b", "w", "w")}
        p = MatMul (a, b)  y = QuantizeLinear (p, sy, zw) }}"""
    model = parse(text, w=normal(16, 8, scale=0.4), **GRIDS)
    assert lowered(model, {"x": (X["x"] * 30).astype(np.int8)}, step=1).applied == {"matmul_integer": 1}


def test_tensors_that_others_read_survive_and_shared_weights_stay_shared():
    body = pair("a", "x", "x") + pair("b", "w", "w") + "p = MatMul (a, b)  r = MatMul (a, b)"
    text = (
        f"g (float[?,16] x) => (float[?,?] a, float[?,?] p, float[?,?] y) {{ {body} {pair('y', 'r', 'y')} }}"
    )
    result = lowered(parse(text, w=normal(16, 8, scale=0.4), **{**GRIDS, "zx": np.int8(5)}), X)
    assert result.applied == {"matmul_integer": 1, "qlinear_matmul": 1}
    assert sum(len(value.shape) == 2 for value in result.model.graph.initializers.values()) == 1


@pytest.mark.parametrize(("grid", "removed"), [("x", 1), ("y", 0)])
def test_only_a_round_trip_on_the_same_grid_is_removed(grid, removed):
    text = f"g (float[?,16] x) => (float[?,16] y) {{ {pair('a', 'x', 'x')} {pair('y', 'a', grid)} }}"
    assert op_counts(lowered(parse(text, **GRIDS), X, step=0.001).model)["QuantizeLinear"] == 2 - removed


def test_inside_a_subgraph_with_pairs_in_a_function():
    text = """g (float[?,16] x, bool c) => (float[?,?] y) {
            a = ours.fake (x, sx, zx)
            y = If (c) <else_branch = e () => (float[?,?] same) { same = Identity (x) },
                then_branch = t () => (float[?,?] out) {
                    b = ours.fake (w, sw, zw)  p = MatMul (a, b)  out = ours.fake (p, sy, zy) }> }
        <domain: "ours", opset_import: ["" : 21]>
        fake (v, s, z) => (r) { q = QuantizeLinear (v, s, z)  r = DequantizeLinear (q, s, z) }"""
    model = parse(text, w=normal(16, 8, scale=0.4), **GRIDS)
    model.opset_imports["ours"] = 1
    assert lowered(model, {**X, "c": np.array(True)}).applied == {"inline_function": 1, "qlinear_matmul": 1}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"weights": "b = Identity (w)"}, "'b' is not quantised"),
        ({"zx": np.int16(0)}, "int16, not 8 bits"),
        ({"inputs": "float[?,?] x, float sx"}, "not a constant"),
        ({"sw": np.float32(-1)}, "not a positive number"),
        ({"sx": np.ones(16, np.float32), "zx": np.zeros(16, np.uint8)}, "run along K"),
        ({"w": np.ones((2**17, 1), np.float32), "zx": np.uint8(0)}, "overflow"),
        (
            {
                "weights": pair("b", "w", "w", "<axis = 0, block_size = 8>"),
                "sw": np.ones((2, 8), np.float32),
                "zw": np.zeros((2, 8), np.int8),
            },
            "in blocks",
        ),
    ],
)
def test_what_cannot_be_right_stays_with_the_reason(changes, reason):
    model = layer(**changes)
    result = rewritten(model, "qlinear")
    assert reason in reasons(result)
    assert as_bytes(result.model) == as_bytes(model)
