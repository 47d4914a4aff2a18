# ruff: noqa: E501  (tables of cases read best with a case on each line)
import numpy as np
import onnx_ir as ir
import pytest

import harness
from harness.analysis import Profile
from harness.analysis.figures import figures
from harness.shapes.algebra import evaluate
from harness.shapes.custom import CUSTOM_OPERATORS
from tests.analysis import architectures
from tests.analysis.light_models import light_model
from tests.analysis.random_graphs import SQUEEZE_IF_ONE
from tests.hard_cases import CASES, parse

MS = "com.microsoft."
ONE, NONE_U8, NONE_I8 = np.float32(1), np.uint8(0), np.int8(0)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def engine_of(inputs, nodes, opset=23, **weights):
    return harness.shape_engine(parse(f"g ({inputs}) => (float[] y) {{ {nodes} }}", opset, **weights))


def last_row(inputs, nodes, sparsity=False, **weights):
    return harness.profile(engine_of(inputs, nodes, **weights), sparsity=sparsity).row(-1, named=True)


QUANTISED = {"s": ONE, "u": NONE_U8, "i": NONE_I8}
HAND_COUNTS = {
    "grouped conv": ("float[2,8,10,10] x, float[6,4,3,3] w", "y = Conv<group=2, strides=[2,2]>(x, w)", 2 * 6 * 4 * 4 * 36),
    "conv 3d": ("float[1,2,4,4,4] x, float[5,2,2,2,2] w", "y = Conv(x, w)", 5 * 27 * 16),
    "conv transpose": ("float[2,8,5,5] x, float[8,3,4,4] w", "y = ConvTranspose<group=2, strides=[2,2]>(x, w)", 2 * 8 * 25 * 3 * 16),
    "batched matmul": ("float[2,1,3,4] x, float[5,4,6] w", "y = MatMul(x, w)", 2 * 5 * 3 * 4 * 6),
    "matrix by vector": ("float[2,3,4] x, float[4] w", "y = MatMul(x, w)", 24),
    "vector by matrices": ("float[4] x, float[2,4,6] w", "y = MatMul(x, w)", 48),
    "transposed gemm": ("float[4,3] x, float[5,4] w", "y = Gemm<transA=1, transB=1>(x, w)", 60),
    "fused matmul": ("float[2,3,4] x, float[2,5,4] w", f"y = {MS}FusedMatMul<transB=1>(x, w)", 120),
    "batch-transposed": ("float[2,3,4] x, float[4,2,5] w", f"y = {MS}FusedMatMul<transBatchB=1>(x, w)", 120),
    "lstm": ("float[7,2,3] x, float[2,20,3] w, float[2,20,5] r", 'y = LSTM<hidden_size=5, direction="bidirectional">(x, w, r)', 7 * 2 * 2 * 20 * (3 + 5)),
    "gru, state only": ("float[7,2,3] x, float[1,15,3] w, float[1,15,5] r", '"", y = GRU<hidden_size=5>(x, w, r)', 7 * 2 * 15 * 8),
    "rnn": ("float[7,2,3] x, float[1,5,3] w, float[1,5,5] r", "y = RNN<hidden_size=5>(x, w, r)", 7 * 2 * 5 * 8),
    "int8 lstm": ("float[7,2,3] x, int8[1,3,20] w, int8[1,5,20] r", f'y = {MS}DynamicQuantizeLSTM<hidden_size=5>(x, w, r, "", "", "", "", "", s, i, s, i)', 14 * 20 * 8),
    "einsum": ("float[2,3,4,8] q, float[2,3,5,8] k", 'y = Einsum<equation="...qd, ...kd -> ...qk">(q, k)', 6 * 4 * 5 * 8),
    "einsum, broadcast": ("float[1,4,8] q, float[2,3,8,5] k", 'y = Einsum<equation="...ij,...jk">(q, k)', 6 * 4 * 5 * 8),
    "einsum of three": ("float[2,3] a, float[3,4] b, float[4,5] c", 'y = Einsum<equation="ij,jk,kl->il">(a, b, c)', 24 + 40),
    "einsum transpose": ("float[2,3] a", 'y = Einsum<equation="ij->ji">(a)', 0),
    "attention": ("float[2,4,3,8] q, float[2,2,5,8] k, float[2,2,5,6] v", "y = Attention(q, k, v)", 2 * 4 * 3 * 5 * (8 + 6)),
    "attention, 3d, past": ("float[2,3,32] q, float[2,3,16] k, float[2,2,7,8] p", 'y, a, b = Attention<q_num_heads=4, kv_num_heads=2>(q, k, k, "", p, p)', 2 * 4 * 3 * 10 * 16),
    "packed attention": ("float[2,5,16] x, float[16,48] w, float[48] b", f"y = {MS}Attention<num_heads=4>(x, w, b)", 10 * 16 * 48 + 2 * 2 * 25 * 16),
    "packed attention, past": ("float[2,1,16] x, float[16,48] w, float[48] b, float[2,2,4,6,4] p", f'y, z = {MS}Attention<num_heads=4>(x, w, b, "", p)', 2 * 16 * 48 + 2 * 2 * 7 * 16),
    "int8 attention": ("uint8[2,5,16] x, int8[16,48] w, float[48] b", f"y = {MS}QAttention<num_heads=4>(x, w, b, s, s)", 10 * 16 * 48 + 2 * 2 * 25 * 16),
    "multi-head": ("float[2,3,16] q, float[2,5,16] k, float[2,5,8] v", f"y = {MS}MultiHeadAttention<num_heads=4>(q, k, v)", 2 * 3 * 5 * (16 + 8)),
    "qlinear conv": ("uint8[1,3,5,5] x, int8[4,3,3,3] w", "y = QLinearConv(x, s, u, w, s, i, s, u)", 4 * 9 * 27),
    "integer conv": ("uint8[1,3,5,5] x, uint8[4,3,3,3] w", "y = ConvInteger(x, w)", 4 * 9 * 27),
    "qlinear matmul": ("uint8[2,3,4] x, int8[4,5] w", "y = QLinearMatMul(x, s, u, w, s, i, s, u)", 120),
    "integer matmul": ("uint8[2,3,4] x, int8[4,5] w", "y = MatMulInteger(x, w, u, i)", 120),
    "qgemm": ("uint8[3,4] x, int8[5,4] w", f"y = {MS}QGemm<transB=1>(x, s, u, w, s, i)", 60),
    "dynamic matmul": ("float[2,3,4] x, int8[4,5] w", f"y = {MS}DynamicQuantizeMatMul(x, w, s)", 120),
    "4-bit matmul": ("float[3,32] x, uint8[5,2,8] w, float[10] c", f"y = {MS}MatMulNBits<K=32, N=5, bits=4, block_size=16>(x, w, c)", 480),
    "scan": ("float[2,4] h, float[7,2,3] x, float[3,4] w", """y = Scan(h, x) <num_scan_inputs=1, body = b (float[2,4] p, float[2,3] e)
        => (float[2,4] q) { m = MatMul(e, w) q = Add(p, m) }>""", 7 * 24),
    "nested loops": ("float[2,2] x", """n = Constant<value_int=3>() y = Loop(n, "", x) <body = a (int64 j, bool c, float[2,2] p)
        => (bool c, float[2,2] q) { q = Loop(n, "", p) <body = b (int64 k, bool d, float[2,2] r)
        => (bool d, float[2,2] t) { t = MatMul(r, x) }> }>""", 9 * 8),
    "growing loop": ("float[1,4] x, float[4,4] w", """n = Constant<value_int=3>() y = Loop(n, "", x) <body = a (int64 j, bool c, float[?,4] p)
        => (bool c, float[?,4] q) { m = MatMul(p, w) q = Concat<axis=0>(m, x) }>""", (1 + 2 + 3) * 16),
    "equal branches": ("bool c, float[2,2] x", """y = If(c) <then_branch = a () => (float[2,2] p) { p = MatMul(x, x) },
        else_branch = b () => (float[2,2] q) { q = Gemm(x, x) }>""", 8),
}  # fmt: skip


