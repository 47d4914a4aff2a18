"""A run as the JSON that `pytest-benchmark compare` reads."""

from pathlib import Path
from typing import Any

import numpy as np

from harness.store.reading import read
from harness.store.schema import CASE_KEY

# The release whose layout this follows.
_LAYOUT_VERSION = "5.3.1"


def case_name(model: str, variant: str, point: str, setting: str) -> str:
    return " ".join(filter(None, (f"{model}/{variant}", point, setting)))


def as_pytest_benchmark(results: Path, run: str) -> dict[str, Any]:
    record = read(results, "run", [run]).row(0, named=True)
    return {
        "machine_info": {
            "node": record["machine"],
            "system": record["system"],
            "cpu": {"brand_raw": record["cpu"]},
        },
        "commit_info": {"id": record["commit"], "dirty": record["dirty"], "branch": record["branch"]},
        "datetime": record["started"].isoformat(),
        "version": _LAYOUT_VERSION,
        "benchmarks": [_benchmark(row) for row in read(results, "samples", [run]).iter_rows(named=True)],
    }


def _benchmark(row: dict[str, Any]) -> dict[str, Any]:
    key = {column: row[column] for column in CASE_KEY}
    name = f"test_latency[{case_name(**key)}]"
    return {
        "group": row["model"],
        "name": name,
        "fullname": f"harness/bench.py::{name}",
        "params": key,
        "param": case_name(**key),
        "extra_info": {"run": row["run"]},
        "options": {},
        "stats": _statistics(np.array(row["samples_ms"]) / 1000),
    }


def _statistics(seconds: np.ndarray) -> dict[str, Any]:
    q1, median, q3 = np.percentile(seconds, [25, 50, 75])
    mean, stddev = seconds.mean(), seconds.std(ddof=1)
    inside = seconds[(seconds >= q1 - 1.5 * (q3 - q1)) & (seconds <= q3 + 1.5 * (q3 - q1))]
    iqr_outliers, stddev_outliers = len(seconds) - len(inside), int((abs(seconds - mean) > stddev).sum())
    return {
        "min": seconds.min(),
        "max": seconds.max(),
        "mean": mean,
        "stddev": stddev,
        "median": median,
        "q1": q1,
        "q3": q3,
        "iqr": q3 - q1,
        "ld15iqr": inside.min(),
        "hd15iqr": inside.max(),
        "iqr_outliers": iqr_outliers,
        "stddev_outliers": stddev_outliers,
        "outliers": f"{stddev_outliers};{iqr_outliers}",
        "ops": 1 / mean,
        "total": seconds.sum(),
        "rounds": len(seconds),
        "iterations": 1,
        "data": seconds.tolist(),
    }
