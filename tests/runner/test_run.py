"""One real run through Ray, with good and bad models side by side, and then the night after."""

import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import onnx_ir as ir
import polars as pl
import pytest

import harness
from harness.runtime.evaluation import evaluate
from harness.store.artifacts import Artifacts
from tests.hard_cases import parse
from tests.projects import QUICK, cli, conv_model, make_project, processes_in, rows_of

ODD_NAME = "../[red]odd $(name)"
ZOO = f"""
    [variants]
    fused = ["fuse"]
    same = ["remove_initializers_from_inputs"]
    fixed = ["compute_graph"]
    stripped = ["strip_weights"]
    renames = ["ours:renames"]
    spoils = ["ours:spoils"]
    raises = ["ours:raises"]
    crashes = ["ours:crashes"]
    eats = ["ours:eats"]

    [models.conv]
    source = {{ path = "conv.onnx" }}
    dims = {{ batch = [1, 4] }}
    points = [{{ batch = 2 }}]
    variants = ["fused", "same", "fixed", "stripped", "renames", "spoils", "raises", "crashes", "eats"]

    [models."{ODD_NAME}"]
    source = {{ path = "conv.onnx" }}

    [models.truncated]
    source = {{ path = "truncated.onnx" }}
    variants = ["fused"]

    [models.pointer]
    source = {{ path = "pointer.onnx" }}

    [models.no-data]
    source = {{ path = "external.onnx" }}

    [models.plugin]
    source = {{ path = "plugin.onnx" }}
    runnable = false
"""


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder = make_project(tmp_path_factory.mktemp("project"), ZOO, QUICK + "memory_gib = 0.4\n")
    (folder / "truncated.onnx").write_bytes((folder / "conv.onnx").read_bytes()[:1000])
    (folder / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    onnx.save(
        ir.to_proto(conv_model()), folder / "external.onnx", save_as_external_data=True, location="gone"
    )
    (folder / "gone").unlink()
    plugin = parse("g (float[2] x) => (float[2] y) { r = Relu(x)  y = com.microsoft.Unheard(r) }")
    harness.save(plugin, folder / "plugin.onnx")
    git(folder, "init", "-b", "trunk")
    git(folder, "commit", "--allow-empty", "-m", "Begin")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Add a zoo")
    trace = tmp_path_factory.mktemp("trace") / "calls"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect,sendto,sendmsg", "-o", trace]
    done = cli(folder, "run", "job.toml", prefix=strace if shutil.which("strace") else ())
    left = processes_in(folder)
    assert (folder / "results/runs").exists(), done.stderr
    cases = harness.results(folder / "results")
    return SimpleNamespace(folder=folder, done=done, cases=cases, rows=rows_of(cases), trace=trace, left=left)


def test_a_good_variant_is_built_checked_analysed_and_timed(night):
    original, fused = night.rows["conv", "original"], night.rows["conv", "fused"]
    assert (original["status"], fused["status"]) == ("ok", "ok")
    assert (original["nodes"], original["resolved_share"], original["wrong_shapes"]) == (3, 1, 0)
    assert fused["nodes"] < 3 and fused["error"] < 1e-5
    assert fused["macs"] == 2 * 8 * 16 * 16 * 8 * 3 * 3
    assert original["file_bytes"] == (night.folder / "conv.onnx").stat().st_size
    assert 0 < fused["latency_ms"] <= fused["p90_ms"] <= fused["p99_ms"]
    assert fused["speedup_low"] < fused["speedup"] < fused["speedup_high"]
    assert fused["load_ms"] > 0 and fused["peak_rss_bytes"] > 2**20 and fused["nice"] == 0
    samples = rows_of(harness.results(night.folder / "results", "samples"))["conv", "fused"]["samples_ms"]
    assert np.median(samples) == pytest.approx(fused["latency_ms"])
    assert np.mean(sorted(samples)[:5]) == pytest.approx(fused["fastest5_ms"])
    rewrites = harness.results(night.folder / "results", "rewrites").filter(
        variant="fused", outcome="applied"
    )
    assert rewrites["count"].sum() == fused["rewrites"] > 0


def test_every_kind_of_pass_is_timed(night):
    assert [night.rows["conv", name]["status"] for name in ("same", "fixed", "stripped", "renames")] == [
        "ok"
    ] * 4
    assert night.rows["conv", "stripped"]["file_bytes"] < night.rows["conv", "original"]["file_bytes"] / 2


def test_the_stored_artifact_computes_what_the_original_does(night, tmp_path):
    row, store = night.rows["conv", "fused"], Artifacts(night.folder / "results")
    feeds = dict(np.load(store.checkout(row["feeds"], tmp_path)))
    stored = evaluate(harness.load(store.checkout(row["artifact"], tmp_path)), feeds)
    assert feeds["x"].shape == (2, 8, 16, 16)
    np.testing.assert_allclose(stored["y"], evaluate(conv_model(), feeds)["y"], atol=1e-4)


@pytest.mark.parametrize(
    ("model", "variant", "status", "cause"),
    [
        ("conv", "spoils", "wrong", "y"),
        ("conv", "raises", "failed", r"no such layer.*ours\.py:\d+"),
        ("conv", "crashes", "crashed", "SIGSEGV"),
        ("conv", "eats", "out_of_memory", "0.4 GiB"),
        ("truncated", "fused", "failed", r"truncated\.onnx: truncated"),
        ("pointer", "original", "failed", "LFS"),
        ("no-data", "original", "failed", "'gone' is missing"),
    ],
)
def test_a_fault_costs_one_row(night, model, variant, status, cause):
    row = night.rows[model, variant]
    assert (row["status"], row["failed"], row["latency_ms"], row["speedup"]) == (status, True, None, None)
    assert re.search(cause, row["cause"])
    assert row["cause"] in night.done.stdout
    assert night.done.returncode == 3


def test_a_model_that_is_expected_not_to_run_is_still_analysed(night):
    row = night.rows["plugin", "original"]
    assert (row["status"], row["failed"], row["nodes"]) == ("unrunnable", False, 2)
    assert 0 < row["resolved_share"] < 1


def test_a_name_is_only_text(night):
    assert night.rows[ODD_NAME, "original"]["status"] == "ok"
    assert ODD_NAME in night.done.stdout
    assert not list(night.folder.parent.rglob("*odd*"))


def test_the_run_knows_its_commit_and_leaves_only_tables_to_git(night):
    run = harness.results(night.folder / "results", "run").row(0, named=True)
    assert run["commit"] == git(night.folder, "rev-parse", "HEAD")
    assert run["parents"] == [git(night.folder, "rev-parse", "HEAD~")]
    assert (run["branch"], run["dirty"], run["subject"]) == ("trunk", False, "Add a zoo")
    new = git(night.folder, "ls-files", "--others", "--exclude-standard", "results").split()
    assert new and all(path.endswith(".parquet") for path in new)


def test_no_process_is_left(night):
    assert not night.left


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_no_socket_goes_beyond_loopback(night):
    calls = night.trace.read_text()
    addresses = set(re.findall(r'inet_addr\("(.*?)"\)', calls) + re.findall(r'AF_INET6, "(.*?)"', calls))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls


def test_pytest_benchmark_reads_the_export(night, tmp_path):
    exported = cli(night.folder, "show", night.cases["run"][0], "--pytest-benchmark").stdout
    (tmp_path / "night.json").write_text(exported)
    compare = [sys.executable, "-m", "pytest_benchmark", "compare", "./night.json", "--csv=table"]
    subprocess.run(compare, cwd=tmp_path, check=True, capture_output=True)
    table = pl.read_csv(tmp_path / "table.csv").filter(pl.col("name").str.contains("conv/fused"))
    assert 1000 * table["median"].item() == pytest.approx(night.rows["conv", "fused"]["latency_ms"])


def test_the_zoo_runs_as_pytest_benchmark_cases(night, tmp_path):
    (tmp_path / "job.toml").write_text('models = ["conv"]\nvariants = ["fused", "spoils"]')
    options = ["--zoo", night.folder / "modelzoo.toml", "--job=job.toml", "--benchmark-json=out.json"]
    command = [sys.executable, "-m", "pytest", "-p", "harness.bench", "--pyargs", "harness.bench", *options]
    # pytest-benchmark turns itself off where it finds xdist's variables.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command.append("--benchmark-max-time=0.01")
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert "1 failed, 2 passed" in done.stdout
    assert len(json.loads((tmp_path / "out.json").read_text())["benchmarks"]) == 2


def test_the_next_night_redoes_only_users_passes_and_what_was_damaged(night, tmp_path):
    folder = shutil.copytree(night.folder, tmp_path / "copy")
    store = Artifacts(folder / "results")
    (chunk,) = store.manifest(night.rows["conv", "fused"]["artifact"]).chunks
    store.chunk_path(chunk).write_bytes(b"damaged")
    (folder / "conv.toml").write_text(QUICK + 'models = ["conv"]\nvariants = ["fused", "fixed", "renames"]')
    done = cli(folder, "run", "conv.toml")
    assert done.returncode == 0, done.stderr
    assert chunk in done.stderr
    second = harness.results(folder / "results").filter(job="conv")
    assert second.filter("rebuilt")["variant"].to_list() == ["fused", "renames"]
    assert (folder / "calls.txt").read_text().count("renames") == 2
    assert set(second["timed_in"]) == set(night.cases["run"])
    assert all(row["artifact"] == night.rows[key]["artifact"] for key, row in rows_of(second).items())


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ('providers = ["AbsentExecutionProvider"]', "provider 'AbsentExecutionProvider' is not available"),
        ("threads = 4000", "4000 cores"),
        ("memory_gib = 1e6", "no machine has"),
        ("thread = 1", "did you mean 'threads'"),
    ],
)
def test_a_job_that_cannot_be_met_is_refused_before_any_work(job, message, tmp_path):
    make_project(tmp_path, '[models.conv]\nsource = { path = "conv.onnx" }', job)
    done = cli(tmp_path, "run", "job.toml")
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "results").exists()


def test_an_operator_registered_in_python_reaches_the_workers(night, tmp_path):
    program = f"""if True:
        import harness
        harness.operator("Unheard", "com.microsoft", macs=lambda call: 7)(lambda call: call.inputs[0])
        cases = harness.run("modelzoo.toml", results={str(tmp_path)!r}, models=["plugin"])
        print(cases.select("resolved_share", "macs").row(0))
    """
    done = subprocess.run([sys.executable, "-c", program], cwd=night.folder, capture_output=True, text=True)
    assert done.stdout == "(1.0, 7)\n", done.stderr
