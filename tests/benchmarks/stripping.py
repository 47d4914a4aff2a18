"""`strip_weights` beside Polygraphy's `surgeon weight-strip`, file to file, as whole commands.

python -m tests.benchmarks.stripping [--limit SECONDS] [MODEL ...]    # By default, the whole zoo.

Times are processor seconds. Polygraphy takes minutes on large graphs, so it is stopped at the limit, which
then stands for its time: the ratio is a lower bound. Needs Linux.
"""

import argparse
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.zoo import load_zoo
from harness.zoo.lock import Lock
from harness.zoo.sources import fetch

# The peak comes from /proc, since a child's ru_maxrss starts from its parent's.
PRELUDE = """import atexit, pathlib, re, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, ({limit}, {limit}))
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print("\\n", re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
"""
OURS = "from harness.cli.app import main; main()"
THEIRS = "from polygraphy.tools._main import main; sys.exit(main())"
IMPORTS = "import harness.cli.app, harness.passes.files, harness.passes.strip_weights"


def run(code, arguments, limit):
    """Processor seconds and peak MiB. The peak is None if it was stopped."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-c", PRELUDE.format(limit=limit) + code, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    if process.returncode == -signal.SIGKILL:
        return seconds, None
    process.check_returncode()
    return seconds, int(process.stdout.split()[-1]) / 1024


def compare(name, source, target, limit):
    ours, our_peak = run(OURS, ["transform", source, "strip_weights", "-o", target], limit)
    row = f"| {name} | {source.stat().st_size / 2**20:.0f} | {ours:.2f} | {our_peak:.0f} |"
    try:
        theirs, their_peak = run(THEIRS, ["surgeon", "weight-strip", source, "-o", target], limit)
    except subprocess.CalledProcessError:
        print(f"{row} fails | | |", flush=True)
        return None
    bound, peak = ("", f"{their_peak:.0f}") if their_peak else ("over ", "")
    print(f"{row} {bound}{theirs:.2f} | {peak} | {bound}{theirs / ours:.1f} |", flush=True)
    return theirs / ours


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("models", nargs="*")
    parser.add_argument("--limit", type=int, default=10)
    arguments = parser.parse_args()
    zoo = load_zoo("modelzoo.toml")
    print("Importing harness alone: {:.2f} s, {:.0f} MiB\n".format(*run(IMPORTS, [], arguments.limit)))
    print("| Model | MiB | harness, s | Peak MiB | Polygraphy, s | Peak MiB | Ratio |")
    print("|---|---|---|---|---|---|---|")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models or zoo.models:
            entry = zoo.models[name]
            source = fetch(entry, zoo.folder, Lock(zoo).pin(entry)).path
            ratios.append(compare(name, source, Path(folder, "stripped.onnx"), arguments.limit))
    print(f"\nGeometric mean: {statistics.geometric_mean(filter(None, ratios)):.2f}")


if __name__ == "__main__":
    main()
