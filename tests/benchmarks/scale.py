"""The run's own cost, on many small models, and how building spreads over two workers.

python -m tests.benchmarks.scale many [MODELS]
python -m tests.benchmarks.scale workers
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

import harness
from tests.projects import QUICK, conv_model, start

ROOT = Path(__file__).parents[2]


def watch(folder):
    """A run's seconds in all and until the end of building, and the driver's MiB every tenth of a second."""
    with (folder / "log").open("w") as log:
        started, building, memory = time.perf_counter(), None, []
        driver = psutil.Popen(
            [sys.executable, "-m", "harness", "run", "job.toml"], cwd=folder, stdout=log, stderr=log
        )
        while driver.poll() is None:
            memory.append(driver.memory_info().rss / 2**20)
            if building is None and "Timing" in (folder / "log").read_text():
                building = time.perf_counter() - started
            time.sleep(0.1)
    return time.perf_counter() - started, building, memory


def many(folder, count="500"):
    zoo = '[variants]\nfused = ["fuse"]\n'
    for index in range(int(count)):
        harness.save(conv_model(seed=index), folder / f"{index}.onnx")
        zoo += f'[models.m{index}]\nsource.path = "{index}.onnx"\nvariants = ["fused"]\n'
    (folder / "modelzoo.toml").write_text(zoo)
    (folder / "job.toml").write_text(QUICK)
    cases = 2 * int(count)
    for night in ("first run", "second run"):
        seconds, building, memory = watch(folder)
        fifths = ", ".join(f"{memory[len(memory) * part // 5]:.0f}" for part in range(1, 5))
        print(f"{night}: {seconds:.0f} s, of which building {building:.0f} s; {seconds / cases:.3f} s a case")
        print(f"  the driver's MiB after each fifth: {fifths}; at most {max(memory):.0f}")
    assert harness.results(folder / "results")["status"].to_list() == ["ok"] * 2 * cases


def workers(folder):
    (folder / "job.toml").write_text('families = ["classic"]\nmodels = ["minilm", "resnet18", "resnet50-v2"]')
    took = []
    for cores in sorted(os.sched_getaffinity(0))[:1], sorted(os.sched_getaffinity(0))[:2]:
        prefix = ["taskset", "-c", ",".join(map(str, cores))]
        options = ["--zoo", ROOT / "modelzoo.toml", "--results", folder / str(len(cores))]
        driver, started = start(folder, "run", "job.toml", *options, prefix=prefix), time.perf_counter()
        assert any(line.startswith("Timing") for line in driver.stderr)
        took.append(time.perf_counter() - started)
        driver.terminate()
        driver.communicate()
        print(f"{len(cores)} workers: {took[-1]:.1f} s from the command's start to the end of building")
    print(f"{took[0] / took[1]:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"many": many, "workers": workers}[sys.argv[1]](Path(scratch), *sys.argv[2:])
