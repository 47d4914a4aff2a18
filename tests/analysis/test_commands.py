import json
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import harness
from harness.analysis.export import load_export
from harness.analysis.memory.storage import load_plan
from harness.cli.app import build_app
from tests.hard_cases import parse

NAME = "=SUM(A1)[red]\x1b[2J"


@pytest.fixture
def model(tmp_path):
    text = "g (float[n,256] x) => (float[n,256] y) { a = MatMul(x, w) b = Relu(a) y = MatMul(b, w) }"
    built = parse(text, w=np.eye(256, dtype=np.float32))
    built.graph[0].name = NAME
    harness.save(built, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def run(*arguments, status=0):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status
    return result.output


def test_profile_prints_totals_formulas_and_harmless_names(model):
    text = run("profile", model, "--at", "n=2", "--nodes", "--sparsity")
    assert "262 k  = 131072*n" in text
    assert "=SUM(A1)[red]\\x1b[2J" in text
    assert "99.6%" in text


def test_profile_files_agree(model, tmp_path):
    for suffix, read in ((".csv", pl.read_csv), (".json", pl.read_json), (".parquet", pl.read_parquet)):
        run("profile", model, "--at", "n=2", "-o", path := tmp_path / f"rows{suffix}")
        frame = read(path)
        assert frame["macs"].to_list() == [131072, 0, 131072]
        assert frame["node"][0] == ("'" if suffix == ".csv" else "") + NAME
    with pytest.raises(harness.InputError, match=r"\.parquet"):
        run("profile", model, "--at", "n=2", "-o", tmp_path / "rows.xlsx")


def test_measured_times_are_joined_to_their_nodes(model):
    document = json.loads(run("profile", model, "--at", "n=256", "--measure", "--json"))
    first, relu, _ = document["nodes"]
    assert first["macs_per_second"] == pytest.approx(256**3 / first["microseconds"] * 1e6)
    assert (relu["macs_per_second"], document["unmatched_microseconds"]) == (None, 0)
    assert document["totals"]["microseconds"] == sum(row["microseconds"] for row in document["nodes"])


def test_a_model_that_does_not_run_is_profiled_but_not_measured(tmp_path):
    harness.save(
        parse("g (float[2] x) => (float[2] y) { y = com.microsoft.Mystery(x) }"), tmp_path / "m.onnx"
    )
    text = run("profile", tmp_path / "m.onnx")
    assert "partial" in text
    assert "y: com.microsoft.Mystery has no cost rule" in text
    assert "y: its shape is unknown" in run("memory", tmp_path / "m.onnx")
    assert "cannot measure" in run("profile", tmp_path / "m.onnx", "--measure", status=3)


def test_memory_reports_draws_and_saves(model, tmp_path):
    files = ["-o", tmp_path / "m.svg", "-o", tmp_path / "m.cm"]
    document = json.loads(run("memory", model, "--range", "n=1:1024", "--measure", "--json", *files))
    assert (document["naive_bytes"], document["arena_bytes"]) == (4 * 2**20, 2 * 2**20)
    assert document["measured_at"] == {"n": 1024}
    assert 2 * 2**20 <= document["onnxruntime_peak_bytes"] <= 8 * 2**20
    assert load_plan(tmp_path / "m.cm").ranges == {"n": (1, 1024)}
    assert len(ElementTree.parse(tmp_path / "m.svg").findall("{*}rect")) == 3
    assert "2.00 KiB  0.0% above" in run("memory", model, "--at", "n=1", "--no-in-place")


def test_export_writes_four_files_and_leaves_the_model(model):
    before = model.read_bytes()
    document = json.loads(run("export", model, "--range", "n=1:8", "-o", model.parent, "--json"))
    assert len(document["files"]) == 4
    assert load_export(model.parent / "m").plan.arena_bytes == document["plan"]["arena_bytes"] == 16384
    assert model.read_bytes() == before
