"""From finished cases to the rows of a run's tables."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from harness.runner.cases import Case
from harness.runner.records import Made, Timed
from harness.store.figures import FIGURES
from harness.store.schema import PLAN_COLUMNS, TABLES
from harness.store.status import TIMED, Status

Row = dict[str, Any]

_FASTEST = 5


def case_tables(head: Row, cases: Sequence[Case]) -> dict[str, pl.DataFrame]:
    """Every table but `run`. `head` has the run's own columns."""
    # Settings change neither what the passes did nor the plan.
    made = {(case.order.entry.name, case.variant.name, case.point_label): case for case in cases if case.made}
    first_points = {key[:2]: case for key, case in reversed(made.items())}
    rows = {
        "cases": [_case_row(case) for case in cases],
        "samples": [
            _key(case) | {"samples_ms": case.timed.timings.samples_ms} for case in cases if case.timed
        ],
        "rewrites": [
            _key(case) | row
            for case in reversed(first_points.values())
            if case.made
            for row in _rewrites(case.made)
        ],
        "plans": [_key(case) | _plan(case) for case in made.values() if case.analysed.plan],
    }
    return {
        name: pl.DataFrame([head | row for row in each], schema=TABLES[name]) for name, each in rows.items()
    }


def _key(case: Case) -> Row:
    return {
        "model": case.order.entry.name,
        "variant": case.variant.name,
        "point": case.point_label,
        "setting": case.settings.label,
    }


def _case_row(case: Case) -> Row:
    entry, made, checked, machine = case.order.entry, case.made, case.checked, case.machine
    unknown = set(case.analysed.figures) - {figure.name for figure in FIGURES}
    assert not unknown, f"add {unknown} to store/figures.py"
    row = {
        **_key(case),
        **_outcome(case),
        **case.analysed.figures,
        "family": entry.family,
        "note": case.analysed.note,
        "gate": entry.gate,
        "passes": list(case.variant.passes),
        "dims": None if case.dims is None else json.dumps(case.dims),
        "threads": case.settings.threads,
        "optimization": case.settings.optimization,
        "providers": list(case.settings.providers),
        "rebuilt": case.rebuilt,
        "source": case.source,
        "feeds": case.feeds,
    }
    if made:
        rewrites = sum(made.applied.values())
        row |= {
            "artifact": made.artifact,
            "file_bytes": made.file_bytes,
            "nodes": made.nodes,
            "rewrites": rewrites,
        }
    if checked:
        row |= {"error": checked.error, "noise_floor": checked.noise_floor, "lossy": checked.lossy}
    if machine:
        row |= {"machine": machine.kind, "cpu": machine.cpu, "onnxruntime": machine.onnxruntime}
    return row | _timing(case.timed) if case.timed else row


def _outcome(case: Case) -> Row:
    if case.failure:
        return {
            "status": case.failure.status,
            "failed": True,
            "stage": case.failure.stage,
            "cause": case.failure.cause,
        }
    assert case.checked is not None
    status = case.checked.status
    expected = status in TIMED or (status == Status.UNRUNNABLE and not case.order.entry.runnable)
    stage = None if status == Status.OK else "check"
    return {"status": status, "failed": not expected, "stage": stage, "cause": case.checked.cause}


def _timing(timed: Timed) -> Row:
    samples = np.sort(timed.timings.samples_ms)
    median, p90, p99 = map(float, np.percentile(samples, [50, 90, 99]))
    return {
        "latency_ms": median,
        "p90_ms": p90,
        "p99_ms": p99,
        "fastest5_ms": float(samples[:_FASTEST].mean()),
        "load_ms": statistics.median(timed.timings.load_ms),
        "peak_rss_bytes": statistics.median_low(timed.timings.peak_rss_bytes),
        **dict(zip(("speedup", "speedup_low", "speedup_high"), timed.speedup or (), strict=False)),
        "pairs": timed.pairs,
        "timed_in": timed.run,
        "nice": timed.nice,
    }


def _rewrites(made: Made) -> Iterator[Row]:
    for rule, count in made.applied.items():
        yield {"rule": rule, "outcome": "applied", "count": count}
    skipped = defaultdict(list)
    for skip in made.skipped:
        skipped[skip.rule, skip.reason].append(skip.node)
    for (rule, reason), nodes in skipped.items():
        yield {"rule": rule, "outcome": "skipped", "count": len(nodes), "nodes": nodes, "reason": reason}


def _plan(case: Case) -> Row:
    columns = map(list, zip(*case.analysed.plan, strict=True))
    return dict(zip(PLAN_COLUMNS, columns, strict=True))
