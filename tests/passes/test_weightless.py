import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import harness
from harness.errors import InputError
from harness.passes.weightless.finding import find_stored
from harness.passes.weightless.markers import is_stripped
from harness.runtime.evaluation import evaluate
from tests.hard_cases import CASES, parse
from tests.passes.rewritten import as_bytes, normal, reasons

DENSE, SPARSE = "TRT_WEIGHTLESS/", "TRT_WEIGHTLESS/SPARSE_2_4"
TABLE = normal(64, 16)


def strip(model, **options):
    return harness.transform(model, ["strip_weights"], options={"strip_weights": options})


def fill(model, **options):
    filled = harness.transform(model, ["fill_weights"], options={"fill_weights": options}).model
    onnx.checker.check_model(ir.to_proto(filled))
    return filled


def marks(model):
    return {each.name: each.tensor.doc_string for each in find_stored(model) if each.tensor.doc_string}


def weight(model, name):
    return model.graph.initializers[name].const_value.numpy()


def graph(body, **weights):
    return parse(f"g (float[?,?] x, int64[?] i) => (float[?,?] y) {{ {body} }}", **weights)


def pruned(array, axis):
    keep = np.resize([1, 0, 0, 1, 0, 1, 1, 0], array.shape[axis]).astype(array.dtype)
    return np.moveaxis(np.moveaxis(array, axis, -1) * keep, -1, axis)


def is_two_of_four(array, axis):
    return bool((np.count_nonzero(np.moveaxis(array, axis, -1).reshape(-1, 4), axis=1) <= 2).all())


def network():
    text = """g (float[1,8,4,4] x) => (float[1,12] y) {
        c = Conv (x, conv, conv_bias)  r = Relu (c)  f = Flatten (r)
        g = Gemm <transB = 1> (f, gemm, gemm_bias)
        t = Transpose <perm = [1, 0]> (turned)  m = MatMul (g, t)
        p = MatMul (m, dense)  y = Mul (p, gain) }"""
    model = parse(
        text,
        conv=pruned(normal(4, 8, 3, 3), 1),
        conv_bias=normal(4),
        gemm=pruned(normal(20, 16), 1),
        gemm_bias=normal(20),
        turned=pruned(normal(8, 20), 1),
        dense=pruned(normal(8, 12), 1),  # Along the wrong axis.
        gain=normal(12),
    )
    model.doc_string = "ours"
    return model


MARKS = dict.fromkeys(("conv", "gemm", "turned"), SPARSE) | dict.fromkeys(
    ("conv_bias", "gemm_bias", "dense"), DENSE
)
FEEDS = {"x": normal(1, 8, 4, 4)}


def test_the_file_has_polygraphys_markers_and_no_weights(tmp_path):
    model = network()
    harness.save(strip(strip(model).model).model, tmp_path / "m.onnx")
    proto = onnx.load(tmp_path / "m.onnx")
    assert proto.doc_string == "ours-TRT_WEIGHTLESS"
    assert {each.name: each.doc_string for each in proto.graph.initializer if not each.raw_data} == MARKS
    assert is_stripped(harness.load(tmp_path / "m.onnx"))
    assert not is_stripped(model)
    assert not marks(model)


def test_filling_restores_shapes_types_sparsity_and_the_doc_string():
    filled = fill(strip(network()).model)
    assert (filled.doc_string, marks(filled), is_stripped(filled)) == ("ours", {}, False)
    for name in MARKS:
        assert weight(filled, name).shape == weight(network(), name).shape
        assert weight(filled, name).any()
    assert all(is_two_of_four(weight(filled, name), 1) for name in ("conv", "gemm", "turned"))
    assert weight(filled, "dense").all()
    np.testing.assert_array_equal(weight(filled, "gain"), weight(network(), "gain"))


def test_filling_is_seeded():
    stripped = strip(network()).model
    assert as_bytes(fill(stripped)) == as_bytes(fill(stripped)) != as_bytes(fill(stripped, seed=1))


def polygraphy(tool, source, target):
    pytest.importorskip("onnx_graphsurgeon")
    pytest.importorskip("polygraphy")
    launch = "import sys; from polygraphy.tools._main import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", launch, "surgeon", tool, source, "-o", target], check=True)
    return harness.load(target)


def test_we_read_polygraphys_files(tmp_path):
    harness.save(network(), tmp_path / "real.onnx")
    theirs = polygraphy("weight-strip", tmp_path / "real.onnx", tmp_path / "stripped.onnx")
    assert marks(theirs) == MARKS
    assert theirs.doc_string == strip(network()).model.doc_string
    np.testing.assert_array_equal(
        evaluate(fill(theirs), FEEDS)["y"], evaluate(fill(strip(network()).model), FEEDS)["y"]
    )


