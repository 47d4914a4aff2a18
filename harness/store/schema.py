"""The tables of a run, each `runs/<run>/<table>.parquet`. docs/tables.md explains the columns."""

import polars as pl

from harness.store.figures import FIGURES

FORMAT_VERSION = 1
VERSION_KEY = "harness_format"

CASE_KEY = ("model", "variant", "point", "setting")

_TEXT, _NUMBER, _WHOLE, _FLAG = pl.String(), pl.Float64(), pl.Int64(), pl.Boolean()
_TIME = pl.Datetime("us", "UTC")

# Repeated in `cases`, so that most questions need no join.
RUN_HEAD = pl.Schema(
    {"run": _TEXT, "started": _TIME, "job": _TEXT, "commit": _TEXT, "branch": _TEXT, "dirty": _FLAG}
)
_CASE = pl.Schema(dict.fromkeys(("run", *CASE_KEY), _TEXT))

RUN = pl.Schema(
    {
        **RUN_HEAD,
        "finished": _TIME,
        "parents": pl.List(_TEXT),
        "committed": _TIME,
        "subject": _TEXT,
        "zoo": _TEXT,  # Relative to the results folder.
        "zoo_in_repository": _TEXT,
        # Everything in the zoo, chosen for this run or not: tells a partial run from a removed model.
        "zoo_models": pl.List(_TEXT),
        "only_families": pl.List(_TEXT),
        "only_models": pl.List(_TEXT),
        "machine": _TEXT,
        "cpu": _TEXT,
        "cores": _WHOLE,
        "memory_bytes": _WHOLE,
        "system": _TEXT,
        "harness_code": _TEXT,
        "versions": pl.List(pl.Struct({"library": _TEXT, "version": _TEXT})),
    }
)

CASES = pl.Schema(
    {
        **RUN_HEAD,
        "family": _TEXT,
        **dict.fromkeys(CASE_KEY, _TEXT),
        "status": _TEXT,
        "failed": _FLAG,  # Not timed, and the zoo did not expect that.
        "stage": _TEXT,
        "cause": _TEXT,
        "latency_ms": _NUMBER,
        "p90_ms": _NUMBER,
        "p99_ms": _NUMBER,
        "fastest5_ms": _NUMBER,
        "load_ms": _NUMBER,
        "speedup": _NUMBER,
        "speedup_low": _NUMBER,
        "speedup_high": _NUMBER,
        "pairs": _WHOLE,
        "timed_in": _TEXT,  # Another run's id where the timing was carried over.
        **{figure.name: _WHOLE if figure.whole else _NUMBER for figure in FIGURES},
        "noise_floor": _NUMBER,
        "lossy": _FLAG,
        "note": _TEXT,
        "gate": _NUMBER,
        "passes": pl.List(_TEXT),
        "dims": _TEXT,  # JSON: every free dim, where `point` has only those that the zoo gives.
        "threads": _WHOLE,
        "optimization": _TEXT,
        "providers": pl.List(_TEXT),
        "rebuilt": _FLAG,
        "source": _TEXT,
        "artifact": _TEXT,
        "feeds": _TEXT,
        "machine": _TEXT,
        "cpu": _TEXT,
        "onnxruntime": _TEXT,
        "nice": _WHOLE,
    }
)

SAMPLES = pl.Schema({**_CASE, "samples_ms": pl.List(_NUMBER)})

REWRITES = pl.Schema(
    {
        **dict.fromkeys(("run", "model", "variant", "rule", "outcome"), _TEXT),
        "count": _WHOLE,
        "nodes": pl.List(_TEXT),
        "reason": _TEXT,
    }
)

PLAN_COLUMNS = ("tensor", "offset", "size", "first_step", "last_step")
PLANS = pl.Schema(
    {
        **dict.fromkeys(("run", "model", "variant", "point"), _TEXT),
        **{name: pl.List(_TEXT if name == "tensor" else _WHOLE) for name in PLAN_COLUMNS},
    }
)

TABLES = {"run": RUN, "cases": CASES, "samples": SAMPLES, "rewrites": REWRITES, "plans": PLANS}
