import numpy as np
import onnx_ir as ir
import pytest

import harness
from tests.hard_cases import parse
from tests.passes.comparing import (
    assert_same_outputs,
    operators,
    random_feeds,
    reasons,
    rewritten,
    serialised,
    weights,
)

NUMBERS = {"zero": [0], "one": [1], "two": [2], "four": [4], "rest": [-1], "end": [2**63 - 1]}
FLOATS = {
    "unit": np.float32(1),
    "half": np.float32(0.5),
    "three": np.float32(3),
    "huge": np.float32(12582912),
}


def chain(body, rank=3, **given):
    dims = ",".join("?" * rank)
    return parse(
        f"g (float[n,s,4] x) => (float[{dims}] y) {{ {body} y = Sin(z) }}", **NUMBERS, **FLOATS, **given
    )


@pytest.mark.parametrize(
    ("body", "rank", "left"),
    [
        ("a = Identity(x) b = Dropout(a) c = Cast <to = 1> (b) z = Mul(unit, c)", 3, []),
        ("a = Shape(x) z = Reshape(x, a)", 3, []),
        ("a = Shape(x) z = Expand(x, a)", 3, []),
        ("a = Flatten <axis = 2> (x) z = Flatten(a)", 2, ["Flatten"]),
        ("a = Unsqueeze(x, one) z = Squeeze(a, one)", 3, []),
        ("a = Unsqueeze(x, one) z = Unsqueeze(a, zero)", 5, ["Unsqueeze"]),
        ("a = Transpose <perm = [1,2,0]> (x) z = Transpose <perm = [2,0,1]> (a)", 3, []),
        ("a = Transpose <perm = [1,2,0]> (x) z = Transpose <perm = [0,2,1]> (a)", 3, ["Transpose"]),
        ("z = Slice(x, zero, end, one)", 3, []),
        ("z = Slice(x, zero, four, one)", 3, ["Slice"]),
        ("a = Neg(end) z = Slice(x, rest, a, one, rest)", 3, ["Slice"]),
        ("a = Slice(x, zero, one, one) z = Slice(a, one, end, rest)", 3, ["Slice"]),
        ("a = Cast <to = 11> (x) z = Cast <to = 1> (a)", 3, []),
        ("a = Cast <to = 6> (x) z = Cast <to = 1> (a)", 3, ["Cast", "Cast"]),
        ("a = Mul(x, half) b = Div(a, three) z = Mul(b, half)", 3, ["Mul"]),
        ("a = Sub(x, half) b = Div(a, three) c = Mul(b, half) z = Sub(three, c)", 3, ["Mul", "Add"]),
        ("a = Add(x, huge) z = Sub(a, huge)", 3, ["Add", "Sub"]),
        ("a = Div(three, x) b = Mul(a, half) z = Tanh(b)", 3, ["Div", "Mul", "Tanh"]),
        ("a = Relu(x) z = Relu(a)", 3, ["Relu"]),
        ("a = Relu(x) z = Clip(a, half, three)", 3, ["Clip"]),
        ("a = Cos(x) b = Cos(x) z = Add(a, b)", 3, ["Cos", "Add"]),
        ("a = Softmax <axis = 1> (x) b = Softmax(x) z = Add(a, b)", 3, ["Softmax", "Softmax", "Add"]),
        ("a = Shape <end = 2> (x) b = Concat <axis = 0> (a, two, two) z = Reshape(x, b)", 4, ["Reshape"]),
    ],
)
def test_what_is_left(body, rank, left):
    model = rewritten(chain(body, rank)).model
    assert [node.op_type for node in model.graph] == [*left, "Sin"]


def test_a_neutral_constant_that_broadcasts_stays():
    model = chain("z = Mul(x, ones)", 4, ones=np.ones((2, 1, 1, 1), np.float32))
    assert operators(rewritten(model).model)["Mul"] == 1


def test_the_result_runs_outside_the_declared_ranges():
    model = chain("z = Slice(x, zero, four, one)")
    feeds = [{"x": np.ones((2, 9, 4), np.float32)}]
    rewritten(model, feeds=feeds, ranges={"s": (1, 4)}, inputs={"x": [1, "s", 4]})


def test_a_dim_that_may_be_empty_gets_no_minus_one():
    model = chain("a = Shape <end = 1> (x) b = Shape <start = 1, end = 2> (x) c = Mul(b, four) "
                  "d = Concat <axis = 0> (a, c) z = Reshape(x, d)", 2)  # fmt: skip
    rewritten(model, feeds=[{"x": np.ones((0, 3, 4), np.float32)}], ranges={"n": (0, 4)})


def test_outputs_keep_their_names():
    model = parse(
        """g (float[n] x) => (float[n] p, float[n] q, float[n] r, float[n] s, float t) {
        p = Identity(x) a = Sin(x) q = Identity(a) r = Identity(a) s = Sin(x) t = Add(half, half) }""",
        **FLOATS,
    )
    assert [value.name for value in rewritten(model).model.graph.outputs] == list("pqrst")


def test_random_nodes_are_neither_folded_nor_merged():
    model = chain("a = RandomNormalLike(half) b = RandomNormalLike(half) c = Add(a, b) z = Add(x, c)")
    assert operators(harness.transform(model, ["fuse"]).model)["RandomNormalLike"] == 2


