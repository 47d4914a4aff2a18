"""Shape rules, a module for each family of operators. Importing one adds its rules to the table."""

from harness.shapes.rules import (  # noqa: F401
    attention,
    branches,
    elementwise,
    indexing,
    layout,
    linear,
    loops,
    reductions,
    resampling,
    sequences,
    slicing,
    sources,
    windows,
)
from harness.shapes.rules.table import RULES

__all__ = ["RULES"]
