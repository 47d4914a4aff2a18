import hashlib
import json

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import harness
from harness.errors import InputError
from harness.store import artifacts as module
from harness.store.artifacts import Artifacts, MissingArtifactError
from harness.store.models import put_model
from tests.hard_cases import parse

WEIGHT = np.random.default_rng(0).standard_normal((256, 256)).astype(np.float32)


def model(tail="Relu"):
    return parse(f"g (float[1, 256] x) => (float[1, 256] y) {{ p = MatMul(x, w)  y = {tail}(p) }}", w=WEIGHT)


def chunk_files(store):
    return sorted(store.folder.glob("chunks/*/*"), key=lambda path: path.stat().st_size)


@pytest.fixture
def store(tmp_path):
    return Artifacts(tmp_path / "results")


def test_variants_share_their_weights_and_come_back_exactly(store, tmp_path):
    for tail in ("Relu", "Tanh"):
        harness.save(model(tail), tmp_path / "m.onnx")
        content = (tmp_path / "m.onnx").read_bytes()
        digest = put_model(store, tmp_path / "m.onnx")
        assert digest == hashlib.sha256(content).hexdigest()
        assert store.checkout(digest, tmp_path / "out").read_bytes() == content
    assert sum(path.stat().st_size for path in chunk_files(store)) < WEIGHT.nbytes + 1000


def test_external_data_is_part_of_the_artifact(store, tmp_path):
    onnx.save(ir.to_proto(model()), tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    first = put_model(store, tmp_path / "m.onnx")
    (tmp_path / "w.bin").write_bytes(bytes(WEIGHT.nbytes))
    assert put_model(store, tmp_path / "m.onnx") != first
    loaded = harness.load(store.checkout(first, tmp_path / "out"))
    assert np.array_equal(loaded.graph.initializers["w"].const_value.numpy(), WEIGHT)


def test_any_spans_give_the_file_back(store, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "CHUNK_BYTES", 64)
    rng = np.random.default_rng(0)
    for _ in range(40):
        content = rng.bytes(size := int(rng.integers(1, 500)))
        (tmp_path / "f").write_bytes(content)
        spans = [
            (int(at), int(rng.integers(size - at + 1))) for at in rng.integers(size, size=rng.integers(5))
        ]
        digest = store.put({"f": tmp_path / "f"}, {"f": spans})
        assert store.checkout(digest, tmp_path / "out").read_bytes() == content


def test_a_damaged_chunk_is_named_and_set_aside(store, tmp_path, capsys):
    harness.save(model(), tmp_path / "m.onnx")
    digest = put_model(store, tmp_path / "m.onnx")
    weight = chunk_files(store)[-1]
    weight.write_bytes(b"\1" + weight.read_bytes()[1:])
    assert not store.is_whole(digest)
    assert weight.name in capsys.readouterr().err
    assert len(list((store.results / "damaged").glob(f"{weight.name}*"))) == 1
    put_model(store, tmp_path / "m.onnx")
    assert store.is_whole(digest)


def test_a_damaged_manifest_never_gives_other_bytes(store, tmp_path):
    harness.save(model(), tmp_path / "m.onnx")
    digest = put_model(store, tmp_path / "m.onnx")
    whole = store.manifest_path(digest).read_bytes()
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(32, 127)
        store.manifest_path(digest).write_bytes(damaged)
        try:
            assert store.checkout(digest, tmp_path / "out").read_bytes() == (tmp_path / "m.onnx").read_bytes()
        except (MissingArtifactError, InputError):
            refused += 1
    assert refused > 150


def test_a_manifest_cannot_write_outside_the_checkout(store, tmp_path):
    harness.save(model(), tmp_path / "m.onnx")
    digest = put_model(store, tmp_path / "m.onnx")
    manifest = json.loads(store.manifest_path(digest).read_text())
    manifest["files"][0]["name"] = "../../escaped"
    store.manifest_path(digest).write_text(json.dumps(manifest))
    with pytest.raises(MissingArtifactError):
        store.checkout(digest, tmp_path / "out")
    assert not (tmp_path / "escaped").exists()
