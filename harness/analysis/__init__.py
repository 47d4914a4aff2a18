"""Profiles, compute graphs and memory plans, all worked out from a shape engine."""

from harness.analysis.memory.plan import Plan
from harness.analysis.memory.planner import plan_memory
from harness.analysis.profiling.profiler import Profile, profile

__all__ = ["Plan", "Profile", "plan_memory", "profile"]
