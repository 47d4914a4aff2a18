"""How far apart two values are. Every measure is 0 for equal values and infinite for unlike ones."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_FEWEST_IN_SLICE = 4
_MOST_SORTED = 2**14
# A lossy error taken over fewer elements, or rows for top-1, is mostly chance.
_FEWEST_POOLED = 256


class Distance(NamedTuple):
    overall: float  # Relative L2; for integers and text, the share of elements that differ.
    balanced: float  # Each element on the scale of its peers, so large ones can't hide small ones.


SAME = Distance(0.0, 0.0)
UNLIKE = Distance(math.inf, math.inf)


def arrays(value: Any) -> list[Array]:
    """The tensors in a tensor, a sequence, a map or an optional."""
    if value is None:
        return []
    if isinstance(value, dict):
        return [np.array(list(value)), np.array(list(value.values()))]
    if isinstance(value, list):
        return [array for item in value for array in arrays(item)]
    return [np.asarray(value)]


def mismatch(expected: Any, actual: Any) -> str | None:
    """Why two values can't be compared number by number, if so."""
    left, right = arrays(expected), arrays(actual)
    if len(left) != len(right):
        return f"holds {len(right)} tensors, not {len(left)}"
    for one, other in zip(left, right, strict=True):
        if one.shape != other.shape:
            return f"has shape {list(other.shape)}, not {list(one.shape)}"
        if one.dtype != other.dtype and one.dtype.kind != "U":
            return f"has type {other.dtype}, not {one.dtype}"
        if one.dtype.kind == "f" and not (np.isfinite(one).all() and np.isfinite(other).all()):
            odd = ~(np.isfinite(one) & np.isfinite(other))
            if not np.array_equal(one[odd], other[odd], equal_nan=True):
                return "has NaN or infinity in other places"
    return None


def distance(expected: Any, actual: Any) -> Distance:
    if mismatch(expected, actual):
        return UNLIKE
    return worst([_distance(*pair) for pair in zip(arrays(expected), arrays(actual), strict=True)])


def worst(distances: Sequence[Distance]) -> Distance:
    return Distance(*(max(column) for column in zip(SAME, *distances, strict=True)))


def lossy_error(metric: str, expected: Sequence[Any], actual: Sequence[Any]) -> float:
    """The worst error of one output over the samples, with the small samples pooled into one."""
    if any(mismatch(*pair) for pair in zip(expected, actual, strict=True)):
        return math.inf
    groups, small = [], []
    for one, other in zip(arrays(list(expected)), arrays(list(actual)), strict=True):
        if one.dtype.kind == "f" and metric == "top1" and one.ndim and one.size:
            one, other = one.argmax(-1), other.argmax(-1)
        pair = np.stack([one.ravel(), other.ravel()])
        if one.size >= _FEWEST_POOLED:
            groups.append(_lossy_error(metric, pair))
        else:
            small.append(pair)
    for dtype in {pair.dtype for pair in small}:
        groups.append(_lossy_error(metric, np.hstack([pair for pair in small if pair.dtype == dtype])))
    return max(groups, default=0.0)


def _lossy_error(metric: str, pair: Array) -> float:
    # Eight-bit outputs are quantised numbers; wider integers are labels or counts.
    is_number = pair.dtype.kind == "f" or (pair.dtype.kind in "iu" and pair.itemsize == 1)
    return METRICS[metric](*_finite(*pair)) if is_number else _share_differing(*pair)


def _distance(expected: Array, actual: Array) -> Distance:
    if np.array_equal(expected, actual):
        return SAME
    if expected.dtype.kind != "f":
        return Distance(_share_differing(expected, actual), 0.0)
    expected, actual = _finite(expected, actual)
    return Distance(_relative_l2(expected, actual), _balanced(expected, actual))


def _finite(expected: Array, actual: Array) -> tuple[Array, Array]:
    """Both as float64 that is safe to square, with zeros for the NaNs and infinities that they share."""
    one, other = expected.astype(np.float64), actual.astype(np.float64)
    if not (finite := np.isfinite(expected)).all():
        one[~finite] = other[~finite] = 0
    if expected.dtype == np.float64 and (scale := np.abs(one).max(initial=0)):
        return one / scale, other / scale
    return one, other


def _dot(one: Array, other: Array) -> float:
    # Not BLAS, whose threads would spin beside a timing, and sum in an order that depends on their number.
    return float(np.einsum("i,i", one.ravel(), other.ravel()))


def _norm(array: Array) -> float:
    return math.sqrt(_dot(array, array))


def _relative_l2(expected: Array, actual: Array) -> float:
    error, size = _norm(actual - expected), _norm(expected)
    return error / size if size else (math.inf if error else 0.0)


def _balanced(expected: Array, actual: Array) -> float:
    """The RMS of each element's error over its own size plus the size of its smallest peers.

    Its peers are the whole tensor, sized by the lower quartile of the distinct magnitudes (so that
    zeros and masks count once), and every slice that holds it, such as its channel.
    """
    size = np.abs(expected)
    distinct = np.unique(size.ravel()[:: size.size // _MOST_SORTED | 1])
    distinct = distinct[distinct > 0]
    peers: Any = distinct[len(distinct) // 4] if len(distinct) else 1.0
    for axis, length in enumerate(size.shape):
        if length > 1 and size.size // length >= _FEWEST_IN_SLICE:
            others = tuple(each for each in range(size.ndim) if each != axis)
            largest = size.max(others, keepdims=True)
            peers = np.minimum(peers, np.where(largest > 0, largest, np.inf))
    return _norm((actual - expected) / (size + peers)) / math.sqrt(size.size)


def _cosine_distance(expected: Array, actual: Array) -> float:
    size = _norm(expected) * _norm(actual)
    return max(0.0, 1 - _dot(expected, actual) / size) if size else float(expected.any() or actual.any())


def _share_differing(expected: Array, actual: Array) -> float:
    return np.count_nonzero(expected != actual) / max(expected.size, 1)


METRICS: dict[str, Callable[[Array, Array], float]] = {
    "relative_l2": _relative_l2,
    "cosine": _cosine_distance,
    "top1": _share_differing,
}
