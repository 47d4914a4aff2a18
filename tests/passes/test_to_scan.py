import numpy as np
import onnx_ir as ir
import pytest

import harness
from harness.runtime.evaluation import evaluate
from harness.runtime.settings import Settings
from tests.hard_cases import of_kind, parse
from tests.passes.rewritten import normal, op_counts, reasons, rewritten

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
ACTIVATION_COUNTS = {"LSTM": 3, "GRU": 2, "RNN": 1}
ACTIVATIONS = [
    *("Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu"),
    *("ScaledTanh", "HardSigmoid", "Elu", "Softsign", "Softplus"),
]
HIDDEN, WIDTH = 5, 3


def assert_same(actual, expected, tolerance=2e-5):
    assert list(actual) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=tolerance, atol=tolerance, strict=True)


def converted(model, feeds, tolerance=2e-5):
    result = rewritten(model, "to_scan")
    assert not op_counts(result.model).keys() & GATES.keys()
    expected = evaluate(model, feeds)
    for settings in (Settings(optimization="off"), Settings()):
        assert_same(evaluate(result.model, feeds, settings), expected, tolerance)
    return result


def weights_of(cell, directions=1, seed=0):
    rows = GATES[cell] * HIDDEN
    shapes = {"w": (rows, WIDTH), "r": (rows, HIDDEN), "b": (2 * rows,)}
    return {name: normal(directions, *shape, seed=seed, scale=0.3) for name, shape in shapes.items()}


def random_attributes(cell, directions, rng):
    attributes = {"clip": 0.7} if rng.random() < 0.4 else {}
    if rng.random() < 0.6:
        attributes.setdefault("clip", 1.5)  # Unbounded gates would overflow.
        count = ACTIVATION_COUNTS[cell] * directions
        attributes["activations"] = rng.choice(ACTIVATIONS, count).tolist()
        for name in ("activation_alpha", "activation_beta"):
            if rng.random() < 0.7:
                given = rng.integers(1, count + 1)
                attributes[name] = rng.uniform(0.1, 0.9, given).round(2).tolist()
    if cell != "RNN":
        attributes["input_forget" if cell == "LSTM" else "linear_before_reset"] = int(rng.integers(2))
    return "".join(f", {name} = {value!r}".replace("'", '"') for name, value in attributes.items())


def random_layer(seed, layout=None):
    """A model with one recurrent node that uses a random choice of features, and feeds for it."""
    rng = np.random.default_rng(seed)
    cell = list(GATES)[seed % 3]
    direction = rng.choice(["forward", "reverse", "bidirectional"])
    directions = 2 if direction == "bidirectional" else 1
    steps, batch = rng.integers(1, 6), rng.integers(1, 4)
    arrays = {"x": normal(steps, batch, WIDTH), **weights_of(cell, directions, seed)}
    arrays["lengths"] = rng.integers(0, steps + 1, batch).astype(np.int32)
    arrays["h0"] = normal(directions, batch, HIDDEN)
    if cell == "LSTM":
        arrays |= {"c0": normal(directions, batch, HIDDEN, seed=1), "p": normal(directions, 3 * HIDDEN)}
    if layout:
        arrays |= {name: arrays[name].transpose(1, 0, 2) for name in ("x", "h0", "c0") if name in arrays}
    inputs = [name if name in "xwr" or rng.random() < 0.6 else '""' for name in arrays]
    outputs = [name if rng.random() < 0.7 else '""' for name in ("y", "h", "c")[: 2 + (cell == "LSTM")]]
    outputs = outputs if set(outputs) != {'""'} else ["y"]
    constant = {name for name in inputs if name in "wrbp" and rng.random() < 0.7}
    feeds = {name: arrays[name] for name in inputs if name in arrays and name not in constant}

    def declare(name, rank):
        return f"{'int32' if name == 'lengths' else 'float'}[{','.join('?' * rank)}] {name}"

    text = f"""layer ({", ".join(declare(name, array.ndim) for name, array in feeds.items())})
        => ({", ".join(declare(name, 3 + (name == "y")) for name in outputs if name != '""')}) {{
        {", ".join(outputs)} = {cell} <hidden_size = {HIDDEN}, direction = "{direction}"
            {random_attributes(cell, directions, rng)} {"" if layout is None else f", layout = {layout}"}>
            ({", ".join(inputs)}) }}"""
    opset = 14 if layout is not None else rng.choice([7, 9, 10, 11, 13, 18, 22])
    return parse(text, opset, **{name: arrays[name] for name in sorted(constant)}), feeds


@pytest.mark.parametrize("case", of_kind("rnn"), ids=lambda case: case.name)
def test_hard_cases(case):
    rng = np.random.default_rng(0)
    for _ in range(3):
        converted(case.model(), case.feeds(case.random_point(rng), rng))


@pytest.mark.parametrize("seed", range(120))
def test_any_mix_of_features_matches_onnxruntime(seed):
    converted(*random_layer(seed))


@pytest.mark.parametrize("seed", range(15))
def test_layout_1_is_layout_0_transposed(seed):
    expected = evaluate(*random_layer(seed, layout=0))
    model, feeds = random_layer(seed, layout=1)
    order = {3: (1, 0, 2), 4: (2, 0, 1, 3)}
    expected = {name: array.transpose(order[array.ndim]) for name, array in expected.items()}
    assert_same(evaluate(rewritten(model, "to_scan").model, feeds), expected)


