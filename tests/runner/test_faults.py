"""Faults of the driver, the workers and the disk. A pass that waits holds each run at a known place."""

import contextlib
import signal

import psutil
import pytest

import harness
from harness.errors import InputError
from harness.runner.cluster import ATTEMPTS
from harness.store.collection import collect
from tests.projects import (
    QUICK,
    cli,
    finish,
    make_project,
    processes_in,
    rows_of,
    start,
    wait_for,
    waiting_pass,
)

ZOO = """
    [variants]
    renames = ["ours:renames"]
    waits = ["ours:waits"]
    hangs = ["ours:hangs"]
    [models.conv]
    source = { path = "conv.onnx" }
    variants = ["renames", "waits"]
"""


@pytest.fixture
def project(tmp_path):
    (make_project(tmp_path, ZOO) / "hold").touch()
    yield tmp_path
    for process in processes_in(tmp_path):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def statuses(project):
    return harness.results(project / "results")["status"].to_list()


def test_a_run_survives_each_signal_and_resumes_with_what_is_missing(project):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        driver = start(project, "run", "job.toml", "--resume")
        held = waiting_pass(project)
        assert any("conv / renames" in line for line in driver.stderr)
        driver.send_signal(number)
        assert driver.wait(60) in (128 + number, -number)
        if number != signal.SIGKILL:
            assert "--resume" in finish(driver).stderr
            wait_for(lambda: not processes_in(project), seconds=10)
        wait_for(lambda held=held: not held.is_running() or held.status() == psutil.STATUS_ZOMBIE, seconds=60)
        assert statuses(project) == []
    (project / "hold").unlink()
    assert cli(project, "run", "job.toml", "--resume").returncode == 0
    assert statuses(project) == ["ok"] * 3
    assert (project / "calls.txt").read_text() == "renames\n"
    assert not list(project.glob("results/pending/*/"))


def test_sigterm_stops_a_run_that_is_busy_submitting_tasks(project):
    zoo = "".join(f'[models.m{index}]\nsource.path = "conv.onnx"\n' for index in range(12))
    make_project(project, zoo, "case_seconds = 5")
    driver = start(project, "run", "job.toml")
    assert any(line.startswith("Timing") for line in driver.stderr)
    driver.terminate()
    done = finish(driver)
    assert done.returncode == 128 + signal.SIGTERM and "Traceback" not in done.stderr
    assert not processes_in(project)
    assert statuses(project) == []


def test_a_lost_worker_is_tried_again_but_not_for_ever(project):
    driver = start(project, "run", "job.toml")
    for _ in range(ATTEMPTS):
        waiting_pass(project).parent().parent().kill()
    assert finish(driver).returncode == 3
    rows = rows_of(harness.results(project / "results"))
    assert rows["conv", "waits"]["status"] == "crashed"
    assert f"lost {ATTEMPTS} times" in rows["conv", "waits"]["cause"]
    assert rows["conv", "renames"]["status"] == "ok"


def test_a_pass_that_hangs_costs_one_row(project):
    (project / "job.toml").write_text(QUICK + 'variants = ["hangs"]\nbuild_seconds = 4')
    assert cli(project, "run", "job.toml").returncode == 3
    assert statuses(project) == ["ok", "timeout"]


def test_a_full_disk_stops_the_run_and_loses_nothing(project):
    driver = start(project, "run", "job.toml")
    waiting_pass(project)
    (pending,) = project.glob("results/pending/*/")
    (pending / "tables").mkdir()
    (pending / "tables/cases.parquet").symlink_to("/dev/full")
    (project / "hold").unlink()
    done = finish(driver)
    assert done.returncode == 3
    assert "No space left" in done.stderr and "Traceback" not in done.stderr
    assert statuses(project) == []
    (pending / "tables/cases.parquet").unlink()
    assert cli(project, "run", "job.toml", "--resume").returncode == 0
    assert statuses(project) == ["ok"] * 3
    assert (project / "calls.txt").read_text() == "renames\n"


def test_two_runs_share_one_results_folder(project):
    first = start(project, "run", "job.toml")
    waiting_pass(project)
    second = start(project, "run", "job.toml", "--resume")
    waiting_pass(project)
    with pytest.raises(InputError, match="a run is in progress"):
        collect(project / "results", 0, list)
    (project / "hold").unlink()
    assert [finish(first).returncode, finish(second).returncode] == [0, 0]
    assert statuses(project) == ["ok"] * 6
    assert harness.results(project / "results")["run"].n_unique() == 2
