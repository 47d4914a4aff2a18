"""Choosing the points and seeds that a model is checked at.

The work is bounded by sizes, never by a clock, so a check gives the same answer every night.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import onnx_ir as ir

from harness.errors import InputError
from harness.graph.constants import is_overridable
from harness.graph.inputs import Point, Ranges
from harness.graph.tensors import stored_tensors

_FEWEST_SAMPLES = 3
# A point's volume is the product of its dims. Extra points may have this many times the largest timed
# volume or, if that is more, a volume that shrinks as the weights grow.
_VOLUME_FACTOR = 4
_SMALL_MODEL_VOLUME = 4096
_VOLUME_TIMES_WEIGHT_BYTES = 2**33


class Feeder(Protocol):
    def __call__(self, point: Point, seed: int = 0) -> Mapping[str, Any]: ...

    def complete(self, point: Point, ranges: Ranges) -> Mapping[str, int]: ...


@dataclass(frozen=True)
class Sample:
    point: Point
    seed: int
    feeds: Mapping[str, Any]
    timed: bool  # The original must run here. Elsewhere, sizes may simply not suit it.

    @property
    def volume(self) -> int:
        return _volume(self.point)

    @property
    def label(self) -> str:
        return ", ".join([*(f"{dim}={size}" for dim, size in self.point.items()), f"seed {self.seed}"])


def choose_samples(
    model: ir.Model, feeder: Feeder, points: Sequence[Point], ranges: Ranges, *, explore: bool, seeds: int
) -> list[Sample]:
    """The timed points first, the smallest of them `seeds` times. Each sample has a seed of its own."""
    timed = [dict(feeder.complete(point, ranges)) for point in points or [{}]]
    timed += [min(timed, key=_volume)] * (seeds - 1)
    samples = [Sample(point, seed, feeder(point, seed), True) for seed, point in enumerate(timed)]
    extra = [point for point in _spread(model, timed, ranges) if point not in timed] if explore else []
    extra += [min(timed, key=_volume)] * max(1, _FEWEST_SAMPLES - len(timed) - len(extra))
    for seed, point in enumerate(extra, len(timed)):
        try:
            samples.append(Sample(point, seed, feeder(point, seed), False))
        except InputError:
            continue  # Recorded feeds may exist at the timed points only.
    return samples


def overriding_sample(original: ir.Model, variant: ir.Model, like: Sample, seed: int) -> list[Sample]:
    """A sample that replaces the weights which both models let a caller replace, if there are any."""
    kept = {value.name for value in variant.graph.inputs if is_overridable(value, variant)}
    overrides = {
        value.name or "": np.asarray(tensor.numpy() * 1.25, tensor.dtype.numpy())
        for value in original.graph.inputs
        if value.name in kept and is_overridable(value, original)
        if (tensor := value.const_value) is not None and tensor.dtype.is_floating_point()
    }
    return [Sample(like.point, seed, {**like.feeds, **overrides}, False)] if overrides else []


def _spread(model: ir.Model, timed: list[dict[str, int]], ranges: Ranges) -> list[dict[str, int]]:
    """The lowest corner, each dim at its highest, and a point inside."""
    weight_bytes = 1 + sum(tensor.nbytes for tensor, _ in stored_tensors(model))
    most = max(
        _VOLUME_FACTOR * max(map(_volume, timed)),
        min(_SMALL_MODEL_VOLUME, _VOLUME_TIMES_WEIGHT_BYTES // weight_bytes),
    )
    bounds = {dim: ranges.get(dim, (size, size + 1)) for dim, size in timed[0].items()}
    low = {dim: ends[0] for dim, ends in bounds.items()}
    high = {dim: ends[1] for dim, ends in bounds.items()}
    highs = [high] if _volume(high) <= most else [{**low, dim: high[dim]} for dim in bounds]
    rng = np.random.default_rng(0)
    inside = {dim: int(rng.integers(*ends, endpoint=True)) for dim, ends in bounds.items()}
    points = [low, *(_shrunk(point, low, most) for point in highs), _shrunk(inside, low, most // 2)]
    return [point for index, point in enumerate(points) if point not in points[:index]]


def _shrunk(point: dict[str, int], low: Point, most: int) -> dict[str, int]:
    while _volume(point) > most and point != low:
        dim = max(point, key=lambda each: (point[each] + 1) / (low[each] + 1))
        point = {**point, dim: low[dim] + (point[dim] - low[dim]) * 3 // 4}
    return point


def _volume(point: Point) -> int:
    return math.prod(max(size, 1) for size in point.values())