@pytest.mark.parametrize(("inputs", "nodes", "macs"), HAND_COUNTS.values(), ids=HAND_COUNTS)
def test_macs_against_a_hand_count(inputs, nodes, macs):
    row = last_row(inputs, nodes, **QUANTISED)
    assert (row["macs"], row["note"]) == (macs, None)


@pytest.mark.parametrize(
    ("name", "macs", "params"),
    [
        ("resnet50", architectures.resnet50(), 25_557_032 + 53_120),
        ("vgg19", architectures.vgg19(), 143_667_240),
    ],
)
def test_published_networks(name, macs, params):
    frame = harness.profile(harness.shape_engine(light_model(name)))
    assert (frame["macs"].sum(), frame["params"].sum()) == (macs, params)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_formulas_agree_with_counting_at_a_fixed_point(case):
    rng = np.random.default_rng(0)
    here, there = case.random_point(rng), case.random_point(rng)
    formulas = Profile(harness.shape_engine(case.model(), case.ranges), here).formulas()
    pinned = harness.shape_engine(case.model(), {dim: (size, size) for dim, size in there.items()})
    totals = Profile(pinned).totals
    assert "macs" not in totals.partial
    assert len(harness.profile(pinned)) == len(pinned.model.graph)
    for name in totals.counts.keys() - totals.partial:
        assert evaluate(formulas[name], there) == totals.counts[name]


