"""Shapes against onnxruntime: python -m tests.benchmarks.shape_accuracy [nodes | random | MODEL ...]

An unknown shape is "proved" to depend on data if it differs between feeds at one point.
"""

import sys
from collections import Counter

import numpy as np

import harness
from harness.runtime.evaluation import evaluator
from harness.shapes.verify import agrees, computed_tensors, is_resolved
from harness.zoo import load_zoo
from harness.zoo.feeds import Feeder
from harness.zoo.lock import Lock
from harness.zoo.sources import fetch
from tests.shapes import node_tests, random_graphs

POINTS = 3
GRAPHS = 2000


def check_model(zoo, name):
    entry, rng = zoo.models[name], np.random.default_rng(0)
    model = harness.load(fetch(entry, zoo.folder, Lock(zoo).pin(entry)).path)
    engine = harness.shape_engine(model, entry.dims, entry.inputs)
    feeder, names = Feeder(model, entry.inputs, entry.feeds, zoo.folder), computed_tensors(engine)
    wrong, unknown, varying = set(), set(), set()
    with evaluator(model, expose=names) as run:
        for _ in range(POINTS if entry.dims else 1):
            point = {dim: int(rng.integers(low, high + 1)) for dim, (low, high) in entry.dims.items()}
            claimed, seen = engine.at(point), {}
            unknown |= {each for each in names if not is_resolved(claimed[each])}
            for seed in range(3 if unknown else 1):
                for each, array in run(feeder(point, seed)).items():
                    if not agrees(claimed[each], array.shape):
                        wrong.add(each)
                    if seen.setdefault(each, array.shape) != array.shape:
                        varying.add(each)
    causes = Counter(each.kind for each in engine.unknowns.values())
    print(
        f"{name}: {len(names) - len(wrong | unknown)} right, {len(wrong)} wrong, {len(unknown)} unknown",
        f"({len(unknown & varying)} proved to depend on data; symbols: {dict(causes)})" if unknown else "",
        flush=True,
    )


def main():
    zoo = load_zoo("modelzoo.toml")
    for name in sys.argv[1:] or ["nodes", "random", *zoo.models]:
        if name == "nodes":
            cases = node_tests.load()
            for form in ("constants", "symbols", "inputs"):
                found = node_tests.outcomes(cases, form)
                print(f"node tests, {form}:", {status: len(each) for status, each in found.items()})
                print("  unlike the expected output:", *found["wrong"])
        elif name == "random":
            verdicts = Counter(verdict for seed in range(GRAPHS) for verdict, _ in random_graphs.judge(seed))
            print(f"points of {GRAPHS} random graphs:", dict(verdicts))
        else:
            check_model(zoo, name)


if __name__ == "__main__":
    main()