def test_polygraphy_reads_ours(tmp_path):
    harness.save(strip(network()).model, tmp_path / "stripped.onnx")
    filled = polygraphy("weight-reconstruct", tmp_path / "stripped.onnx", tmp_path / "filled.onnx")
    assert not is_stripped(filled)
    assert all(is_two_of_four(weight(filled, name), 1) for name in ("conv", "gemm", "turned"))
    assert evaluate(filled, FEEDS)["y"].all()


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("y = ConvTranspose (x, w)", "conv"),
        ("y = MatMul (w, x)", "matmul"),
        (
            "q = QuantizeLinear (w, s)  d = DequantizeLinear (q, s)  t = Transpose (d)  y = Gemm (x, t)",
            "gemm",
        ),
        ("c = Cast <to = 10> (w)  y = MatMul (x, c)", "matmul"),
        ("u = Unsqueeze (w, i)  y = LSTM (x, x, u)", "recurrent"),
        ("c = Concat <axis = 0> (w, w)  y = GRU (x, c, x)", "recurrent"),
        ('y = Einsum <equation = "...i,oi->...o"> (x, w)', "einsum"),
        ("y = Gather (w, i)", "table"),
        ("y = Slice (w, i, i)", "table"),
        ("y = vendor.Plugin (x, w, s)", "custom"),
        ("y = Plugin (x, w, s)", "custom"),
        ("m = MatMul (x, w)  n = Shape (m)  y = Reshape (m, n)", "matmul"),
    ],
)
def test_what_is_stripped(body, rule):
    result = strip(graph(body, w=TABLE, s=np.float32(0.1)))
    assert (marks(result.model), result.applied) == ({"w": DENSE}, {f"strip_{rule}": 1})


@pytest.mark.parametrize(
    ("body", "array", "reason"),
    [
        ("y = Gather (w, i)", normal(1023), ""),
        ("y = Gather (x, w)", np.arange(2000), "read by Gather"),
        ("y = Add (x, w)", TABLE, "read by Add"),
        ("d = DequantizeLinear (w, x)  y = MatMul (x, d)", TABLE.astype(np.int8).view(np.uint8), "uint8"),
        ("d = DequantizeLinear (x, w)  y = MatMul (x, d)", normal(2000), "a scale"),
        ("s = Gather (w, i)  y = DequantizeLinear (x, s)", normal(2000), "a scale"),
        ("y = com.microsoft.DynamicQuantizeMatMul (x, x, x, w)", np.zeros(2000, np.int8), "a zero point"),
        ("y = com.microsoft.MatMulNBits (x, x, w)", normal(2000), "a scale"),
        ("s = Gather (w, i)  y = Reshape (x, s)", np.arange(2000), "shape that 'y' makes"),
        ("m = MatMul (x, w)  s = Cast <to = 7> (m)  y = Expand (x, s)", TABLE, "shape that 'y' makes"),
        ("s = Slice (w, i, i)  y = Gather (x, s)", np.arange(2000), "indices for 'y'"),
    ],
)
def test_what_is_kept_and_why(body, array, reason):
    model = graph(body, w=array)
    result = strip(model)
    assert as_bytes(result.model) == as_bytes(model)
    assert reason in reasons(result)


def test_weights_before_a_data_dependent_shape_go_on_request():
    model = graph("m = MatMul (x, w)  y = NonZero (m)", w=TABLE)
    assert (marks(strip(model).model), marks(strip(model, keep_shapes=False).model)) == ({}, {"w": DENSE})


def test_subgraphs_functions_and_constant_nodes(tmp_path):
    text = """g (float[2,2] x, bool c) => (float[?,?] y) {
            top = Constant <value = float[2,2] top {1, 2, 3, 4}> ()
            a = MatMul (x, top)
            b = ours.f (a, passed, sizes)
            y = If (c) <else_branch = e () => (float[?,?] p) { p = MatMul (b, captured) },
                then_branch = t () => (float[?,?] q) <float[2,2] inner = {5, 6, 7, 8}> {
                    q = MatMul (b, inner) }> }
        <domain: "ours", opset_import: ["" : 21]>
        f (a, w, table) => (r) {
            own = Constant <value = float[2,2] own {1, 2, 3, 4}> ()
            m = MatMul (a, w)  n = MatMul (m, own)
            at = Constant <value_ints = [0, 1]> ()  s = Gather (table, at)  r = Reshape (n, s) }"""
    model = parse(text, passed=normal(2, 2), captured=normal(2, 2), sizes=np.full(1024, 2))
    model.opset_imports["ours"] = 1
    harness.save(strip(model).model, tmp_path / "m.onnx")
    stripped = harness.load(tmp_path / "m.onnx")
    assert marks(stripped).keys() == {"top", "passed", "captured", "inner", "own"}
    assert "top" in stripped.graph.initializers
    assert evaluate(fill(stripped), {"x": normal(2, 2), "c": np.array(True)})["y"].all()