def test_other_arithmetic_is_kept_apart():
    nodes = "c = Conv(x, w, b) r = Relu(c) p = MaxPool<kernel_shape=[2,2]>(r) t = Transpose(p) y = Softmax(t)"
    frame = harness.profile(engine_of("float[1,3,4,4] x", nodes, w=ones(2, 3, 1, 1), b=ones(2)))
    assert frame["macs"].to_list() == [96, 0, 0, 0, 0]
    assert frame["other_ops"].to_list() == [32, 32, 18 * 4, 0, 18 * 5]
    assert frame["activation_bytes"].to_list() == [128, 128, 72, 72, 72]
    assert frame["output_shapes"][3].to_list() == [[3, 3, 2, 1]]


def test_a_shared_weight_is_counted_once_and_both_layers_can_be_pruned():
    nodes = "a = MatMul(x, w) t = Transpose(w) y = MatMul(a, t)"
    frame = harness.profile(engine_of("float[2,3] x", nodes, w=ones(3, 5)))
    assert frame.select("params", "weight_bytes", "prunable").rows() == [
        (15, 60, True),
        (0, 0, False),
        (0, 0, True),
    ]
    assert frame["sensitivity"].to_list() == [(6 + 10) / 15, None, (10 + 6) / 15]


def test_weights_behind_dequantize_and_transpose_are_the_layers():
    weights = {"w": ones(5, 3, dtype=np.int8), "b": ones(5, dtype=np.int32), "shape": [2, 3], **QUANTISED}
    nodes = """r = Reshape(x, shape) d = DequantizeLinear(w, s, i) t = Transpose(d) c = DequantizeLinear(b, s)
               y = Gemm(r, t, c)"""
    frame = harness.profile(engine_of("float[6] x", nodes, **weights))
    assert frame["params"].to_list() == [0, 0, 0, 0, 20]
    assert frame["weight_bytes"].to_list() == [16, 0, 0, 0, 15 + 20 + 4 + 1]
    assert frame.select("in_channels", "out_channels", "bias", "prunable").row(-1) == (3, 5, True, True)


def test_a_product_of_activations_cannot_be_pruned():
    row = last_row("float[3,3] x", "y = MatMul(x, x)")
    assert (row["prunable"], row["sensitivity"], row["params"]) == (False, None, 0)


