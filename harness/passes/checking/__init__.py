"""Whether a variant computes what its original does."""

from harness.passes.checking.procedure import check
from harness.passes.checking.result import CheckResult, Unrunnable

__all__ = ["CheckResult", "Unrunnable", "check"]