@pytest.mark.parametrize("case", CASES.values(), ids=lambda case: case.name)
def test_every_hard_case_runs_after_a_round_trip(case):
    rng = np.random.default_rng(0)
    feeds = case.feeds(case.random_point(rng), rng)
    actual = evaluate(fill(strip(case.model()).model), feeds)
    for name, expected in evaluate(case.model(), feeds).items():
        assert (actual[name].shape, actual[name].dtype) == (expected.shape, expected.dtype)
        assert np.isfinite(actual[name]).all()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_deep_network_neither_explodes_nor_dies(dtype):
    body = "".join(f"m{n} = MatMul (x{n}, w{n})  x{n + 1} = Relu (m{n})\n" for n in range(30))
    name = {np.float16: "float16", np.float32: "float", np.float64: "double"}[dtype]
    weights = {f"w{n}": np.ones((256, 256), dtype) for n in range(30)}
    model = parse(f"g ({name}[4,256] x0) => ({name}[4,256] x30) {{ {body} }}", **weights)
    assert 0.1 < evaluate(fill(strip(model).model), {"x0": normal(4, 256).astype(dtype)})["x30"].std() < 10


def test_residual_sums_do_not_grow_exponentially():
    body = "".join(f"m{n} = MatMul (x{n}, w{n})  x{n + 1} = Add (x{n}, m{n})\n" for n in range(40))
    weights = {f"w{n}": np.ones((128, 128), np.float32) for n in range(40)}
    model = parse(f"g (float[4,128] x0) => (float[4,128] x40) {{ {body} }}", **weights)
    assert 1 < evaluate(fill(strip(model).model), {"x0": normal(4, 128)})["x40"].std() < 20


def test_channels_are_as_large_as_their_batch_norm_expects():
    text = """g (float[1,32,8,8] x) => (float[1,3,6,6] y) {
        c = Conv (x, w)  y = BatchNormalization <epsilon = 0.0> (c, one, zero, zero, variance) }"""
    ones, variance = np.ones(3, np.float32), np.array([1e-8, 1, 1e6], np.float32)
    model = parse(text, w=normal(3, 32, 3, 3), one=ones, zero=0 * ones, variance=variance)
    y = evaluate(fill(strip(model).model), {"x": normal(1, 32, 8, 8)})["y"]
    np.testing.assert_allclose(y.std(axis=(0, 2, 3)), 1, atol=0.4)


def test_a_quantised_model_keeps_its_scales_and_runs():
    model = harness.transform(graph("y = MatMul (x, w)", w=normal(16, 2048)), ["int8"]).model
    stripped = strip(model).model
    assert marks(stripped) == {"w_quantised": DENSE}
    assert 1 < evaluate(fill(stripped), {"x": normal(4, 16), "i": np.arange(1)})["y"].std() < 10


@pytest.mark.parametrize("text", ["conv\ngem\n", "\ufeffconv \r\n\r\n\tgem"])
def test_the_exclude_list(tmp_path, text):
    (tmp_path / "keep.txt").write_bytes(text.encode())
    result = strip(network(), exclude=tmp_path / "keep.txt")
    assert marks(result.model).keys() == MARKS.keys() - {"conv"}
    assert [skip.node for skip in result.skipped] == ["gem", "conv"]
    assert "matches no tensor; did you mean 'gemm'?" in reasons(result)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "cannot read"), ("conv".encode("utf-16"), "not UTF-8")]
)
def test_an_exclude_list_that_cannot_be_read(tmp_path, content, message):
    if content:
        (tmp_path / "keep.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"keep.txt: .*{message}"):
        strip(network(), exclude=str(tmp_path / "keep.txt"))


@pytest.mark.parametrize(("dims", "message"), [([2**20, 2**20], "over 32 GiB"), ([3, 5], "groups of four")])
def test_a_damaged_marker_is_refused(dims, message):
    proto = ir.to_proto(graph("y = MatMul (x, w)"))
    proto.graph.initializer.add(name="w", data_type=1, dims=dims, doc_string=SPARSE)
    with pytest.raises(InputError, match=message):
        fill(ir.from_proto(proto))