GEOMETRY = ("in_channels", "out_channels", "kernel", "stride", "dilation", "padding", "groups", "bias")


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Conv(x, w)", (4, 4, [3, 2], [1, 1], [1, 1], [0, 0, 0, 0], 1, False)),
        ('Conv<auto_pad="SAME_UPPER", strides=[2,1]>(x, w, b)', (4, 4, [3, 2], [2, 1], [1, 1], [0, 0, 1, 1], 1, True)),
        ('Conv<auto_pad="SAME_LOWER">(x, w)', (4, 4, [3, 2], [1, 1], [1, 1], [1, 1, 1, 0], 1, False)),
        ("ConvTranspose<group=2, pads=[1,0,1,0]>(x, w)", (4, 8, [3, 2], [1, 1], [1, 1], [1, 0, 1, 0], 2, False)),
        ("ConvTranspose<output_shape=[9,9]>(x, w)", (4, 4, [3, 2], [1, 1], [1, 1], [1, 0, 0, 0], 1, False)),
    ],
)  # fmt: skip
def test_geometry_with_the_specs_defaults(node, expected):
    row = last_row("float[1,4,8,8] x", f"y = {node}", w=ones(4, 4, 3, 2), b=ones(4))
    assert tuple(row[name] for name in GEOMETRY) == expected


# Three outputs of four inputs. Half are zero, two of each four along the inputs.
PATTERN = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 0, 0]], np.float32)
POINTS = np.array([3, 5, 7], np.uint8)
SHIFTED = (PATTERN + POINTS[:, None]).astype(np.uint8)
SPARSE = {
    "matmul": ("float[2,4] x", "y = MatMul(x, w)", {"w": PATTERN.T}),
    "weight on the left": ("float[4,2] x", "y = MatMul(w, x)", {"w": PATTERN}),
    "gemm": ("float[2,4] x", "y = Gemm<transB=1>(x, w)", {"w": PATTERN}),
    "conv": ("float[1,4,2] x", "y = Conv(x, w)", {"w": PATTERN[..., None]}),
    "conv transpose": ("float[1,4,2] x", "y = ConvTranspose(x, w)", {"w": PATTERN.T[..., None]}),
    "dequantised": ("float[2,4] x", "d = DequantizeLinear<axis=0>(w, c, z) t = Transpose(d) y = MatMul(x, t)", {"w": SHIFTED, "c": ones(3), "z": POINTS}),
    "rounded to zero": ("float[2,4] x", "q = QuantizeLinear(w, s, i) d = DequantizeLinear(q, s, i) y = MatMul(x, d)", {"w": PATTERN.T + np.float32(0.1)}),
    "integer matmul": ("uint8[2,4] x", "y = MatMulInteger(x, w, u, z)", {"w": SHIFTED.T, "z": POINTS}),
    "qlinear conv": ("uint8[1,4,2] x", "y = QLinearConv(x, s, u, w, c, z, s, u)", {"w": SHIFTED[..., None], "c": ones(3), "z": POINTS}),
}  # fmt: skip


@pytest.mark.parametrize(("inputs", "nodes", "weights"), SPARSE.values(), ids=SPARSE)
def test_sparsity(inputs, nodes, weights):
    row = last_row(inputs, nodes, sparsity=True, **weights | QUANTISED)
    assert (row["macs"], row["sparse_macs"], row["zero_share"], row["two_of_four"]) == (24, 12, 0.5, True)


def test_half_zeros_along_the_wrong_axis_are_not_two_of_four():
    row = last_row("float[2,4] x", "y = MatMul(x, w)", sparsity=True, w=ones(4, 4) * np.float32([0, 0, 1, 1]))
    assert (row["zero_share"], row["two_of_four"]) == (0.5, False)


