"""A git repository with stored runs that are made up, and a timer whose readings are too."""

import math
import os
import random
import subprocess
from datetime import UTC, datetime, timedelta

import polars as pl

from harness.runtime.settings import Settings
from harness.store.provenance import describe_checkout
from harness.store.schema import TABLES
from harness.store.tables import write_table
from harness.timing import Timings
from harness.verdicts.measuring import Measurement
from harness.verdicts.retiming import Retimed
from harness.verdicts.statistics import decide

START = datetime(2026, 1, 1, tzinfo=UTC)


def case(speed=1.0, model="net", threads=1, **columns):
    """The artifact's name holds the true latency, which `pretend_to_retime` reads."""
    return {
        "family": "nets",
        "model": model,
        "variant": "fused",
        "point": "",
        "setting": Settings(threads).label,
        "threads": threads,
        "optimization": "all",
        "providers": list(Settings().providers),
        "status": "ok",
        "failed": False,
        "latency_ms": speed,
        "nodes": 10,
        "gate": 0.02,
        "passes": ["fuse"],
        "source": "source",
        "artifact": f"{speed}",
        "feeds": "feeds",
        "machine": "one",
        "cpu": "One",
        "onnxruntime": "1.0.0",
    } | columns


def failure(status="crashed", **columns):
    return case(status=status, failed=True, stage="build", cause="it broke", artifact=None, **columns)


def pretend_to_retime(self, base, head, cases, budget):
    def latency(row):
        slowed_by_runtime = 1.1 if row["onnxruntime"] == "2.0.0" else 1
        return float(row["artifact"].split()[0]) * slowed_by_runtime / row["threads"]

    noise = 0.3 if "noisy" in os.environ.get("PRETEND", "") else 0.001
    rng = random.Random(0)
    # In mirrored twos, so that the estimate is the truth.
    errors = (sign * error for error in iter(lambda: rng.gauss(0, noise), None) for sign in (1, -1))
    truth = math.log(latency(head) / latency(base))
    decided = decide(
        (truth + error for error in errors), head["gate"], cases, lambda n: n >= 16 * budget.factor
    )
    return Retimed(Measurement(decided, Timings([1.0]), Timings([1.0]), 0), None, None, [])


class Project:
    def __init__(self, folder):
        self.folder, self.results, self.zoo = folder, folder / "results", folder / "modelzoo.toml"
        self.clock = START
        folder.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.zoo.touch()
        (folder / ".gitignore").write_text("results\n__pycache__\n")

    def git(self, *arguments):
        self.clock += timedelta(minutes=1)
        who = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        env = (
            os.environ | who | {"GIT_COMMITTER_DATE": self.clock.isoformat(), "GIT_CONFIG_GLOBAL": os.devnull}
        )
        return subprocess.check_output(["git", *arguments], cwd=self.folder, env=env, text=True).strip()

    def commit(self, subject="Work"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def night(self, *cases, **columns):
        self.commit()
        return self.run(*cases, **columns)

    def run(self, *cases, zoo_models=None, **columns):
        self.clock += timedelta(minutes=1)
        checkout = vars(describe_checkout(self.folder, self.results))
        return write_run(self.results, self.clock, cases, checkout | columns, zoo_models)


def write_run(results, started, cases, columns, zoo_models=None):
    models = {each["model"] for each in cases} if zoo_models is None else zoo_models
    run = {
        "run": f"{started:%Y%m%dT%H%M%S.%fZ}-abcdef",
        "started": started,
        "job": "zoo",
        "zoo": "../modelzoo.toml",
        "zoo_in_repository": "modelzoo.toml",
        "zoo_models": list(models),
    } | columns
    rows = {"run": [run], "cases": [run | {"timed_in": run["run"]} | each for each in cases], "rewrites": []}
    folder = results / "runs" / run["run"]
    folder.mkdir(parents=True)
    for name, each in rows.items():
        write_table(pl.DataFrame(each, schema=TABLES[name]), folder / f"{name}.parquet")
    return run["run"]
