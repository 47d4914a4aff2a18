"""`fuse` beside onnxslim, file to file: time, peak memory and the nodes that are left.

    python -m tests.benchmarks.fusion [MODEL ...]      # the whole zoo by default

Each side runs in a fresh process. Its time is given without and with the imports.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def peak_bytes():
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    return int(line.split()[1]) * 1024


def convert(tool, source, target):
    start = time.perf_counter()
    import harness

    if tool == "onnxslim":
        import onnxslim
    else:
        import harness.graph.loading
        import harness.graph.saving
        import harness.passes.fuse
        import harness.passes.pipeline
    imported, idle = time.perf_counter(), peak_bytes()
    if tool == "onnxslim":
        onnxslim.slim(source, target)
    else:
        harness.save(harness.transform(harness.load(source), ["fuse"]).model, target)
    end = time.perf_counter()
    print(json.dumps({"work": end - imported, "whole": end - start, "idle": idle, "peak": peak_bytes()}))


def measure(tool, source):
    import harness
    from harness.graph.editing import all_nodes

    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "model.onnx")
        command = [sys.executable, "-m", __spec__.name, "--convert", tool, str(source), str(target)]
        figures = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
        return figures | {"nodes": sum(1 for _ in all_nodes(harness.load(target)))}


def main(names):
    from harness.zoo import load_zoo
    from harness.zoo.lock import Lock
    from harness.zoo.sources import fetch

    zoo = load_zoo(Path("modelzoo.toml"))
    print("Each pair is fuse / onnxslim.\n")
    print("| Model | MB | Nodes | Seconds | With imports | Peak MB | Peak less imports |")
    print("|---" * 7 + "|")
    ratios = {"work": [], "whole": []}
    for name in names or zoo.models:
        entry = zoo.models[name]
        source = fetch(entry, zoo.folder, Lock(zoo).pin(entry)).path
        source.read_bytes()  # Into the page cache, for both sides.
        sides = [measure(tool, source) for tool in ("fuse", "onnxslim")]
        for key, found in ratios.items():
            found.append(sides[1][key] / sides[0][key])
        cells = [
            [
                str(side["nodes"]),
                f"{side['work']:.3f}",
                f"{side['whole']:.2f}",
                f"{side['peak'] / 1e6:.0f}",
                f"{(side['peak'] - side['idle']) / 1e6:.0f}",
            ]
            for side in sides
        ]
        pairs = " | ".join(" / ".join(pair) for pair in zip(*cells, strict=True))
        print(f"| {name} | {source.stat().st_size / 1e6:.1f} | {pairs} |", flush=True)
    work, whole = (statistics.geometric_mean(found) for found in ratios.values())
    print(f"\nSpeed-up, geometric mean: {work:.1f}x; with imports {whole:.1f}x")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--convert"]:
        convert(*sys.argv[2:])
    else:
        main(sys.argv[1:])
