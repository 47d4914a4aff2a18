"""Timing two models side by side, in fresh pairs of processes."""

from harness.timing.subject import Subject, TimerFailure, Timings, write_feeds
from harness.timing.timer import Pair, Timer

__all__ = ["Pair", "Subject", "Timer", "TimerFailure", "Timings", "write_feeds"]
