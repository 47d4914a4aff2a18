"""Giving spans offsets, so that no two that are live together share a byte.

Spans are placed one by one, each at the lowest free offset. Some sequence of placing gives the best packing,
so the search is over sequences: greedy ones first, then those that a beam search suggests. It stops near the
lower bound. The effort is counted, not timed, so a plan is the same on every machine.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from harness.analysis.memory.beam import beam_offsets
from harness.analysis.memory.tasks import Span, live_bytes

CLOSE_ENOUGH = 1.002  # times the lower bound
# In layouts of the beam search. Placing a span costs about as much as three of them.
_EFFORT, _EFFORT_A_SPAN = 60_000, 3
_BEAM_WIDTHS = (8, 128)
_LARGE_SHARE = 1 / 64  # of the lower bound
_LANDMARKS = 8


def pack(spans: Sequence[Span]) -> list[int]:
    """An offset for each span. Offsets are sums of sizes, so aligned sizes give aligned offsets."""
    live = live_bytes(spans)
    packer = _Packer(spans)
    attempts = []
    for sequence in _sequences(spans, live):
        attempts.append(packer.place(sequence))
        if attempts[-1][0] <= max(live) * CLOSE_ENOUGH:
            break
    return min(attempts)[1]


def _sequences(spans: Sequence[Span], live: Sequence[int]) -> Iterator[list[int]]:
    indices = range(len(spans))
    by_size = sorted(indices, key=lambda index: (-spans[index].size, spans[index].first))
    yield by_size
    placing = len(spans) * _EFFORT_A_SPAN
    effort = _EFFORT - placing
    pressure = np.array(live, float)
    for key in (
        lambda span: -span.size * (span.last - span.first + 1),
        lambda span: (-pressure[span.first : span.last + 1].max(), span.first - span.last),
    ):
        if (effort := effort - placing) >= 0:
            yield sorted(by_size, key=dict(enumerate(map(key, spans))).__getitem__)
    smallest = max(live) * _LARGE_SHARE
    large = [index for index in by_size if spans[index].size >= smallest]
    backwards = [Span(size, len(live) - last, len(live) - first) for size, first, last in spans]
    for width in _BEAM_WIDTHS:
        for timed in (spans, backwards):
            if (effort := effort - placing - len(large) * width) >= 0:
                yield _by_beam(timed, large, width) + by_size[len(large) :]


def _by_beam(spans: Sequence[Span], chosen: list[int], width: int) -> list[int]:
    """The chosen spans from the bottom up. Placed in that sequence, none lies higher than in the beam."""
    chosen = sorted(chosen, key=lambda index: spans[index].first)
    offsets = beam_offsets([spans[index] for index in chosen], width)
    return [index for _, index in sorted(zip(offsets, chosen, strict=True))]


class _Packer:
    """Finds the taken bytes in a segment tree over time, so a placement does not look at every span.

    Two spans meet if one is live when the other starts. Each tree node keeps the bytes of the spans that
    cover it, and of those that start under it, as sorted edges: start, end, start, end...

    Thousands of spans that are live together leave each node's bytes in shreds. So a few landmark moments
    keep all that is taken at them in one piece, which a search for a gap can leap over.
    """

    def __init__(self, spans: Sequence[Span]) -> None:
        self.sizes = [span.size for span in spans]
        moments = sorted({span.first for span in spans})
        self.leaves = len(moments)
        self.paths: list[list[int]] = []
        self.covers: list[list[int]] = []
        self.landmarks: list[range] = []
        landmarks = moments[:: -(len(moments) // _LANDMARKS + 1)][::-1]
        for _, first, last in spans:
            self.landmarks.append(range(bisect_left(landmarks, first), bisect_right(landmarks, last)))
            leaf = self.leaves + bisect_left(moments, first)
            self.paths.append([leaf >> level for level in range(leaf.bit_length())])
            self.covers.append(_cover(leaf, self.leaves + bisect_right(moments, last)))
        # Nodes that cover no span are never asked and never filled.
        used = {node for cover in self.covers for node in cover}
        self.paths = [[node for node in path if node in used] for path in self.paths]

    def place(self, sequence: Sequence[int]) -> tuple[int, list[int]]:
        covering: list[list[int]] = [[] for _ in range(2 * self.leaves)]
        starting: list[list[int]] = [[] for _ in range(2 * self.leaves)]
        at_landmark: list[list[int]] = [[] for _ in range(_LANDMARKS)]
        offsets = [0] * len(self.sizes)
        height = 0
        for index in sequence:
            if not (size := self.sizes[index]):
                continue
            path, cover = self.paths[index], self.covers[index]
            landmarks = [at_landmark[each] for each in self.landmarks[index]]
            taken = landmarks + [covering[node] for node in path] + [starting[node] for node in cover]
            offset = offsets[index] = _lowest_gap([edges for edges in taken if edges], size)
            height = max(height, offset + size)
            for edges in landmarks + [covering[node] for node in cover] + [starting[node] for node in path]:
                _take(edges, offset, offset + size)
        return height, offsets


def _cover(low: int, high: int) -> list[int]:
    """The fewest tree nodes whose leaves are exactly `low` to `high - 1`."""
    nodes = []
    while low < high:
        if low & 1:
            nodes.append(low)
        if high & 1:
            nodes.append(high - 1)
        low, high = (low + 1) >> 1, high >> 1
    return nodes


def _lowest_gap(taken: Sequence[list[int]], size: int) -> int:
    offset, settled = 0, False
    while not settled:
        settled = True
        for edges in taken:
            after = bisect_right(edges, offset) & ~1
            while after < len(edges) and edges[after] < offset + size:
                offset, settled = edges[after + 1], False
                after += 2
    return offset


def _take(edges: list[int], start: int, end: int) -> None:
    low, high = bisect_left(edges, start), bisect_right(edges, end)
    edges[low:high] = (start, end)[low & 1 : 2 - (high & 1)]
