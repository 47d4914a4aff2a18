"""The shape engine's speed beside its peers: python -m tests.benchmarks.shape_speed [MODEL ...]

Each time is the best of several turns, taken in rotation. Loading the model is outside every timing.
"""

import contextlib
import gc
import io
import logging
import statistics
import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np
import onnx
import onnx_ir as ir
import onnx_tool
from onnx_shape_inference import infer_symbolic_shapes
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

import harness
from harness.graph.inputs import graph_inputs
from harness.zoo import load_zoo
from harness.zoo.lock import Lock
from harness.zoo.sources import fetch
from tests.shapes.long_graphs import chain

MODELS = ["resnet50", "minilm", "minilm-quantized", "bert-base", "gpt2", "lstm-512", "kokoro", "piper"]
TURNS = 3


def seconds(work, *arguments):
    gc.collect()
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def forget():
    """Empty every memo, so that no build gains from the one before."""
    for name, module in list(sys.modules.items()):
        if name.startswith("harness.shapes"):
            for member in vars(module).values():
                getattr(member, "cache_clear", lambda: None)()
        elif name == "sympy.core.cache":
            module.clear_cache()


def lowest_point(entry):
    return {dim: low for dim, (low, _) in entry.dims.items()}


def regress(graph, model, entry):
    inputs = {each.name: list(each.dims) for each in graph_inputs(model, entry.inputs)}
    return graph.shape_regress(inputs, dict(entry.dims))


def builders(path, entry):
    """For each tool, how to load the model, and how to build from it. Ours is built ready to answer."""
    model = harness.load(path)
    return {
        "harness": (
            lambda: harness.load(path),
            lambda loaded: harness.shape_engine(loaded, entry.dims, entry.inputs).at(lowest_point(entry)),
        ),
        "onnx-tool": (lambda: onnx_tool.Model(str(path)).graph, lambda graph: regress(graph, model, entry)),
        "onnxruntime": (
            lambda: onnx.load(path),
            partial(SymbolicShapeInference.infer_shapes, auto_merge=True),
        ),
        "onnx-shape-inference": (lambda: harness.load(path), infer_symbolic_shapes),
    }


def build_times(path, entry):
    tools, times = builders(path, entry), {}
    for _ in range(TURNS):
        for tool, (load, build) in list(tools.items()):
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    loaded = load()
                    forget()
                    times[tool] = min(times.get(tool, np.inf), seconds(build, loaded))
            except Exception:
                if tool == "harness":
                    raise
                del tools[tool]
    return times


def compare_reading(name, path, entry):
    model = harness.load(path)
    batch, length = entry.dims
    ranges = {batch: (1, 32), length: (16, 384)}
    ours = harness.shape_engine(model, ranges)
    theirs = regress(onnx_tool.Model(str(path)).graph, model, entry)
    batches, lengths = np.arange(1, 33), np.arange(16, 385, 16)
    points = [{batch: int(b), length: int(n)} for b in batches for n in lengths]

    def read_ours():
        for point in points:
            ours.at(point)

    def read_theirs():
        for point in points:
            for dim, size in point.items():
                theirs.update_variable(dim, size)
            theirs.update_variables()
            {tensor: theirs.get_tensorshape(tensor) for tensor in theirs.tensor_desc}

    def sweep():
        ours.sweep({batch: batches[:, None], length: lengths})

    turns = [[seconds(work) for work in (read_ours, read_theirs, sweep)] for _ in range(5)]
    one, peer, swept = np.min(turns, axis=0)
    each = 1e6 / len(points)
    print(
        f"{name}: {len(ours.tensors)} shapes at a point in {one * each:.1f} us; onnx-tool, "
        f"{len(theirs.tensor_desc)} in {peer * each:.1f} us ({peer / one:.1f}x). "
        f"{len(points)} points swept: {swept * 1e3:.2f} ms to {peer * 1e3:.0f} ms ({peer / swept:.0f}x)"
    )


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    zoo = load_zoo("modelzoo.toml")
    ratios = []
    for name in sys.argv[1:] or MODELS:
        entry = zoo.models[name]
        path = fetch(entry, zoo.folder, Lock(zoo).pin(entry)).path.absolute()
        # onnxruntime's inference dumps the model into the working directory when it gives up.
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            times = build_times(path, entry)
        cells = ", ".join(f"{tool} {best * 1e3:.1f} ms" for tool, best in times.items())
        ratios.append(min(best for tool, best in times.items() if tool != "harness") / times["harness"])
        print(f"{name}: {cells} ({ratios[-1]:.1f}x)", flush=True)
        if name in ("minilm", "bert-base"):
            compare_reading(name, path, entry)
    print(f"building, geometric mean: {statistics.geometric_mean(ratios):.1f}x the fastest peer")
    for kind in ("repeating", "growing"):
        for nodes in (5_000, 50_000):
            model = ir.from_proto(chain(nodes, kind))
            forget()
            taken = seconds(lambda model=model: harness.shape_engine(model).at({"n": 9}))
            print(f"{nodes} nodes, {kind} shapes: {taken * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
