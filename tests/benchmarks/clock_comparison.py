"""pytest-benchmark's own compare, on the cases of `harness calibrate`.

python -m tests.benchmarks.clock_comparison [ROUNDS] [--neighbour]

For each size of slowdown, a round saves a run of the baselines and at once compares the next run with it.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest

from harness.runtime.session import open_session
from harness.verdicts.calibration.neighbour import hungry_neighbour
from harness.verdicts.calibration.stacks import KINDS, write_stack
from harness.verdicts.calibration.trials import BLOCKS

CHECKS = [(field, gate) for field in ("min", "median") for gate in (2, 5)]


@pytest.mark.parametrize("kind", KINDS)
def test_stack(benchmark, kind, tmp_path):
    subject = write_stack(kind, int(os.environ["BLOCKS"]), tmp_path / "model.onnx")
    benchmark(open_session(subject.model, subject.settings).run, None, dict(np.load(subject.feeds)))


def run(storage, blocks, *options):
    command = [sys.executable, "-m", "pytest", __file__, "-q", f"--benchmark-storage={storage}", *options]
    done = subprocess.run(command, env=os.environ | {"BLOCKS": str(blocks)}, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert f"benchmark: {len(KINDS)} tests" in output or f"benchmark: {2 * len(KINDS)} tests" in output, (
        output
    )
    return output


def main():
    rounds = next((int(word) for word in sys.argv[1:] if word.isdecimal()), 5)
    checks = ["--benchmark-compare=0001", "--benchmark-compare-fail", *(f"{f}:{g}%" for f, g in CHECKS)]
    alarms, started = Counter(), time.monotonic()
    with hungry_neighbour() if "--neighbour" in sys.argv else nullcontext():
        for slowdown, (base, head) in list(BLOCKS.items()) * rounds:
            with tempfile.TemporaryDirectory() as storage:
                run(storage, base, "--benchmark-save=base")
                output = run(storage, head, *checks)
            failed = re.findall(r"\[(\w+)\].*Field '(\w+)' has failed .* > (\d+)", output)
            alarms.update((slowdown, field, int(gate)) for _, field, gate in set(failed))
    print(f"alarms in {rounds * len(KINDS)} cases, after {time.monotonic() - started:.0f} s")
    for slowdown in BLOCKS:
        print(f"+{slowdown}%:", ", ".join(f"{f}:{g}% {alarms[slowdown, f, g]}" for f, g in CHECKS))


if __name__ == "__main__":
    main()
