"""Planted faults must be caught, and harmless differences must not."""

import numpy as np
import onnx_ir as ir
import pytest

import harness
from harness.passes.checking import Unrunnable, check
from harness.runtime.evaluation import evaluate
from harness.runtime.settings import REFERENCE, Settings
from harness.zoo.feeds import Feeder
from tests.hard_cases import CASES, of_kind, parse
from tests.passes.comparing import weights

RANGES = {"n": (1, 4), "s": (2, 40)}
NUMBERS = {
    "one": 1,
    "tiny": 1e-6,
    "big": 1e6,
    "close": 1.0002,
    "off": 1.02,
    "third": 1 / 3,
    "three": 3,
    "mask": -1e30,
}
LAYERS = "a = MatMul(x, w) b = Tanh(a) c = MatMul(b, w) y = Add(c, k)"
# Sin of a large argument: the last bit of `a` decides the output.
CHAOS = "h = Mul(a, big) i = Sin(h) j = Mul(i, big) y = Sin(j)"


def model_of(body, outputs="float[?,?,?] y", element="float", inputs="", **more):
    dtype = {"float": np.float32, "float16": np.float16, "double": np.float64}[element]
    with np.errstate(over="ignore"):
        numbers = {name: dtype(value) for name, value in NUMBERS.items()}
    given = {**numbers, **weights(dtype=dtype, w=(8, 8), k=8), **more}
    return parse(
        f"g ({element}[n,s,8] x{inputs}) => ({outputs.replace('float[', element + '[')}) {{ {body} }}",
        **given,
    )


def checked(original, variant, kind="exact", settings=(REFERENCE,), **keywords):
    keywords = {"points": [{"n": 2, "s": 8}], "ranges": RANGES, "feeder": Feeder(original), **keywords}
    return check(original, variant, kind=kind, settings=settings, **keywords)


def compared(original, variant, outputs="float[?,?,?] y", element="float", given=None, **keywords):
    return checked(
        *(model_of(each, outputs, element, **given or {}) for each in (original, variant)), **keywords
    )


@pytest.mark.parametrize(
    ("old", "new", "tensor"),
    [
        ("b = Tanh(a)", "b = Sigmoid(a)", "b"),
        ("b = Tanh(a)", "t = Tanh(a) b = Mul(t, close)", "b"),
        ("MatMul(b, w)", "MatMul(a, w)", "c"),
        ("c = MatMul(b, w)", "t = Transpose(w) c = MatMul(b, t)", "c"),
        ("Add(c, k)", "Identity(c)", "y"),
        ("b = Tanh(a)", "t = Tanh(a) u = Sqrt(t) b = Mul(u, u)", "b"),
        ("b = Tanh(a)", "t = Tanh(a) b = Transpose <perm = [1,0,2]> (t)", "b"),
        ("b = Tanh(a)", "t = Cast <to = 10> (a) u = Cast <to = 1> (t) b = Tanh(u)", "b"),
    ],
    ids=["operator", "0.02%", "wiring", "weight", "bias", "nan", "shape", "precision"],
)
def test_a_planted_fault_is_caught_and_located(old, new, tensor):
    result = compared(LAYERS, LAYERS.replace(old, new))
    assert result.status == "wrong"
    assert f"the first tensor that diverges is {tensor!r}" in result.cause


def test_a_fault_in_a_small_output():
    body = "y = Mul(x, big) z = Mul(x, tiny)"
    result = compared(body, f"{body.replace('z =', 't =')} z = Mul(t, off)", "float[?,?,?] y, float[?,?,?] z")
    assert (result.status, result.error) == ("wrong", pytest.approx(0.02, rel=1e-3))


@pytest.mark.parametrize("large", ["l = Mul(x, big)", "l = Add(x, mask)"])
def test_a_fault_in_the_small_part_of_an_output(large):
    body = f"{large} t = Mul(x, one) y = Concat <axis = 2> (l, l, l, l, t)"
    assert compared(body, body.replace("one", "off")).status == "wrong"


@pytest.mark.parametrize("fault", ["Greater(d, limit)", "Less(d, few)"], ids=["long", "short"])
def test_a_fault_at_one_end_of_the_ranges(fault):
    variant = f"d = Shape <start = 1, end = 2> (x) p = {fault} t = Neg(x) y = Where(p, x, t)"
    given = {"limit": [39], "few": [3]}
    assert compared("y = Neg(x)", variant, given=given).status == "wrong"
    assert compared("y = Neg(x)", variant, given=given, kind="one_point").status == "ok"


def test_a_variant_that_does_not_run_everywhere():
    result = compared("y = Neg(x)", "t = Reshape(x, to) y = Neg(t)", given={"to": [2, 8, 8]})
    assert (result.status, "onnxruntime fails at n=1" in result.cause) == ("wrong", True)


