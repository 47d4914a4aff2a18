import sys

import pytest

from harness.cli.app import main
from harness.verdicts.retiming import Retimer
from tests.verdicts.nights import Project, pretend_to_retime


@pytest.fixture(autouse=True)
def outside_ci(monkeypatch):
    for name in (
        "GITHUB_BASE_REF",
        "GITHUB_HEAD_REF",
        "GITHUB_REF_NAME",
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(Retimer, "retime", pretend_to_retime)
    return Project(tmp_path / "project")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command, and returns its exit status and all that it printed on each stream."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["harness", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
