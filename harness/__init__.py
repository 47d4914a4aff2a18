"""A nightly benchmark and regression harness for ONNX models."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.analysis import plan_memory as plan_memory
    from harness.analysis import profile as profile
    from harness.analysis.export import export as export
    from harness.analysis.export import load_export as load_export
    from harness.errors import InputError as InputError
    from harness.graph.loading import load as load
    from harness.graph.saving import save as save
    from harness.passes.checking import check as check
    from harness.passes.context import PassContext as PassContext
    from harness.passes.patterns import pattern as pattern
    from harness.passes.pipeline import transform as transform
    from harness.passes.registry import declare as declare
    from harness.runner.run import run as run
    from harness.shapes import load_engine as load_engine
    from harness.shapes import operator as operator
    from harness.shapes import shape_engine as shape_engine
    from harness.store.reading import results as results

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


def __dir__() -> list[str]:
    return sorted(_HOME_OF)
