import numpy as np
import onnx
import onnx_ir as ir
import pytest

import harness
from harness.errors import InputError
from harness.graph import saving
from harness.runtime.evaluation import evaluate
from tests.hard_cases import CASES, parse

WEIGHT = np.random.default_rng(0).standard_normal((96, 96)).astype(np.float32)
X = {"x": np.eye(96, dtype=np.float32)}


def matmul():
    text = "g (float[96, 96] x) => (float[96, 96] y) { p = MatMul(x, w)  y = Add(p, b) }"
    return parse(text, w=WEIGHT, b=np.zeros(96, np.float32))


def with_function():
    text = """g (float[96, 96] x) => (float[96, 96] y) { p = MatMul(x, w)  y = local.Double(p) }
        <domain: "local", opset_import: ["" : 21]>
        Double (a) => (b) { two = Constant<value = float {2}>()  b = Mul(a, two) }"""
    return parse(text, w=WEIGHT)


def save_external(path, location="weights.bin"):
    onnx.save(ir.to_proto(matmul()), path, save_as_external_data=True, location=location, size_threshold=0)


@pytest.mark.parametrize(
    "model", [matmul(), with_function(), CASES["loop_outer_capture"].model(), CASES["local_function"].model()]
)
def test_a_round_trip_gives_the_bytes_that_protobuf_gives(model, tmp_path):
    expected = ir.to_proto(model).SerializeToString()
    (tmp_path / "a.onnx").write_bytes(expected)
    harness.save(harness.load(tmp_path / "a.onnx"), tmp_path / "b.onnx")
    assert (tmp_path / "b.onnx").read_bytes() == expected


@pytest.mark.parametrize("dtype", ["INT4", "BFLOAT16", "FLOAT8E4M3FN", "BOOL", "INT64"])
def test_large_weights_of_every_width_read_back(dtype, tmp_path):
    array = (np.arange(40_001) % 2).astype(ir.DataType[dtype].numpy())
    harness.save(parse("g () => (y) { y = Identity(w) }", w=array), tmp_path / "m.onnx")
    model = harness.load(tmp_path / "m.onnx")
    harness.save(model, tmp_path / "m.onnx")
    assert np.array_equal(model.graph.initializers["w"].const_value.numpy(), array)
    assert np.array_equal(
        onnx.numpy_helper.to_array(onnx.load(tmp_path / "m.onnx").graph.initializer[0]), array
    )


def test_a_file_overwritten_in_place_is_noticed(tmp_path):
    harness.save(matmul(), tmp_path / "m.onnx")
    model = harness.load(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_bytes(bytes(100_000))
    with pytest.raises(InputError, match="overwritten"):
        model.graph.initializers["w"].const_value.numpy()


def test_external_data_travels_with_the_model(tmp_path):
    save_external(tmp_path / "m.onnx")
    harness.save(harness.load(tmp_path / "m.onnx"), tmp_path / "elsewhere" / "m.onnx")
    assert np.array_equal(evaluate(harness.load(tmp_path / "elsewhere" / "m.onnx"), X)["y"], WEIGHT)


def test_a_model_past_the_protobuf_limit_gets_a_data_file(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "MOST_INLINE_BYTES", 1000)
    harness.save(matmul(), tmp_path / "m.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "m.onnx.data"]
    assert np.array_equal(evaluate(harness.load(tmp_path / "m.onnx"), X)["y"], WEIGHT)


def test_nodes_in_any_order_are_sorted(tmp_path):
    proto = ir.to_proto(matmul())
    proto.graph.node.reverse()
    onnx.save(proto, tmp_path / "m.onnx")
    assert [node.op_type for node in harness.load(tmp_path / "m.onnx").graph] == ["MatMul", "Add"]


def test_sparse_initializers_are_kept(tmp_path):
    proto = ir.to_proto(parse("g (float[2, 2] x) => (float[2, 2] y) { y = Add(x, w) }", w=np.float32(0)))
    del proto.graph.initializer[:], proto.graph.value_info[:]
    values = onnx.numpy_helper.from_array(np.float32([5]), "w")
    indices = onnx.numpy_helper.from_array(np.int64([2]))
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 2]))
    onnx.save(proto, tmp_path / "m.onnx")
    outputs = evaluate(harness.load(tmp_path / "m.onnx"), {"x": np.zeros((2, 2), np.float32)})
    assert outputs["y"].tolist() == [[0, 0], [5, 0]]


@pytest.mark.parametrize("location", ["../secret.bin", "absolute", "link.bin"])
def test_external_data_outside_the_folder_is_refused(location, tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    monkeypatch.chdir(tmp_path / "models")
    save_external(tmp_path / "m.onnx", "secret.bin")
    (tmp_path / "models" / "link.bin").symlink_to(tmp_path / "secret.bin")
    proto = onnx.load(tmp_path / "m.onnx", load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location.replace("absolute", f"{tmp_path}/secret.bin")
    (tmp_path / "models" / "m.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(InputError, match="outside the model's folder"):
        harness.load("m.onnx")


def test_missing_or_short_external_data_is_named(tmp_path):
    save_external(tmp_path / "m.onnx")
    (tmp_path / "weights.bin").write_bytes(b"short")
    with pytest.raises(InputError, match=r"weights\.bin' is too short"):
        harness.load(tmp_path / "m.onnx")
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(InputError, match=r"weights\.bin' is missing"):
        harness.load(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"version https://git-lfs.github.com/spec/v1\n", "LFS"), (b"<html>", "not an ONNX")],
)
def test_other_files_are_refused_with_the_cause(content, cause, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match=f"m.onnx: .*{cause}"):
        harness.load(tmp_path / "m.onnx")


def test_damage_never_gives_another_kind_of_error(tmp_path):
    whole = ir.to_proto(matmul()).SerializeToString()
    rng = np.random.default_rng(1)
    refused = 0
    for trial in range(400):
        damaged = bytearray(whole)
        damaged[rng.integers(-150, 150)] = rng.integers(256)
        (tmp_path / "m.onnx").write_bytes(
            damaged[: rng.integers(len(whole) - 30)] if trial % 4 == 0 else damaged
        )
        try:
            harness.load(tmp_path / "m.onnx")
            assert trial % 4
        except InputError:
            refused += 1
    assert refused > 100
