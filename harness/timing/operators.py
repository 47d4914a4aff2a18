"""Where a model's time goes, by onnxruntime's profiler. Never part of a timed run."""

import json
import statistics
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.timing.subject import Subject
from harness.timing.timer import Timer

_WARM_UP_RUNS = 2
_SECONDS = 0.3
_FEWEST_RUNS, _MOST_RUNS = 3, 15
_SUFFIX = "_kernel_time"


@dataclass(frozen=True)
class NodeTime:
    """A node of the graph as onnxruntime optimised it, and its time in one run of the model.

    The time of a Loop, Scan or If leaves out the nodes in its body, so the times add up to the run's.
    """

    node: str
    op: str
    microseconds: float


def operator_times(subject: Subject, timer: Timer | None = None) -> list[NodeTime]:
    """Each node's median time over some runs, in order of execution."""
    if timer is None:
        with Timer() as own:
            return operator_times(subject, own)
    with (
        tempfile.TemporaryDirectory(prefix="harness-") as folder,
        timer.opened({"a": subject}, Path(folder, "profile")) as opened,
    ):
        process, _ = opened["a"]
        seconds = process.ask("turn", _WARM_UP_RUNS - 1, 1, False)
        process.ask("turn", 0, min(max(int(_SECONDS / seconds), _FEWEST_RUNS), _MOST_RUNS), False)
        trace = Path(process.ask("end_profiling")).read_text(encoding="utf-8", errors="replace")
    runs = _runs(json.loads(trace, strict=False))
    # The profiler stops at a million events, which may leave nothing but the warm-up.
    runs = runs[_WARM_UP_RUNS:] or runs
    by_node = defaultdict(list)
    for run in runs:
        for key, microseconds in run.items():
            by_node[key].append(microseconds)
    return [NodeTime(*key, float(statistics.median(times))) for key, times in by_node.items()]


def _runs(events: list[dict[str, Any]]) -> list[Counter[tuple[str, str]]]:
    """For each run, the own time of each (node, op). Events come in the order in which they ended."""
    runs: list[Counter[tuple[str, str]]] = []
    current: Counter[tuple[str, str]] = Counter()
    outermost: list[dict[str, Any]] = []
    for event in events:
        if event["name"] == "model_run":
            runs.append(current)
            current, outermost = Counter(), []
        elif event["cat"] == "Node" and event["name"].endswith(_SUFFIX):
            op, own = event["args"]["op_name"], event["dur"]
            while op in ("If", "Loop", "Scan") and outermost and outermost[-1]["ts"] >= event["ts"]:
                own -= outermost.pop()["dur"]
            outermost.append(event)
            current[event["name"].removesuffix(_SUFFIX), op] += max(own, 0)
    return runs