def test_sizes_that_the_original_refuses_are_left_out():
    body = "t = Reshape(x, to) y = Neg(t)"
    assert compared(body, body, given={"to": [2, 8, 8]}).status == "ok"
    with pytest.raises(Unrunnable, match="n=2, s=8"):
        compared(body, body, given={"to": [1, 8, 8]})


def test_a_changed_interface():
    result = checked(model_of("y = Neg(x)"), model_of("z = Neg(x)", "float[?,?,?] z"))
    assert (result.status, result.cause) == ("wrong", "the outputs are ['z'], not ['y']")


def test_an_override_that_is_ignored():
    frozen = weights(w=(8, 8))["w"]
    original, variant = (model_of(f"y = MatMul(x, {w})", inputs=", float[8,8] w", f=frozen) for w in "wf")
    assert checked(original, variant).status == "wrong"


def test_a_changed_default_beside_a_harmless_change():
    original = model_of("t = Div(x, three) y = MatMul(t, w)", inputs=", float[8,8] w")
    variant = model_of("t = Mul(x, third) y = MatMul(t, w)", inputs=", float[8,8] w", **weights(1, w=(8, 8)))
    assert checked(original, variant).status == "wrong"


def test_a_wrong_output_that_is_a_constant():
    original, variant = "y = Div(x, three) z = Identity(one)", "y = Mul(x, third) z = Identity(off)"
    assert compared(original, variant, "float[?,?,?] y, float z").status == "wrong"


def test_a_fault_beside_a_sequence():
    body = "q = SequenceConstruct(x, x) t = ConcatFromSequence <axis = 1> (q) y = Neg(t)"
    result = compared(body, body.replace("(x, x)", "(x, a)").replace("q =", "a = Abs(x) q ="))
    assert (result.status, "diverges is 't'" in result.cause) == ("wrong", True)


@pytest.mark.parametrize(("element", "fault"), [("float16", "off"), ("float", "close"), ("double", "nudge")])
def test_the_tolerance_suits_the_type(element, fault):
    given = {"nudge": np.float64(1 + 1e-9)}
    assert compared("y = Div(x, three)", "y = Mul(x, third)", element=element).status == "ok"
    faulty = f"t = Mul(x, third) y = Mul(t, {fault})"
    assert compared("y = Div(x, three)", faulty, element=element, given=given).status == "wrong"


def test_float16_inside_a_float_model():
    body = "h = Cast <to = 10> (x) t = {} y = Cast <to = 1> (t)"
    given = {"p": np.float16(3), "q": np.float16(1 / 3)}
    assert compared(body.format("Div(h, p)"), body.format("Mul(h, q)"), given=given).status == "ok"


def test_integer_outputs():
    body, output = "a = Div(x, three) y = ArgMax <axis = 2> (a)", "int64[?,?,?] y"
    assert compared(body, body.replace("Div(x, three)", "Mul(x, third)"), output).status == "ok"
    assert compared(body, body.replace("ArgMax", "ArgMin"), output).status == "wrong"


def test_sequence_outputs():
    body, output = "a = Neg(x) y = SequenceConstruct(x, a)", "seq(float[?,?,?]) y"
    assert compared(body, body, output).status == "ok"
    assert compared(body, body.replace("Neg", "Abs"), output).status == "wrong"


def test_nan():
    assert compared("t = Div(x, three) y = Log(t)", "t = Mul(x, third) y = Log(t)").status == "ok"
    assert compared("y = Log(x)", "t = Log(x) y = Mul(t, off)").status == "wrong"
    assert compared("t = Log(mask) y = Add(x, t)", "t = Log(mask) y = Mul(x, t)").status == "unverifiable"


def test_a_chaotic_model_is_judged_by_its_regions():
    original = f"a = Div(x, three) {CHAOS}"
    result = compared(original, f"a = Mul(x, third) {CHAOS}")
    assert (result.status, result.noise_floor > 0.1, result.error < 1e-6) == ("ok", True, True)
    result = compared(original, f"t = Mul(x, third) a = Mul(t, close) {CHAOS}")
    assert (result.status, "diverges is 'a'" in result.cause) == ("wrong", True)


def test_a_fault_within_the_noise_of_a_touchy_model():
    body = "y = Mul(x, {}) h = Mul(x, sharp) i = Sin(h) z = Add(i, y)"
    given = {"sharp": np.float32(200)}
    result = compared(body.format("one"), body.format("close"), "float[?,?,?] z", given=given)
    assert (result.status, result.error < 4 * result.noise_floor) == ("wrong", True)


