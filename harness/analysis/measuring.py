"""What onnxruntime really takes, to set beside a profile or a plan. The model runs in a child process.

Graph optimisation is off, so that the nodes that run are the nodes that were counted.
"""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx_ir as ir

from harness.analysis.profiling.profiler import Profile
from harness.errors import InputError
from harness.graph.editing import all_nodes
from harness.graph.inputs import Ranges
from harness.graph.saving import save
from harness.runtime.settings import REFERENCE
from harness.shapes import Engine
from harness.timing import Subject, Timer, write_feeds
from harness.timing.operators import operator_times

Feeds = Mapping[str, Any]


def add_times(profile: Profile, rows: list[dict[str, Any]], feeds: Feeds) -> float:
    """Add `microseconds` and `macs_per_second` to the profile's rows.

    Returns the microseconds that belong to no row: onnxruntime renames what it inlines or expands.
    """
    model = profile.engine.model
    labels = {part.site.node: part.site.label for line in profile.lines for part in line.parts}
    named = model.clone()
    for index, (node, twin) in enumerate(zip(all_nodes(model), all_nodes(named), strict=True)):
        twin.name = labels.get(node, f"unlabelled#{index}")
    with _subject(named, feeds) as subject:
        times = {each.node: each.microseconds for each in operator_times(subject)}
    for row, line in zip(rows, profile.lines, strict=True):
        found = [times.pop(part.site.label) for part in line.parts if part.site.label in times]
        row["microseconds"] = sum(found) if found else None
        row["macs_per_second"] = row["macs"] / sum(found) * 1e6 if row["macs"] and sum(found) else None
    return sum(times.values())


def largest_point(engine: Engine, ranges: Ranges) -> dict[str, int]:
    """The top corner of `ranges`, if the model runs there."""
    try:
        return engine.check({dim: high for dim, (_, high) in ranges.items()})
    except InputError as error:
        raise InputError(f"cannot measure at the top of the ranges, so give a point: {error}") from error


def runtime_peak_bytes(model: ir.Model, feeds: Feeds) -> int | None:
    """The feeds, and the most that onnxruntime's allocator hands out in a first run beyond what it held.

    That takes in kernels' scratch space. None if this onnxruntime's profiler does not report memory.
    """
    with (
        _subject(model, feeds) as subject,
        Timer() as timer,
        timer.opened({"a": subject}, subject.model.with_name("profile")) as opened,
    ):
        process, _ = opened["a"]
        process.ask("turn", 0, 1, False)
        trace = Path(process.ask("end_profiling")).read_text(encoding="utf-8", errors="replace")
    nodes = [event["args"] for event in json.loads(trace, strict=False) if "mem_in_use_peak" in event["args"]]
    if not nodes:
        return None
    held = int(nodes[0]["mem_bytes_in_use"]) - int(nodes[0]["mem_in_use_delta"])
    peaks = [int(node["mem_in_use_peak"]) for node in nodes]
    # A peak that the run never raises may date from loading the weights.
    peak = peaks[-1] if peaks[-1] > peaks[0] else max(int(node["mem_bytes_in_use"]) for node in nodes)
    return peak - held + sum(int(feed.nbytes) for feed in feeds.values())


@contextmanager
def _subject(model: ir.Model, feeds: Feeds) -> Iterator[Subject]:
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        save(model, Path(folder, "model.onnx"))
        yield Subject(Path(folder, "model.onnx"), write_feeds(feeds, Path(folder, "feeds.npz")), REFERENCE)
