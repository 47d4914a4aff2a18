"""How long `history`, `compare` and `report` take over 1,000 runs of 200 cases, as whole commands.

python -m tests.benchmarks.history [FOLDER]    # The made-up runs are kept in FOLDER, if given.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np

from tests.verdicts.nights import START, Project, case, write_run

RUNS, CASES = 1000, 200


def make(folder):
    """Noise of 3%, a spike in one point of 100, and a step of 20% in every other series."""
    project, rng = Project(folder), np.random.default_rng(0)
    latencies = rng.lognormal(0, 0.03, (RUNS, CASES)) * np.where(rng.random((RUNS, CASES)) < 0.01, 2, 1)
    for index in range(0, CASES, 2):
        latencies[rng.integers(20, RUNS - 20) :, index] *= 1.2
    hashes = [{name: rng.bytes(32).hex() for name in ("source", "artifact", "feeds")} for _ in range(CASES)]
    for night, row in enumerate(latencies):
        started = START + timedelta(days=night)
        cases = [
            case(model=f"model-{index}", latency_ms=row[index], **hashes[index]) for index in range(CASES)
        ]
        columns = {"commit": project.commit(), "branch": "main", "dirty": False, "committed": started}
        write_run(project.results, started, cases, columns)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not (folder / "results").exists():
            make(folder)
        for command in (["history"], ["history", "--json"], ["compare"], ["report"]):
            seconds = []
            for _ in range(3):
                started = time.perf_counter()
                output = subprocess.check_output(
                    [sys.executable, "-m", "harness", *command, "--results", folder / "results"], text=True
                )
                seconds.append(time.perf_counter() - started)
            found = f", {output.count('%) at ')} change points of {CASES // 2}" * (command == ["history"])
            print(f"{' '.join(command)}: {statistics.median(seconds):.2f} s{found}")


if __name__ == "__main__":
    main()
