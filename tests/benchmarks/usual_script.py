"""A job beside the usual script: each variant in turn for 10 s, and the mean of the five fastest runs.

python -m tests.benchmarks.usual_script JOB [--points N] [--nights N]

A speed-up's error is its spread between two repeats. With --points, the script times only that many points of
each model and setting, and its whole time is its building plus 10 s a case.
"""

import argparse
import random
import re
import shutil
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import tomli_w

import harness
from harness.store.artifacts import Artifacts
from harness.verdicts.records import Key
from tests.projects import start

ROOT = Path(__file__).parents[2]
SECONDS = 10
# Other bytes at the same speed: the verdict `same` takes the most pairs.
NUDGE = """
import hashlib, onnx_ir

def nudge(model):
    if hashlib.sha256(onnx_ir.to_proto(model).SerializeToString()).hexdigest() in {chosen!r}:
        model.doc_string = "changed"
    return model
"""


def seconds_of(folder, *arguments):
    started = time.perf_counter()
    process = start(folder, *arguments)
    output, errors = process.communicate()
    assert process.returncode == 0, output + errors
    return time.perf_counter() - started, output


def usual_building(rows, store, folder):
    started = time.perf_counter()
    for source, passes in {(row["source"], tuple(row["passes"])) for row in rows if row["passes"]}:
        paused = time.perf_counter()
        path = store.checkout(source, folder)
        started += time.perf_counter() - paused
        harness.save(harness.transform(harness.load(path), passes).model, folder / "variant.onnx")
    return time.perf_counter() - started


def usual_latency(row, store, folder):
    import onnxruntime as ort  # After harness, which turns its telemetry off.

    options = ort.SessionOptions()
    options.intra_op_num_threads = row["threads"]
    session = ort.InferenceSession(store.checkout(row["artifact"], folder), options, row["providers"])
    feeds, runs = dict(np.load(store.checkout(row["feeds"], folder))), []
    deadline = time.perf_counter() + SECONDS
    while (started := time.perf_counter()) < deadline:
        session.run(None, feeds)
        runs.append(time.perf_counter() - started)
    return np.mean(sorted(runs)[:5])


def usual_speedups(rows, store, folder):
    latency = {Key.of(row): usual_latency(row, store, folder) for row in rows}
    variants = [key for key in latency if key.variant != "original"]
    return {key: latency[key._replace(variant="original")] / latency[key] for key in variants}


def spread(first, second, keys):
    return np.sqrt(np.mean([np.log(first[key] / second[key]) ** 2 for key in keys]) / 2)


def change_one_variant_in_ten(folder, rows, place):
    variants = list({(row["model"], row["variant"]): row for row in rows}.values())
    made = sorted((row for row in variants if row["artifact"] != row["source"]), key=lambda row: row["macs"])
    # One from each band of sizes, at `place` between 0 and 1: a verdict on a large model takes far longer.
    bands = np.array_split(range(len(made)), round(len(variants) / 10))
    chosen = [made[band[int(place * len(band))]] for band in bands]
    zoo = tomllib.loads((folder / "modelzoo.toml").read_text())
    for name in {row["variant"] for row in chosen}:
        variant = zoo["variants"][name]
        (variant["passes"] if isinstance(variant, dict) else variant).append("nudging:nudge")
    (folder / "modelzoo.toml").write_text(tomli_w.dumps(zoo))
    (folder / "nudging.py").write_text(NUDGE.format(chosen=[row["artifact"] for row in chosen]))
    return [f"{row['model']}/{row['variant']}" for row in chosen]


def changed_night(first_night, job, rows, place):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(first_night, Path(scratch, "copy"))
        changed = change_one_variant_in_ten(folder, rows, place)
        seconds, tables = seconds_of(folder, "run", job, "--compare")
    verdicts = Counter(re.findall(r"\b(?:same|slower|faster|inconclusive)(?= +[+-]\d)", tables))
    print(f"  {', '.join(changed)} changed: {seconds:.1f} s, {dict(verdicts)}", flush=True)
    return seconds


def sampled(rows, points):
    """The rows at so many random points of each model and setting."""
    rng, chosen = random.Random(0), set()
    for model, setting in sorted({(row["model"], row["setting"]) for row in rows}):
        known = sorted({row["point"] for row in rows if row["model"] == model})
        chosen |= {(model, setting, point) for point in rng.sample(known, points or len(known))}
    return [row for row in rows if (row["model"], row["setting"], row["point"]) in chosen]


def print_errors(ours, theirs):
    ratios = [{key: row["speedup"] for key, row in each.items()} for each in ours]
    for setting in [None, *sorted({key.setting for key in theirs[0]})]:
        keys = [key for key in theirs[0] if setting in (None, key.setting)]
        errors = f"ours {spread(*ratios, keys):.2%}, usual {spread(*theirs, keys):.2%}"
        print(f"error of {len(keys)} speed-ups, {setting or 'any setting'}: {errors}")
    keys = [key for key in ours[0] if key.variant != "original"]
    margins = [[np.log(each[key]["speedup_high"] / each[key]["speedup"]) for key in keys] for each in ours]
    agree = np.abs([np.log(ratios[0][key] / ratios[1][key]) for key in keys]) <= np.hypot(*margins)
    print(f"all {len(keys)} of ours: {spread(*ratios, keys):.2%}; {agree.sum()} agree within their intervals")


def main(folder, job, points, nights):
    for name in ("modelzoo.toml", "modelzoo.lock"):
        shutil.copy(ROOT / name, folder)
    job, store = Path(job).absolute(), Artifacts(folder / "results")
    first_run, _ = seconds_of(folder, "run", job)
    rows = harness.results(folder / "results").to_dicts()
    usual = usual_building(rows, store, folder) + SECONDS * len(rows)
    print(f"{len(rows)} cases; the usual script: {usual:.0f} s", flush=True)
    print(f"a first run: {first_run:.1f} s, {usual / first_run:.1f}x as fast", flush=True)

    night = np.mean([changed_night(folder, job, rows, (index + 0.5) / nights) for index in range(nights)])
    print(f"a night with one variant in ten changed: {night:.1f} s, {usual / night:.1f}x as fast", flush=True)
    if points == 0:
        return
    seconds_of(folder, "run", job, "--results", "again")
    ours = [
        {Key.of(row): row for row in each} for each in (rows, harness.results(folder / "again").to_dicts())
    ]
    print_errors(ours, [usual_speedups(sampled(rows, points), store, folder) for _ in range(2)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("job")
    parser.add_argument("--points", type=int, help="0 leaves out the errors")
    parser.add_argument("--nights", type=int, default=1, help="each with other variants changed")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))
