"""What is timed, and what comes of it."""

import statistics
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from harness.files import replacing
from harness.runtime.settings import Settings
from harness.store.status import Status

Side = Literal["a", "b"]


@dataclass(frozen=True)
class Subject:
    model: Path
    feeds: Path
    settings: Settings = field(default_factory=Settings)
    python: Path | None = None  # The interpreter of an environment with another onnxruntime.


@dataclass
class Timings:
    samples_ms: list[float] = field(default_factory=list)
    load_ms: list[float] = field(default_factory=list)  # One a process, as is the next.
    peak_rss_bytes: list[int] = field(default_factory=list)

    @property
    def median_ms(self) -> float:
        return statistics.median(self.samples_ms)

    @classmethod
    def pooled(cls, parts: Iterable["Timings"]) -> "Timings":
        whole = cls()
        for part in parts:
            whole.samples_ms += part.samples_ms
            whole.load_ms += part.load_ms
            whole.peak_rss_bytes += part.peak_rss_bytes
        return whole


class TimerFailure(Exception):  # noqa: N818
    """One side could not be timed. Side `a` is the first argument: the original or the baseline."""

    def __init__(self, side: Side, status: Status, cause: str) -> None:
        super().__init__(side, status, cause)
        self.side, self.status, self.cause = side, status, cause

    def __str__(self) -> str:
        return self.cause


def write_feeds(feeds: Mapping[str, Any], path: Path) -> Path:
    """Write an .npz file whose bytes depend on the feeds alone."""
    # np.savez takes the names as keywords, so an input called `file` would break it.
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name in sorted(feeds):
            array = np.asarray(feeds[name])
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype == object else array, allow_pickle=False)
    return path
