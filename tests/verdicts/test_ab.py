import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

import harness
from harness.timing.environments import installed_version
from harness.verdicts.calibration.neighbour import hungry_neighbour
from harness.verdicts.calibration.stacks import KINDS, write_stack
from tests.hard_cases import parse


def test_three_times_the_work_is_slower_and_explained(cli, tmp_path):
    a, b = (write_stack("dense", blocks, tmp_path / f"{blocks}.onnx").model for blocks in (2, 6))
    status, out, _ = cli("ab", a, b, "--json")
    duel = json.loads(out)
    assert (status, duel["verdict"], duel["structure"]) == (1, "slower", "4 MatMul + 4 Tanh added")
    assert 1 < duel["low"] < duel["ratio"] < duel["high"]
    assert {each["op"]: each["head_nodes"] for each in duel["operators"]}["MatMul"] == 6
    status, out, _ = cli("ab", b, a)
    assert (status, out.split(":")[0]) == (0, "faster")


def test_identical_takes_in_external_data(cli, tmp_path):
    model = onnx.load(write_stack("dense", 1, tmp_path / "whole.onnx").model)
    (tmp_path / "a").mkdir()
    onnx.save(model, tmp_path / "a" / "m.onnx", save_as_external_data=True, location="data")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    arguments = "ab", tmp_path / "a" / "m.onnx", tmp_path / "b" / "m.onnx", "--json", "--seconds", 0
    assert json.loads(cli(*arguments)[1])["verdict"] == "identical"
    (tmp_path / "b" / "data").write_bytes(np.ones((256, 256), np.float32).tobytes())
    assert json.loads(cli(*arguments)[1])["pairs"] >= 8


def test_bad_input_names_its_cause(cli, tmp_path):
    good, refused = write_stack("dense", 1, tmp_path / "good.onnx").model, tmp_path / "refused.onnx"
    harness.save(parse("g (float[n] x) => (float[n] y) { y = Nonsense(x) }"), refused)
    for arguments, cause in (
        ([tmp_path / "missing.onnx"], "missing.onnx"),
        ([refused], "refused.onnx: "),
        ([good, "--gate", 2], "0.02 for 2%"),
        (["--runtime-b", "../x"], "not an onnxruntime version"),
        ([], "give two models"),
    ):
        status, _, errors = cli("ab", good, *arguments)
        assert status == 2
        assert cause in errors


def test_another_runtime_runs_in_its_own_environment(cli, tmp_path, monkeypatch):
    """The environment is a stand-in, since tests have no network. Its onnxruntime tells that it was used."""
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path))
    folder = tmp_path / "environments" / f"onnxruntime-0.0.1-{sys.implementation.cache_tag}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for path in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / path.name).symlink_to(path)
    (packages / "onnxruntime.py").write_text(
        "InferenceSession = None\ndef get_available_providers(): raise RuntimeError('the other release')"
    )
    (folder / "ready").touch()
    model = write_stack("dense", 1, tmp_path / "m.onnx").model
    assert "the other release" in cli("ab", model, "--runtime-b", "0.0.1")[2]
    assert cli("ab", model, "--runtime-b", installed_version())[1].startswith("identical")


@pytest.mark.parametrize("kind", KINDS)
def test_calibration_models_stay_clear_of_denormals(kind, tmp_path):
    from harness.runtime.session import open_session

    subject = write_stack(kind, 42, tmp_path / "m.onnx")
    (output,) = open_session(subject.model, subject.settings).run(None, dict(np.load(subject.feeds)))
    assert 1e-3 < np.abs(output).mean() < 10


def test_calibration_pieces_add_up(cli, tmp_path):
    model = write_stack("dense", 1, tmp_path / "m.onnx").model
    cli("calibrate", "--trials", 1, "--model", model, "--tally", tmp_path)
    (piece,) = tmp_path.glob("piece-*")
    shutil.copy(piece, tmp_path / "piece-of-another-day.parquet")
    (tally,) = json.loads(cli("calibrate", "--trials", 0, "--tally", tmp_path, "--json")[1])
    assert tally["trials"] == sum(tally["verdicts"].values()) == 2
    assert cli("calibrate", "--threads", 4000)[0] == 2
    piece.write_bytes(piece.read_bytes()[:-1])
    assert cli("calibrate", "--trials", 0, "--tally", tmp_path)[0] == 2


def test_the_neighbour_leaves_when_asked():
    before = set(psutil.Process().children())
    with hungry_neighbour():
        neighbours = set(psutil.Process().children()) - before
        assert 1 <= len(neighbours) <= os.cpu_count()
    assert not any(each.is_running() for each in neighbours)
