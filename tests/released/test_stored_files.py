"""What each release stored still opens. The folders beside this file are never made again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.analysis.export import load_export
from harness.runtime.evaluation import evaluate
from harness.store.artifacts import Artifacts
from harness.verdicts.comparing import Effort, compare
from tests.projects import QUICK, cli

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/modelzoo.toml"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "project")


def test_results_and_artifacts(stored, tmp_path):
    tables = ("run", "cases", "samples", "rewrites", "plans")
    assert [len(harness.results(stored / "results", table)) for table in tables] == [2, 4, 4, 2, 4]
    for row in harness.results(stored / "results").iter_rows(named=True):
        model = harness.load(Artifacts(stored / "results").checkout(row["artifact"], tmp_path))
        assert len(model.graph) == row["nodes"]


def test_a_new_night_is_judged_by_the_stored_baselines_and_acceptances(stored, monkeypatch):
    # Tests have no network, from which to install the onnxruntime of that release.
    monkeypatch.setattr("harness.verdicts.retiming.python_with", lambda *_: None)
    first, accepted = harness.results(stored / "results", "run")["run"]

    def baseline():
        cases = compare(stored / "results", effort=Effort(seconds=0)).cases
        return next(case.base_run for case in cases if case.variant == "ours")

    (stored / "job.toml").write_text(QUICK)
    assert cli(stored, "run", "job.toml").returncode == 0
    assert baseline() == accepted
    (stored / "modelzoo.accepted.toml").unlink()
    assert baseline() == first
    assert cli(stored, "report").returncode == 0
    assert not (stored / "results/damaged").exists()


def test_an_export(stored):
    loaded = load_export(stored / "export/conv")
    assert loaded.engine.at({"batch": 3})["y"] == (3, 2, 16, 16)
    assert loaded.plan.arena_bytes == 2 * 4 * (4 * 2 * 16 * 16)
    feeds = {"x": np.ones((3, 2, 16, 16), np.float32)}
    expected = evaluate(harness.load(stored / "conv.onnx"), feeds)["y"]
    np.testing.assert_allclose(evaluate(loaded.compute_graph, feeds)["y"], expected, atol=1e-5)


def test_a_stripped_model(stored):
    assert harness.transform(harness.load(stored / "stripped.onnx"), ["fill_weights"]).applied


def test_a_calibration(stored):
    (tally,) = json.loads(cli(stored, "calibrate", "--trials", 0, "--tally", "tally", "--json").stdout)
    assert (tally["trials"], tally["threads"]) == (1, 1)