def test_a_chaotic_model_with_no_names_in_common_is_unverifiable():
    variant = "p = Mul(x, third) q = Mul(p, big) r = Sin(q) u = Mul(r, big) y = Sin(u)"
    assert compared(f"a = Div(x, three) {CHAOS}", variant).status == "unverifiable"


def test_a_name_with_a_new_meaning_is_no_fault():
    original = f"t = Div(x, three) a = Add(t, t) {CHAOS}"
    assert compared(original, f"t = Add(x, x) a = Mul(t, third) {CHAOS}").status == "ok"


def test_a_chaotic_model_under_the_optimiser():
    model = model_of(f"t = MatMul(x, w) a = Div(t, three) {CHAOS}")
    result = checked(model, None, settings=[Settings()])
    assert (result.status, result.noise_floor > 0.1) == ("ok", True)


def test_random_operators_are_seeded():
    body = "r = RandomNormalLike(x) u = RandomUniformLike(x) t = Mul(r, u) y = Add(x, t)"
    assert compared(body, body, settings=[Settings()]).status == "ok"
    assert compared(body, body.replace("Add", "Sub")).status == "wrong"


@pytest.mark.parametrize(
    ("metric", "loose", "tight"), [("relative_l2", 0.05, 1e-3), ("cosine", 1e-3, 1e-7), ("top1", 0.1, 1e-4)]
)
def test_a_lossy_variant_is_held_to_its_budget(metric, loose, tight):
    variant = LAYERS.replace("b = Tanh(a)", "t = Tanh(a) b = Mul(t, off)")
    assert compared(LAYERS, variant, kind="lossy", metric=metric, budget=loose).status == "ok"
    result = compared(LAYERS, variant, kind="lossy", metric=metric, budget=tight)
    assert (result.status, "diverges is 'b'" in result.cause) == ("wrong", True)


def test_a_lossy_variant_of_a_chaotic_model_is_unverifiable():
    result = compared(f"a = Mul(x, one) {CHAOS}", f"a = Mul(x, close) {CHAOS}", kind="lossy", budget=0.03)
    assert result.status == "unverifiable"


@pytest.mark.parametrize("name", ["q", "renamed"])
@pytest.mark.parametrize(("factor", "status"), [(1.00004, "ok"), (1.01, "wrong")])
def test_a_value_on_the_edge_of_a_quantisation_step(name, factor, status):
    body = "{t} = Mul(x, {k}) {q} = QuantizeLinear({t}, step, zero) d = DequantizeLinear({q}, step, zero)"
    original, variant = body.format(t="t", k="one", q="q"), body.format(t="u", k="factor", q=name)
    given = {"step": np.float32(0.02), "zero": np.int8(0), "factor": np.float32(factor)}
    result = compared(f"{original} y = Neg(d)", f"{variant} y = Neg(d)", given=given)
    assert (result.status, result.noise_floor is not None) == (status, True)


def test_a_structural_variant_needs_the_shapes_alone():
    assert compared(LAYERS, LAYERS.replace("Tanh", "Relu"), kind="structural").status == "ok"
    assert compared("y = Neg(x)", "y = Concat <axis = 1> (x, x)", kind="structural").status == "wrong"


def case_checked(case, passes):
    model = case.model()
    feeder = Feeder(model, feeds={name: {"range": list(ends)} for name, ends in case.values.items()})
    variant = harness.transform(model, passes).model if passes else None
    return checked(model, variant, settings=[Settings()], points=[{}], ranges=case.ranges, feeder=feeder)


@pytest.mark.parametrize("name", CASES)
def test_originals_under_the_optimiser(name):
    """onnxruntime 1.32 computes two of the cases wrongly; a later one may have mended them."""
    result = case_checked(CASES[name], [])
    feeds = CASES[name].feeds(
        {dim: high for dim, (_, high) in CASES[name].ranges.items()}, np.random.default_rng(0)
    )
    off, on = (evaluate(CASES[name].model(), feeds, settings) for settings in (REFERENCE, Settings()))
    if all(np.allclose(off[output], on[output], 1e-2, 1e-2) for output in off):
        assert result.status == "ok"
    else:
        assert (result.status, result.cause.startswith("with threads=1 opt=all")) == ("wrong", True)


@pytest.mark.parametrize("case", of_kind("fusion"), ids=lambda case: case.name)
def test_fused_cases_pass(case):
    assert case_checked(case, ["fuse"]).status == "ok"


def test_the_models_are_left_as_they_were():
    original, variant = model_of(LAYERS), model_of(LAYERS.replace("Tanh", "Relu"))
    before = [ir.to_proto(each) for each in (original, variant)]
    checked(original, variant)
    assert [ir.to_proto(each) for each in (original, variant)] == before
