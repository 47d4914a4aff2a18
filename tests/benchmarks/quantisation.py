"""Speed-up and error of variants over their originals, beside onnxruntime's `quantize_dynamic`.

python -m tests.benchmarks.quantisation [MODEL:VARIANT,VARIANT ...]

A variant is passes joined by `+`, or one of the peers below. One thread, at the model's first point.
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np

import harness
from harness.runtime.session import open_session
from harness.runtime.settings import REFERENCE, Settings
from harness.timing import Subject, Timer, write_feeds
from harness.timing.survey import survey
from harness.zoo import load_zoo
from harness.zoo.feeds import Feeder
from harness.zoo.lock import Lock
from harness.zoo.sources import fetch

PEERS = {"quantize_dynamic": {}, "quantize_dynamic_per_channel": {"per_channel": True}}
QUANTISERS = ",".join(("int8", *PEERS))
JOBS = [
    *(f"{cell}-{size}:to_scan,to_scan+int8" for cell in ("lstm", "gru") for size in (128, 512, 1024)),
    *(f"{model}:{QUANTISERS}" for model in ("lstm-512", "lstm-1024", "minilm")),
    "minilm-qdq:qlinear",
    *(f"{model}:strip_weights+fill_weights" for model in ("resnet50", "minilm", "lstm-512", "piper")),
]
SECONDS = 3
SEEDS = 4


def build(source, variant, target):
    if variant in PEERS:
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(source, target, **PEERS[variant])
    else:
        harness.save(harness.transform(harness.load(source), variant.split("+")).model, target)


def first_outputs(path, settings, samples):
    session = open_session(path, settings)
    return np.concatenate([session.run(None, feeds)[0].ravel() for feeds in samples])


def measure(zoo, timer, folder, name, variants):
    entry = zoo.models[name]
    source, target = fetch(entry, zoo.folder, Lock(zoo).pin(entry)).path, folder / "variant.onnx"
    feeder = Feeder(harness.load(source), entry.inputs, entry.feeds, zoo.folder)
    samples = [feeder(feeder.complete((entry.points or [{}])[0], entry.dims), seed) for seed in range(SEEDS)]
    feeds = write_feeds(samples[0], folder / "feeds.npz")
    for variant in variants:
        build(source, variant, target)
        (found,) = survey(timer, [[Subject(source, feeds), Subject(target, feeds)]], SECONDS)
        error = ""
        if "fill_weights" not in variant:
            expected = first_outputs(source, REFERENCE, samples)
            difference = first_outputs(target, Settings(), samples) - expected
            error = f"{np.linalg.norm(difference) / np.linalg.norm(expected):.3g}"
        times = f"{found.original.median_ms:.2f} | {found.timings.median_ms:.2f}"
        ratio = "{:.2f} ({:.2f} to {:.2f})".format(*found.speedup)
        print(f"| {name} | `{variant}` | {times} | {ratio} | {error} |", flush=True)


def main():
    logging.disable(logging.WARNING)  # The peer's advice on preprocessing.
    zoo = load_zoo("modelzoo.toml")
    print("| Model | Variant | Original, ms | Variant, ms | Speed-up (95%) | Relative L2 error |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Timer() as timer:
        for job in sys.argv[1:] or JOBS:
            name, variants = job.split(":")
            measure(zoo, timer, Path(folder), name, variants.split(","))


if __name__ == "__main__":
    main()
