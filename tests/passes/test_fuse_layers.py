import numpy as np
import pytest

from tests.hard_cases import CASES, parse
from tests.passes.comparing import assert_same_outputs, operators, random_feeds, reasons, rewritten, weights

NORM = {"g": 6, "b": 6, "m": 6, "v": 6}
IMAGE = "g (float[n,4,h,5] x) => (float[?,?,?,?] y)"
CONV = "c = Conv <pads = [1,1,1,1]> (x, w)"


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("passes", [["fuse"], ["fold_constants"]], ids=str)
def test_hard_cases_keep_their_outputs(name, passes):
    case, rng = CASES[name], np.random.default_rng(0)
    corners = [{dim: ends[end] for dim, ends in case.ranges.items()} for end in (0, 1)]
    feeds = [case.feeds(point, rng) for point in (*corners, case.random_point(rng))]
    rewritten(case.model(), passes, 2e-3 if "fp16" in name else 1e-5, feeds, ranges=case.ranges)


@pytest.mark.parametrize(
    ("name", "left", "reason"),
    [
        ("grouped_conv_bn", 0, None),
        ("shared_conv_weight", 0, None),
        ("conv_bn_fp16", 0, None),
        ("conv_output_reused", 2, "needed elsewhere"),
        ("overridable_initializer", 1, "a caller may override"),
    ],
)
def test_batch_norms_go_or_stay_with_a_reason(name, left, reason):
    case = CASES[name]
    feeds = [case.feeds({"batch": 1, "h": 8, "w": 8}, np.random.default_rng(0))]
    result = rewritten(case.model(), feeds=feeds, tolerance=2e-3)
    assert operators(result.model)["BatchNormalization"] == left
    assert [reason in each for each in reasons(result, "fold_batch_norm")] == [True] * left


def test_overridable_weights_fold_once_they_are_no_inputs():
    case = CASES["overridable_initializer"]
    feeds = [case.feeds({"batch": 1, "h": 8, "w": 8}, np.random.default_rng(0))]
    result = rewritten(case.model(), ["remove_initializers_from_inputs", "fuse"], feeds=feeds)
    assert operators(result.model) == {"Conv": 1}
    assert [value.name for value in result.model.graph.inputs] == ["x"]


def test_ir3_initializers_are_constants():
    model = parse(
        "g (float[n,4,h,5] x, float[6,4,3,3] w, float[6] g, float[6] b, float[6] m, float[6] v)"
        f" => (float[?,?,?,?] y) {{ {CONV} y = BatchNormalization(c, g, b, m, v) }}",
        opset=8, ir_version=3, **weights(w=(6, 4, 3, 3), **NORM),
    )  # fmt: skip
    assert operators(rewritten(model).model) == {"Conv": 1}