def test_four_bit_weights_count_as_the_numbers_that_they_stand_for():
    node = f"y = {MS}MatMulNBits<K=32, N=5, bits=4, block_size=16>(x, w, c)"
    row = last_row("float[3,32] x", node, sparsity=True, w=np.full((5, 2, 8), 0x89, np.uint8), c=ones(10))
    assert (row["params"], row["weight_bytes"], row["sparse_macs"], row["two_of_four"]) == (
        160,
        120,
        240,
        True,
    )


def test_zero_weights_leave_the_scores_of_attention_to_compute():
    node = f"y = {MS}Attention<num_heads=4>(x, w, b)"
    row = last_row("float[2,5,16] x", node, sparsity=True, w=0 * ones(16, 48), b=ones(48))
    assert row["sparse_macs"] == 2 * 2 * 25 * 16


def test_no_weight_is_read_unless_sparsity_is_asked_for():
    model = parse(
        "g (float[2,64] x) => (float[2,64] y) { t = Transpose(w) y = MatMul(x, t) }", w=ones(64, 64)
    )
    unreadable = ir.LazyTensor(lambda: 1 / 0, ir.DataType.FLOAT, ir.Shape([64, 64]), name="w")
    model.graph.initializers["w"].const_value = unreadable
    engine = harness.shape_engine(model)
    assert harness.profile(engine)["params"].sum() == figures(engine, {})["params"] == 4096
    with pytest.raises(harness.InputError, match="cannot read the weight 't'"):
        harness.profile(engine, sparsity=True)


def test_nested_rows_add_up_to_the_same():
    inputs, nodes, macs = HAND_COUNTS["scan"]
    frame = harness.profile(engine_of(inputs, nodes), nested=True)
    assert frame.select("op", "macs", "other_ops").rows() == [
        ("Scan", 0, 0),
        ("MatMul", macs, 0),
        ("Add", 0, 56),
    ]


def test_an_operator_with_no_cost_rule_makes_the_totals_partial():
    engine = engine_of("float[3,3] x", "m = MatMul(x, x) y = Det(m)")
    totals = Profile(engine).totals
    assert totals.uncounted == {"y": "Det has no cost rule"}
    assert (totals.counts["macs"], totals.partial) == (27, ["macs", "other_ops"])
    assert harness.profile(engine)["macs"].to_list() == [27, None]
    found = figures(engine, {})
    assert (found["macs"], found["uncounted_nodes"], found["arena_bytes"]) == (None, 1, 128)


def test_a_loop_that_data_ends_is_not_guessed():
    nodes = """y = Loop(n, "", x) <body = b (int64 k, bool d, float[2,2] r) => (bool d, float[2,2] t)
        { t = MatMul(r, x) }>"""
    row = last_row("int64 n, float[2,2] x", nodes)
    assert row["macs"] is None
    assert "depends on data" in row["note"]


def test_a_rank_that_depends_on_the_point_is_counted():
    engine = harness.shape_engine(parse(SQUEEZE_IF_ONE, zero=[0], one=[1]))
    assert [harness.profile(engine, {"n": n})["other_ops"][3] for n in (1, 3)] == [16, 48]
    assert figures(engine, {"n": 1})["unplanned_tensors"] == 0


def test_a_registered_cost_is_used():
    harness.operator("Twirl", "com.microsoft", macs=lambda call: 4 * call.input(0).size)(
        lambda call: call.like(0)
    )
    try:
        assert last_row("float[2,3] x", f"y = {MS}Twirl(x)")["macs"] == 24
    finally:
        del CUSTOM_OPERATORS["com.microsoft", "Twirl"]


def test_figures_leave_no_total_short_and_take_bounds():
    engine = engine_of("float[4] x, int64[1] count", "t = Tile(x, count) y = Relu(t)")
    assert figures(engine, {})["arena_bytes"] is None
    bounded = figures(engine, {}, {"t": 160, "fused away": 1})
    assert (bounded["arena_bytes"], bounded["macs"], bounded["other_ops"]) == (640 + 128, 0, None)
