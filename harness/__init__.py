"""A nightly benchmark and regression harness for ONNX models."""

import importlib
import os
from typing import Any

# Both libraries report to their makers by default, and read these switches when imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# Imported on first use, so that the command line and the timer processes start quickly.
_HOME_OF = {
    "InputError": "harness.errors",
    "PassContext": "harness.passes.context",
    "check": "harness.passes.checking",
    "declare": "harness.passes.registry",
    "export": "harness.analysis.export",
    "load": "harness.graph.loading",
    "load_engine": "harness.shapes",
    "load_export": "harness.analysis.export",
    "operator": "harness.shapes",
    "pattern": "harness.passes.patterns",
    "plan_memory": "harness.analysis",
    "profile": "harness.analysis",
    "results": "harness.store.reading",
    "run": "harness.runner.run",
    "save": "harness.graph.saving",
    "shape_engine": "harness.shapes",
    "transform": "harness.passes.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOME_OF[name]), name)