SIMPLE = "g (float[seq,batch,3] x) => (float[seq,1,batch,5] y) { y = LSTM <hidden_size = 5> (x, w, r, b) }"
FEEDS = {"x": normal(4, 2, WIDTH)}


def test_the_input_projection_is_outside_the_loop():
    result = converted(parse(SIMPLE, **weights_of("LSTM")), FEEDS)
    assert result.applied == {"lstm_to_scan": 1}
    (scan,) = (node for node in result.model.graph if node.op_type == "Scan")
    inside = [node.op_type for node in scan.attributes["body"].value]
    assert inside.count("Gemm") == 1
    assert "MatMul" not in inside
    assert not result.model.graph.initializers.keys() & {"w", "r", "b"}


def test_half_precision_keeps_its_state_in_float32():
    weights = {name: array.astype(np.float16) for name, array in weights_of("LSTM").items()}
    model = parse(SIMPLE.replace("float", "float16"), **weights)
    converted(model, {"x": normal(200, 2, WIDTH).astype(np.float16)}, tolerance=1e-3)


def test_an_overridable_weight_can_still_be_overridden():
    model = parse(SIMPLE.replace("] x", "] x, float[1,20,5] r"), **weights_of("LSTM"))
    converted(model, FEEDS)
    converted(model, {**FEEDS, "r": normal(1, 20, 5)})


def test_inside_a_subgraph():
    text = """g (float[seq,batch,3] x, bool c) => (float[?,?,?] y) {
        y = If (c) <then_branch = a () => (float[?,?,?] h) { "", h = GRU <hidden_size = 5> (x, w, r, b) },
                    else_branch = b () => (float[?,?,?] k) { k = Identity (x) }> }"""
    converted(parse(text, **weights_of("GRU")), {**FEEDS, "c": np.array(True)})


def test_inside_nested_functions_that_take_attributes():
    text = """g (float[seq,batch,3] x) => (float[?,?,?,?] y, float[?,?,?,?] z) {
            y = ours.outer <way = "forward"> (x, w, r)
            z = ours.outer <way = "reverse"> (x, w, r) }
        <domain: "ours", opset_import: ["ours" : 1]>
        outer <way> (x, w, r) => (y) { y = ours.inner <way: string = @way> (x, w, r) }
        <domain: "ours", opset_import: ["" : 21]>
        inner <way> (x, w, r) => (y) { y = RNN <hidden_size = 5, direction: string = @way> (x, w, r) }"""
    model = parse(text, **weights_of("RNN"))
    model.opset_imports["ours"] = 1
    assert converted(model, FEEDS).applied == {"inline_function": 2, "rnn_to_scan": 2}


def test_a_function_that_holds_its_own_weights_stays_a_function():
    text = """g (float[seq,batch,1] x) => (float[?,?,?,?] y) { y = ours.f (x) }
        <domain: "ours", opset_import: ["" : 21]>
        f (x) => (y) {
            w = Constant <value = float[1,1,1] w {0.5}> ()
            y = RNN <hidden_size = 1> (x, w, w) }"""
    model = parse(text)
    model.opset_imports["ours"] = 1
    assert len(converted(model, {"x": normal(4, 2, 1)}).model.functions) == 1


def test_weights_that_are_computed_and_have_no_declared_type():
    text = """g (float[seq,batch,3] x) => (float[?,?,?,?] out) {
        a = Neg (x)  v = Neg (w)  s = Neg (r)
        y = GRU <hidden_size = 5> (a, v, s)
        out = Neg (y) }"""
    converted(parse(text, **weights_of("GRU")), FEEDS)


def test_weights_that_an_exporter_left_unfolded_at_an_old_opset():
    text = """g (float[seq,batch,3] x) => (float[?,?,?,?] y) {
        a = Slice <starts = [0], ends = [2], axes = [0]> (flat)
        b = Slice <starts = [2], ends = [5], axes = [0]> (flat)
        c = Concat <axis = 0> (b, a)
        w = Unsqueeze <axes = [0]> (c)
        y = RNN <hidden_size = 5> (x, w, r) }"""
    result = converted(parse(text, 9, flat=normal(5, 3), r=weights_of("RNN")["r"]), FEEDS)
    assert "Slice" not in op_counts(result.model)


def test_an_ir_3_model_of_opset_7_is_raised_to_9():
    text = """g (float[seq,batch,3] x, float[1,5,3] w, float[1,5,5] r, float[1] one) => (float[?,?,?,?] z) {
        y = RNN <hidden_size = 5> (x, w, r)
        n = BatchNormalization <spatial = 1> (y, one, one, one, one)
        z = Upsample <scales = [1.0, 1.0, 2.0, 2.0]> (n) }"""
    weights = weights_of("RNN")
    model = parse(text, 7, 3, w=weights["w"], r=weights["r"], one=np.ones(1, np.float32))
    assert converted(model, FEEDS).applied == {"raise_opset_to_9": 1, "rnn_to_scan": 1}


@pytest.mark.parametrize(
    ("attribute", "reason"),
    [
        ('direction = "sideways"', "no direction 'sideways'"),
        ('activations = ["Tanh"]', "1 activations, not 3"),
        ('activations = ["Tanh", "Tanh", "Swish"]', "no activation 'Swish'"),
    ],
)
def test_a_malformed_node_stays_with_the_reason(attribute, reason):
    model = parse(SIMPLE.replace("<", f"<{attribute}, "), **weights_of("LSTM"))
    result = harness.transform(model, ["to_scan"])
    assert reason in reasons(result)
    assert ir.to_proto(result.model) == ir.to_proto(model)
