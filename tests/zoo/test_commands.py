import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from harness import load
from harness.cli.app import build_app
from harness.errors import InputError
from harness.zoo import load_zoo
from harness.zoo.feeds import Feeder
from tests.zoo.samples import model_bytes, run_fetch, scaling

ROOT = Path(__file__).parents[2]


@pytest.fixture
def harness(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(build_app(), list(map(str, words)), catch_exceptions=False)


def write(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)


def test_init_writes_a_zoo_that_runs(harness):
    odd = 'm/ré"s 1.5 [x].onnx'
    write(odd, model_bytes('g (float[?, 3, "a b", ?] "x:0") => (y) { y = Relu("x:0") }'))
    for name in ("m/a/model.onnx", "m/b/model.onnx", "m/.hidden/c.onnx", "m/env/d.onnx"):
        write(name, scaling(2))
    write("m/env/pyvenv.cfg", b"")
    assert harness("init", "m", odd, "--zoo", "bench/zoo.toml").exit_code == 0
    path = Path("bench/zoo.toml")
    path.write_text(path.read_text().replace("# dims", "dims"))
    zoo = load_zoo(path)
    assert list(zoo.models) == ["a-model", "b-model", Path(odd).stem]
    entry = zoo.models[Path(odd).stem]
    assert (entry.source.path, entry.variants) == (f"../{odd}", ["fused"])
    feeder = Feeder(load(run_fetch(zoo, entry.name)), entry.inputs)
    assert feeder(feeder.complete(entry.points[0], entry.dims))["x:0"].shape == (1, 3, 224, 224)


def test_init_adds_to_a_zoo_and_keeps_what_it_said(harness):
    before = b'\xef\xbb\xbf# mine\r\n[models.new]\r\nsource = { path = "old.onnx" }'
    write("modelzoo.toml", before)
    write("old.onnx", scaling(1))
    write("m/new.onnx", scaling(2))
    assert harness("init", ".").stdout.startswith("added m-new\nCheck")
    after = Path("modelzoo.toml").read_bytes()
    assert after.startswith(before) and not re.search(rb"[^\r]\n", after)
    assert list(load_zoo("modelzoo.toml").models) == ["new", "m-new"]
    assert "already" in harness("init", ".").stdout


def test_init_writes_nothing_if_a_model_is_bad(harness):
    write("good.onnx", scaling(1))
    write("bad.onnx", scaling(1)[:20])
    with pytest.raises(InputError, match=r"bad\.onnx: truncated"):
        harness("init", "good.onnx", "bad.onnx")
    assert not Path("modelzoo.toml").exists()


def test_zoo_lists_models_families_and_extras(harness):
    def listed(*words):
        return harness("zoo", "--zoo", ROOT / "modelzoo.toml", *words).stdout

    assert listed("--families", ROOT / "jobs/quick.toml") == "bert\nresnet\nrnn\n"
    assert (listed("--extras", "--family", "gpt2"), listed("--extras", "--family", "rnn")) == ("export\n", "")
    assert [line.split()[0] for line in listed("--family", "speech").splitlines()] == [
        "model",
        "kokoro",
        "piper",
    ]
    [row] = json.loads(listed("--json", "--model", "bert-base-quantized"))
    assert row["needs_export"] and row["pin"]


def test_lock_pins_what_it_can_and_says_what_failed(harness, server, zoo_of):
    server.files["/good.onnx"] = scaling(1)
    zoo_of("".join(f'models.{name}.source.url = "{server.url}/{name}.onnx"\n' for name in ("bad", "good")))
    result = harness("lock")
    assert (result.exit_code, [line.split()[0] for line in result.stdout.splitlines()]) == (
        3,
        ["failed", "pinned"],
    )
    assert harness("lock", "good").exit_code == 0
    assert "good.onnx" in Path("modelzoo.lock").read_text()
