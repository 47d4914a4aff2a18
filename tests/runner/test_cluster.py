import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness
from harness.store.artifacts import Artifacts
from tests.hard_cases import parse
from tests.projects import QUICK, cli, finish, make_project, rows_of, start, wait_for
from tests.verdicts.nights import Project

ZOO = """
    operators = ["plugins"]
    [variants]
    fused = ["fuse"]
    first = ["remote:holds"]
    second = ["remote:holds", "fuse"]
    [models.conv]
    source = { path = "conv.onnx" }
    variants = ["first", "second", "fused"]
    [models.plugin]
    source = { path = "plugin.onnx" }
    runnable = false
"""
# Holds one task on each node, so that the test can kill a node that is at work.
REMOTE = """
import os, pathlib, time

def holds(model):
    cache = pathlib.Path(os.environ["HARNESS_CACHE"])
    assert pathlib.Path(__file__).is_relative_to(cache)
    model.graph.name = pathlib.Path("name.txt").read_text()
    (cache / "holding").touch()
    while not (cache.parent / "release").exists():
        time.sleep(0.02)
    return model
"""
PLUGINS = """
import harness

@harness.operator("Unheard", "com.microsoft")
def unheard(call):
    return call.inputs[0]
"""


@pytest.fixture
def cluster(tmp_path):
    with tempfile.TemporaryDirectory(dir="/tmp") as ray_folder:
        variables = {
            "RAY_TMPDIR": ray_folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        (caches := tmp_path / "nodes").mkdir()
        command = [sys.executable, "-m", "tests.runner.two_nodes", caches]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            command, cwd=Path(__file__).parents[2], env=os.environ | variables, **pipes
        ) as owner:
            address = owner.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield SimpleNamespace(address=address, variables=variables, caches=caches, owner=owner)


def test_everything_reaches_the_nodes_through_ray_and_one_may_die(cluster, tmp_path):
    (project := tmp_path / "project").mkdir()
    make_project(project, ZOO, QUICK + 'ship = ["*.txt"]')
    harness.save(parse("g (float[2] x) => (y) { y = com.microsoft.Unheard(x) }"), project / "plugin.onnx")
    for name, text in {
        "remote.py": REMOTE,
        "plugins.py": PLUGINS,
        "name.txt": "shipped",
        "big.toml": "threads = 4000",
    }.items():
        (project / name).write_text(text)

    refused = cli(project, "run", "big.toml", "--address", cluster.address, **cluster.variables)
    assert refused.returncode == 2 and "4000 cores" in refused.stderr

    driver = start(project, "run", "job.toml", "--address", cluster.address, **cluster.variables)
    wait_for(lambda: driver.poll() is not None or len(list(cluster.caches.glob("*/holding"))) == 2)
    print("second", file=cluster.owner.stdin, flush=True)
    assert cluster.owner.stdout.readline() == "killed\n"
    (cluster.caches / "release").touch()
    done = finish(driver)
    assert done.returncode == 0, done.stdout + done.stderr

    rows = rows_of(harness.results(project / "results"))
    assert rows.pop(("plugin", "original"))["resolved_share"] == 1
    assert all(row["status"] == "ok" and row["latency_ms"] and row["cpu"] for row in rows.values())
    stored = Artifacts(project / "results").checkout(rows["conv", "second"]["artifact"], tmp_path)
    assert harness.load(stored).graph.name == "shipped"
    for node in ("head", "second"):
        assert Artifacts(cluster.caches / node / "node").is_whole(rows["conv", "original"]["source"])


def test_the_recipe_keeps_its_baselines_from_night_to_night(cluster, tmp_path):
    repository = Project(tmp_path / "repository")
    zoo = '[variants]\nours = ["fuse"]\n[models.conv]\nsource.path = "conv.onnx"\nvariants = ["ours"]'
    make_project(repository.folder, zoo)
    script, kept = Path(__file__).parents[2] / "jobs/cluster/night.sh", tmp_path / "kept $(here)"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | cluster.variables | {"RAY_ADDRESS": cluster.address, "PATH": path}

    def night():
        repository.commit()
        command = ["bash", script, repository.folder, "main", kept, "job.toml"]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    first = night()
    assert first.returncode == 0, first.stdout + first.stderr
    repository.zoo.write_text(zoo.replace('"fuse"', '"ours:spoils"'))
    second = night()
    assert second.returncode == 1 and "regressed" in second.stdout, second.stdout + second.stderr
    assert "spoils" in (kept / "results/report.html").read_text()