def test_a_constant_that_would_swell_the_file_stays_unless_it_is_a_weight():
    fill = "w = ConstantOfShape <value = float[1] {0.01}> (big)"
    added = chain(f"{fill} a = ReduceSum(w) z = Add(x, a)", big=[4, 100_000])
    assert "bytes to the file" in reasons(rewritten(added, ["fold_constants"]), "fold_constant")[0]
    multiplied = chain(f"{fill} z = MatMul(x, w)", big=[4, 100_000])
    assert "ConstantOfShape" not in operators(rewritten(multiplied, ["fold_constants"]).model)


def test_large_weights_are_folded_as_they_are_saved(tmp_path):
    body = "a = Transpose(w) b = Reshape(a, to) c = Neg(b) z = MatMul(x, c)"
    model = chain(body, to=[4, -1], **weights(w=(100_000, 4)))
    harness.save(rewritten(model).model, tmp_path / "model.onnx")
    saved = harness.load(tmp_path / "model.onnx")
    assert operators(saved) == {"MatMul": 1, "Sin": 1}
    assert_same_outputs(model, saved, random_feeds(model, 0))


def test_a_tied_embedding_is_not_stored_twice():
    body = "i = Shape <end = 1> (x) t = Transpose(w) e = Gather(w, i) a = Add(x, e) z = MatMul(a, t)"
    model = chain(body, **weights(w=(100_000, 4)))
    assert "1,600,000 bytes" in reasons(rewritten(model), "fold_constant")[0]


def test_quantised_weights_stay_quantised():
    model = chain("w = DequantizeLinear(q, half) z = MatMul(x, w)", q=np.ones((4, 4), np.int8))
    assert operators(rewritten(model).model)["DequantizeLinear"] == 1


def test_text_constants_keep_their_meaning():
    body = 'm = RegexFullMatch <pattern = "a+"> (words) z = Where(m, x, half)'
    rewritten(chain(body, words=np.array(["a", "b", "aa", ""], object)))


def test_a_fixed_condition_picks_its_branch():
    choose = """If (p) <then_branch = a () => (float[?,?,?] o) <float k = {2}> { t = Cos(x) o = Mul(t, k) },
                        else_branch = b () => (float[?,?,?] o) { o = Neg(x) }>"""
    model = chain(f"d = Shape <start = 2> (x) p = Equal(d, four) e = {choose} f = {choose} z = Add(e, f)")
    assert operators(rewritten(model, ["fold_constants"]).model) == {"Cos": 2, "Mul": 2, "Add": 1, "Sin": 1}


def test_folding_in_a_loop_body():
    model = chain(
        """z = Loop (trips, , x) <body = b (int64 i, bool c, float[?,?,?] s) => (bool d, float[?,?,?] o) {
            d = Identity(c) k = Mul(half, three) t = Identity(s) o = Add(t, k) }>""",
        trips=np.int64(3),
    )
    assert operators(rewritten(model).model) == {"Loop": 1, "Identity": 1, "Add": 1, "Sin": 1}


def random_graph(rng):
    """Twelve steps, each of which reads earlier tensors of shape [n, 4, s]."""
    steps = [
        "{o} = Relu({a})", "{o} = Identity({a})", "{o} = Add({a}, {b})", "{o} = Mul({a}, {k})",
        "{o} = Sub({k}, {a})", "{o} = Add({a}, {k})", "{o} = Div({a}, v1)", "{o} = Tanh({a})",
        "{o} = Conv <pads = [1, 1]> ({a}, w)", "{o} = Conv <pads = [1, 1]> ({a}, w, b)",
        "{o} = ConvTranspose <pads = [1, 1]> ({a}, w)", "{o} = BatchNormalization({a}, g, b, m, v)",
        "{o}s = Shape({b}) {o}f = Flatten({a}) {o} = Reshape({o}f, {o}s)",
        "{o}t = Transpose <perm = [0,2,1]> ({a}) {o} = Transpose <perm = [0,2,1]> ({o}t)",
        "{o}m = ReduceMean <axes = [2]> ({a}) {o} = Add({b}, {o}m)",
    ]  # fmt: skip
    names, body = ["x"], []
    for index in range(12):
        a, b = names[-1] if rng.random() < 0.8 else rng.choice(names), rng.choice(names)
        body.append(rng.choice(steps).format(o=f"t{index}", a=a, b=b, k=rng.choice(["k0", "k1"])))
        names.append(f"t{index}")
    outputs = ", ".join(f"float[n,4,s] {name}" for name in dict.fromkeys([names[-1], rng.choice(names[1:])]))
    given = weights(w=(4, 4, 3), g=4, b=4, m=4, v=4, v1=(4, 1), k0=(), k1=(1, 4, 1))
    return parse(
        f"g (float[n,4,s] x) => ({outputs}) {{ {' '.join(body)} }}", int(rng.choice([9, 13, 17])), **given
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs(seed):
    model = random_graph(np.random.default_rng(seed))
    result = rewritten(model)
    assert operators(result.model).total() <= operators(model).total()
    assert serialised(harness.transform(ir.from_proto(ir.to_proto(model)), ["fuse"]).model) == serialised(
        result.model
    )
