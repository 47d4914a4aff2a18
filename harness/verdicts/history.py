"""A figure of each case over the commits, and where it changed for good."""

import importlib
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import polars as pl

from harness.errors import InputError, suggest
from harness.store.figures import FIGURES
from harness.store.reading import read
from harness.store.schema import CASE_KEY
from harness.verdicts.choosing import CaseFilter
from harness.verdicts.lineage import Runs
from harness.verdicts.records import Key

SERIES = (*CASE_KEY, "machine")
_CLOCKED = ("latency_ms", "p90_ms", "p99_ms", "fastest5_ms", "load_ms", "speedup", "peak_rss_bytes")
_CONTENT = {
    "source": "the model file",
    "artifact": "the artifact",
    "feeds": "the feeds",
    "onnxruntime": "onnxruntime",
}
# Clocks of different nights differ by a few percent with nothing changed.
_LEAST_CLOCKED_SHIFT = 0.05
_SHORTEST_LEVEL = 2
_SHORT_SERIES = 30
_WINDOW, _OVERLAP = 200, 40
_PENALTY = 6  # Times the variance and the log of the length. The median filter makes neighbours alike.
_CHANGE_POINTS = pl.Schema(
    {
        **dict.fromkeys((*SERIES, "run", "commit"), pl.String()),
        "position": pl.Int64(),
        "before": pl.Float64(),
        "after": pl.Float64(),
        "changed": pl.List(pl.String()),
    }
)

Floats = npt.NDArray[np.float64]


@dataclass(frozen=True)
class History:
    """`points`: the SERIES columns, cpu, run, commit, position (of the run, in commit order), value, carried.

    `change_points`: the SERIES columns, the first run and commit at the new level, its position, the levels
    before and after, and what `changed` there. If nothing did, the machine drifted.
    """

    figure: str
    points: pl.DataFrame
    change_points: pl.DataFrame


def history(
    results: Path, figure: str = "latency_ms", head: str | None = None, chosen: CaseFilter | None = None
) -> History:
    """Over `head` and its ancestors, less those with uncommitted changes unless all have some."""
    figures = {*_CLOCKED, *(each.name for each in FIGURES)}
    if figure not in figures:
        raise InputError(f"there is no figure {figure!r}; {suggest(figure, figures)}")
    runs = Runs(results)
    last = runs.named(head)[-1] if head else runs.latest()
    before = [ancestor.run for ancestor in runs.before(last)]
    ids = [run["run"] for run in [*([run for run in before if not run["dirty"]] or before), last]]
    with ThreadPoolExecutor() as background:
        if figure in _CLOCKED and len(ids) > _SHORT_SERIES:
            background.submit(importlib.import_module, "ruptures")  # It takes as long as the reading.
        cases = read(results, "cases", ids, [*SERIES, "cpu", "run", "commit", "timed_in", figure, *_CONTENT])
    if chosen and chosen != CaseFilter():
        keys = chosen.among(map(Key._make, cases.select(CASE_KEY).unique().rows()))
        cases = cases.join(pl.DataFrame(keys, schema=CASE_KEY, orient="row"), on=CASE_KEY, how="semi")
    points = (
        cases.with_columns(
            position=pl.col("run").replace_strict(ids, range(len(ids)), return_dtype=pl.Int64),
            value=pl.col(figure).cast(pl.Float64),
            carried=(pl.col("timed_in") != pl.col("run")).fill_null(False) & (figure in _CLOCKED),
        )
        .filter(pl.col("value").is_finite())
        .sort(*SERIES, "position")
    )
    changes = [row for series in points.partition_by(SERIES) for row in _changes(series, figure in _CLOCKED)]
    columns = (*SERIES, "cpu", "run", "commit", "position", "value", "carried")
    return History(figure, points.select(columns), pl.DataFrame(changes, schema=_CHANGE_POINTS))


def level_starts(values: Floats, fresh: npt.NDArray[np.bool_], least_shift: float) -> list[int]:
    """Where a positive series moves to a new level: PELT, on its logarithm less single spikes."""
    logs = np.log(values)
    # In a long series, two spikes will come close together by chance.
    smooth = _without_spikes(logs, reach=2 if len(logs) > _SHORT_SERIES else 1)
    if len(logs) < 2 * _SHORTEST_LEVEL or np.ptp(smooth) < math.log1p(least_shift):
        return []
    # A timing that was carried over says nothing about the noise.
    steps = np.abs(np.diff(logs[fresh] if fresh.sum() > 2 * _SHORTEST_LEVEL else logs))
    noise = max(1.4826 * float(np.median(steps)) / math.sqrt(2), least_shift / 10)
    starts = _pelt(smooth - smooth.mean(), _PENALTY * noise**2 * math.log(len(logs)))
    shifts = np.abs(np.diff([np.median(level) for level in np.split(smooth, starts)]))
    return [start for start, shift in zip(starts, shifts, strict=True) if shift >= math.log1p(least_shift)]


def _pelt(values: Floats, penalty: float) -> list[int]:
    """In overlapping windows, since the search is quadratic in the length of a stretch with no change."""
    from ruptures import KernelCPD

    starts: list[int] = []
    first = 0
    while True:
        is_last = first + _WINDOW >= len(values)
        search = KernelCPD("linear", min_size=_SHORTEST_LEVEL).fit(values[first : first + _WINDOW])
        found = search.predict(pen=penalty)[:-1]
        starts += [first + int(start) for start in found if is_last or start < _WINDOW - _OVERLAP // 2]
        if is_last:
            return starts
        first = max([first + _WINDOW - _OVERLAP, *starts[-1:]])


def _without_spikes(values: Floats, reach: int = 1) -> Floats:
    """A running median, in which a level needs more than `reach` points. So it does at the ends."""
    if len(values) <= 2 * reach:
        return np.full_like(values, values[0])
    windows = np.lib.stride_tricks.sliding_window_view(values, 2 * reach + 1)
    return np.pad(np.sort(windows)[:, reach], reach, mode="edge")


def _changes(series: pl.DataFrame, clocked: bool) -> list[dict[str, object]]:
    values = series["value"].to_numpy()
    if clocked:
        starts = level_starts(values, ~series["carried"].to_numpy(), _LEAST_CLOCKED_SHIFT)
    else:
        starts = (np.flatnonzero(np.diff(_without_spikes(values))) + 1).tolist()
    levels = [float(np.median(level)) for level in np.split(values, starts)]
    rows = []
    for index, start in enumerate(starts):
        previous, first = series.slice(start - 1, 2).to_dicts()
        changed = [what for name, what in _CONTENT.items() if previous[name] != first[name]]
        rows.append(first | {"before": levels[index], "after": levels[index + 1], "changed": changed})
    return rows
