"""Profiles and memory plans beside onnx-tool's: python -m tests.benchmarks.analysis [PART...]

The parts are counts, arenas, proofs, speed and scale.
"""

import gc
import statistics
import sys
import time
import warnings
from pathlib import Path

import onnx_tool
from numpy.linalg import norm

import harness
from harness.analysis.export import export
from harness.runtime.evaluation import evaluator
from harness.zoo import load_zoo
from harness.zoo.feeds import Feeder
from harness.zoo.lock import Lock
from harness.zoo.sources import fetch
from tests.analysis import architectures
from tests.analysis.arena import ArenaRunner, check_no_overlap
from tests.analysis.large_graphs import BUILDS, large_graph

ZOO = load_zoo(Path(__file__).parents[2] / "modelzoo.toml")
COMPARED = {
    "resnet50": {"batch": 1, "h": 224, "w": 224},
    "minilm": {"batch_size": 4, "sequence_length": 384},
    "bert-base": {"batch": 4, "seq": 384},
}
PROVED = ("minilm", "minilm-quantized", "resnet18", "gpt2", "bidirectional-lstm", "classic-densenet121")
REPEATS = 3


def path_of(name):
    entry = ZOO.models[name]
    return fetch(entry, ZOO.folder, Lock(ZOO).pin(entry)).path


def engine_of(name, path):
    entry = ZOO.models[name]
    return harness.shape_engine(harness.load(path), entry.dims, entry.inputs)


def timed_point(name):
    return (ZOO.models[name].points or [{}])[0]


def feeds_of(name, path, point):
    entry = ZOO.models[name]
    return Feeder(harness.load(path), entry.inputs, entry.feeds, ZOO.folder)(point)


def peer_arena(path, feeds, reorder=False):
    """From the file to onnx-tool's profile and plan. None if it cannot do this model."""
    try:
        with warnings.catch_warnings(action="ignore"):
            graph = onnx_tool.Model(str(path)).graph
            if reorder:
                graph.graph_reorder_nodes()
            graph.shape_infer(feeds)
            graph.profile()
            return graph.compress_memory()[1]
    except Exception:
        return None


def mebibytes(size):
    return "fails" if size is None else f"{size / 2**20:.2f}"


def table(*titles):
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def counts():
    table("Model", "MACs", "By its definition")
    expected = {
        "resnet50": architectures.resnet50(),
        "classic-vgg19": architectures.vgg19(),
        "bert-base": architectures.bert_base(128),
    }
    for name, macs in expected.items():
        counted = harness.profile(engine_of(name, path_of(name)), timed_point(name))["macs"].sum()
        row(name, f"{counted:,}", f"{macs:,}")


def arenas():
    def above(plan):
        return f"{plan.arena_bytes / plan.lower_bound_bytes - 1:.2%}"

    table(
        "Model",
        "Arena, MiB",
        "Above bound",
        "Whole ranges",
        "No in-place, MiB",
        "Above bound",
        "onnx-tool, MiB",
    )
    ratios = []
    for name in ZOO.models:
        path, point = path_of(name), COMPARED.get(name, timed_point(name))
        engine, bounds = engine_of(name, path), ZOO.models[name].bounds
        plan, plain = (harness.plan_memory(engine, point, bounds=bounds, in_place=on) for on in (True, False))
        feeds = feeds_of(name, path, point)
        peer = min(
            filter(None, (peer_arena(path, feeds, reorder) for reorder in (False, True))), default=None
        )
        label = f"{name} ({len(plan.outside):,} tensors outside)" if plan.outside else name
        ours = mebibytes(plan.arena_bytes), above(plan), above(harness.plan_memory(engine, bounds=bounds))
        row(label, *ours, mebibytes(plain.arena_bytes), above(plain), mebibytes(peer))
        if peer is not None and plain.arena_bytes > peer:
            print(f"LARGER than onnx-tool's: {plain.arena_bytes:,} against {peer:,} bytes")
        if name in COMPARED:
            ratios.append(peer / plan.arena_bytes)
    print(f"\nSmaller than onnx-tool's on {', '.join(COMPARED)}: {statistics.geometric_mean(ratios):.2f}x")


def proofs():
    """Real models, exported, and run inside their arenas at the top and the bottom of their ranges."""
    table("Model", "Nodes", "Compute graph", "Shape inputs", "Largest relative L2 error")
    for name in PROVED:
        path, entry = path_of(name), ZOO.models[name]
        model = harness.load(path)
        exported = export(model, entry.dims, inputs=entry.inputs, fuse=False)
        graph, errors = exported.compute_graph, []
        check_no_overlap(graph, exported.plan)
        in_arena = ArenaRunner(graph, exported.plan)
        with evaluator(model) as reference, evaluator(graph) as dynamic:
            for side in (0, 1):
                point = {dim: ends[side] for dim, ends in entry.dims.items()}
                feeds = feeds_of(name, path, point)
                expected, supplied = reference(feeds), feeds | exported.shape_feeds(point)
                for found in (dynamic(supplied), in_arena(supplied)):
                    errors += [norm(found[key] - array) / norm(array) for key, array in expected.items()]
        row(name, len(model.graph), len(graph.graph), len(exported.shape_inputs), f"{max(errors):.1e}")


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def profile_and_plan(name, path, point):
    engine = engine_of(name, path)
    return harness.profile(engine, point), harness.plan_memory(engine, point)


def speed():
    table("Model", "harness, ms", "onnx-tool, ms", "Ratio")
    ratios = {}
    for name in ZOO.models:
        path, point = path_of(name), timed_point(name)
        feeds = feeds_of(name, path, point)
        if peer_arena(path, feeds) is None:
            continue
        turns = [
            (seconds(profile_and_plan, name, path, point), seconds(peer_arena, path, feeds))
            for _ in range(REPEATS)
        ]
        ours, peer = map(statistics.median, zip(*turns, strict=True))
        ratios[name] = peer / ours
        row(name, f"{ours * 1000:.1f}", f"{peer * 1000:.1f}", f"{peer / ours:.1f}x")
    for title, names in (("all", ratios), (", ".join(COMPARED), COMPARED)):
        print(f"\nGeometric mean, {title}: {statistics.geometric_mean(map(ratios.get, names)):.1f}x")


def scale():
    table("Graph", "Nodes", "Plan, s", "Above bound")
    for build in BUILDS:
        for nodes in (10_000, 100_000):
            engine = harness.shape_engine(large_graph(build, nodes), {"batch": (1, 8)})
            gc.collect()  # The last graph is not this plan's to clear up.
            start = time.perf_counter()
            plan = harness.plan_memory(engine)
            took = time.perf_counter() - start
            row(build, f"{nodes:,}", f"{took:.2f}", f"{plan.arena_bytes / plan.lower_bound_bytes - 1:.2%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (counts, arenas, proofs, speed, scale)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