@pytest.mark.parametrize("group", [1, 2])
def test_batch_norm_into_conv_transpose(group):
    model = parse(
        f"{IMAGE} {{ c = ConvTranspose <group = {group}> (x, w, k) y = BatchNormalization(c, g, b, m, v) }}",
        **weights(w=(4, 6 // group, 2, 2), k=6, **NORM),
    )
    assert operators(rewritten(model).model) == {"ConvTranspose": 1}


@pytest.mark.parametrize(
    ("layer", "shapes"),
    [
        ("Gemm (x, w)", {"w": (6, 6)}),
        ("MatMul (x, w)", {"w": (6, 6)}),
        ("Gemm <transB = 1, alpha = 0.5, beta = 3.0> (x, w, k)", {"w": (6, 6), "k": 6}),
        ("Gemm <transA = 1, beta = 0.0> (x, w, k)", {"w": (6, 6), "k": (6, 1)}),
        ("Gemm (x, w, k)", {"w": (6, 6), "k": ()}),
    ],
)
def test_batch_norm_into_gemm(layer, shapes):
    model = parse(
        f"g (float[6,6] x) => (float[6,6] y) {{ c = {layer} y = BatchNormalization(c, g, b, m, v) }}",
        **weights(**shapes, **NORM),
    )
    assert operators(rewritten(model).model) == {"Gemm": 1}


def test_batch_norm_after_an_add_stays():
    model = parse(
        f"{IMAGE} {{ a = Add(x, x) y = BatchNormalization(a, g, b, m, v) }}", **weights(g=4, b=4, m=4, v=4)
    )
    assert reasons(rewritten(model), "fold_batch_norm") == ["it follows Add, not Conv, ConvTranspose or Gemm"]


def test_a_fold_that_overflows_float16_is_refused():
    given = weights(dtype=np.float16, w=(6, 4, 3, 3), **NORM)
    given["w"], given["g"] = given["w"] * 100, np.full(6, 2000, np.float16)
    model = parse(
        f"{IMAGE.replace('float', 'float16')} {{ {CONV} y = BatchNormalization(c, g, b, m, v) }}", **given
    )
    feeds = {"x": np.full((1, 4, 3, 5), 1e-3, np.float16)}
    assert "not be finite" in reasons(rewritten(model, feeds=[feeds]), "fold_batch_norm")[0]


@pytest.mark.parametrize(
    "activation",
    ["Relu(c)", "Sigmoid(c)", "Tanh(c)", "LeakyRelu <alpha = 0.3> (c)", "HardSigmoid(c)", "Clip(c, , top)"],
)
def test_conv_activation(activation):
    model = parse(f"{IMAGE} {{ {CONV} y = {activation} }}", **weights(w=(6, 4, 3, 3)), top=np.float32(0.5))
    assert operators(rewritten(model).model) == {"FusedConv": 1}


def test_only_the_residual_of_the_same_shape_is_fused():
    case = CASES["residual_broadcast"]
    result = rewritten(case.model())
    assert result.applied["conv_add_activation"] == 1
    assert len(reasons(result, "conv_add_activation")) == 2


def test_a_residual_that_is_made_after_the_conv():
    model = parse(f"{IMAGE} {{ {CONV} s = Neg(x) a = Add(c, s) y = Relu(a) }}", **weights(w=(4, 4, 3, 3)))
    assert operators(rewritten(model).model) == {"Neg": 1, "FusedConv": 1}


@pytest.mark.parametrize(("shape", "left"), [((6, 1, 1), 0), ((), 0), ((1, 6, 1, 1), 0), ((5,), 2)])
def test_arithmetic_goes_into_a_conv_if_it_is_by_channel(shape, left):
    model = parse(
        f"{IMAGE} {{ {CONV} p = Mul(s, c) q = Sub(t, p) y = Div(q, v) }}",
        **weights(w=(6, 4, 3, 3), s=shape, t=shape, v=shape),
    )
    assert operators(rewritten(model).model).total() == 1 + left


def test_zero_padding_goes_into_a_conv():
    given = {**weights(w=(6, 4, 3, 3)), "pads": [0, 0, 1, 0, 0, 0, 2, 1], "one": np.float32(1)}
    for pad, left in [("Pad(x, pads)", 0), ("Pad(x, pads, one)", 1), ('Pad <mode = "edge"> (x, pads)', 1)]:
        model = parse(f"{IMAGE} {{ p = {pad} y = Conv <pads = [1,0,0,1]> (p, w) }}", **given)
        assert operators(rewritten(model).model)["Pad"] == left


@pytest.mark.parametrize(
    ("dims", "bias", "reason"),
    [("n,4", (6,), None), ("n,4", (1, 6), None), ("n,s,4", (6,), "rank"), ("1,4", (3, 6), "larger")],
)
def test_matmul_add(dims, bias, reason):
    model = parse(
        f"g (float[{dims}] x) => (float[{','.join('?' for _ in dims.split(','))}] y) "
        "{ p = MatMul(x, w) y = Add(k, p) }",
        **weights(w=(4, 6), k=bias),
    )
    result = rewritten(model)
    assert operators(result.model)["Gemm"] == (reason is None)
    assert reason is None or reason in reasons(result, "matmul_add")[0]


def test_a_tensor_that_a_branch_reads_is_kept():
    model = parse(
        f"""g (float[n,4,h,5] x, bool p) => (float[?,?,?,?] y) {{ {CONV} r = Relu(c)
        y = If (p) <then_branch = a () => (float[?,?,?,?] o) {{ o = Neg(c) }},
                    else_branch = b () => (float[?,?,?,?] o) {{ o = Neg(r) }}> }}""",
        **weights(w=(6, 4, 3, 3)),
    )
    assert operators(rewritten(model).model)["Conv"] == 1


def test_inside_branches_with_outer_weights():
    branch = f"() => (float[?,?,?,?] o) {{ {CONV} z = BatchNormalization(c, g, b, m, v) o = Relu(z) }}"
    model = parse(
        "g (float[n,4,h,5] x, bool p) => (float[?,?,?,?] y)"
        f"{{ y = If (p) <then_branch = a {branch}, else_branch = b {branch}> }}",
        **weights(w=(6, 4, 3, 3), **NORM),
    )
    assert operators(rewritten(model).model) == {"If": 1, "FusedConv": 2}


def with_function(body, arguments, calls, **given):
    model = parse(
        f'{IMAGE} {{ {calls} }} <domain: "local", opset_import: ["" : 21]>'
        f"Block ({arguments}) => (y) {{ {body} }}",
        **given,
    )
    model.opset_imports["local"] = 1
    return model


def test_a_function_is_fused_in_place():
    model = with_function(
        f"{CONV} a = Add(c, x) y = Relu(a)",
        "x, w",
        "t = local.Block(x, w) u = Concat <axis = 2> (t, t) y = local.Block(u, k)",
        **weights(w=(4, 4, 3, 3), k=(4, 4, 3, 3)),
    )
    assert operators(rewritten(model).model) == {"Block": 2, "Concat": 1, "FusedConv": 1}


def test_a_function_is_inlined_where_its_callers_hold_the_weights():
    model = with_function(
        f"{CONV} y = BatchNormalization(c, g, b, m, v)",
        "x, w, g, b, m, v",
        "t = local.Block(x, w, g, b, m, v) y = local.Block(t, w, b, m, g, v)",
        **weights(w=(4, 4, 3, 3), g=4, b=4, m=4, v=4),
    )
    assert operators(rewritten(model).model) == {"Conv": 2}


def test_an_override_still_works_after_fusing():
    model = parse(
        f"g (float[n,4,h,5] x, float[6,4,3,3] w) => (float[?,?,?,?] y){{ {CONV} p = Mul(c, s) y = Relu(p) }}",
        **weights(w=(6, 4, 3, 3), s=()),
    )
    feeds = {**random_feeds(model, 0), **weights(seed=1, w=(6, 4, 3, 3))}
    assert_same_outputs(model, rewritten(model).model, feeds)
