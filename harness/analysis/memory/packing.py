"""Giving spans offsets, so that no two that are live together share a byte.

Spans are placed one by one, each at the lowest free offset. Some sequence of placing gives the best packing,
so the search is over sequences: a few good ones first, then the best of them with the spans that stick out
moved forward ("squeaky wheel"). The effort is counted, not timed, so a plan is the same on every machine.
"""

import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from harness.analysis.memory.tasks import Span, live_bytes

CLOSE_ENOUGH = 1.002  # times the lower bound
MOST_PLACEMENTS = 40_000
MOST_RETRIES = 400


def pack(spans: Sequence[Span]) -> list[int]:
    """An offset for each span. Offsets are sums of sizes, so aligned sizes give aligned offsets."""
    goal = max(live_bytes(spans)) * CLOSE_ENOUGH
    best: list[int] = []
    lowest = None
    for height, offsets in _attempts(spans, goal):
        if lowest is None or height < lowest:
            lowest, best = height, offsets
        if height <= goal:
            break
    return best


def _attempts(spans: Sequence[Span], goal: float) -> Iterator[tuple[int, list[int]]]:
    packer = _Packer(spans)
    starts = []
    for sequence in _sequences(spans):
        height, offsets = packer.place(sequence)
        starts.append((height, offsets, sequence))
        yield height, offsets
    height, offsets, sequence = min(starts)
    rng = random.Random(0)
    for _ in range(min(MOST_RETRIES, MOST_PLACEMENTS // len(spans) - len(starts))):
        ranks = {
            index: rank * (rng.random() if offsets[index] + spans[index].size > goal else 1)
            for rank, index in enumerate(sequence)
        }
        sequence = sorted(sequence, key=ranks.__getitem__)
        height, offsets = packer.place(sequence)
        yield height, offsets


def _sequences(spans: Sequence[Span]) -> Iterator[list[int]]:
    indices = range(len(spans))
    yield sorted(indices, key=lambda index: (-spans[index].size, spans[index].first))
    yield sorted(indices, key=lambda index: (spans[index].first - spans[index].last, -spans[index].size))
    yield sorted(indices, key=lambda index: -spans[index].size * (spans[index].last - spans[index].first + 1))


class _Packer:
    """Finds the taken bytes in a segment tree over time, so a placement does not look at every span.

    Two spans meet if one is live when the other starts. Each tree node keeps the bytes of the spans that
    cover it, and of those that start under it, as sorted edges: start, end, start, end...
    """

    def __init__(self, spans: Sequence[Span]) -> None:
        self.sizes = [span.size for span in spans]
        moments = sorted({span.first for span in spans})
        self.leaves = len(moments)
        self.paths: list[list[int]] = []
        self.covers: list[list[int]] = []
        for _, first, last in spans:
            leaf = self.leaves + bisect_left(moments, first)
            self.paths.append([leaf >> level for level in range(leaf.bit_length())])
            self.covers.append(_cover(leaf, self.leaves + bisect_right(moments, last)))
        # Nodes that cover no span are never asked and never filled.
        used = {node for cover in self.covers for node in cover}
        self.paths = [[node for node in path if node in used] for path in self.paths]

    def place(self, sequence: Sequence[int]) -> tuple[int, list[int]]:
        covering: list[list[int]] = [[] for _ in range(2 * self.leaves)]
        starting: list[list[int]] = [[] for _ in range(2 * self.leaves)]
        offsets = [0] * len(self.sizes)
        height = 0
        for index in sequence:
            if not (size := self.sizes[index]):
                continue
            path, cover = self.paths[index], self.covers[index]
            taken = [covering[node] for node in path] + [starting[node] for node in cover]
            offset = offsets[index] = _lowest_gap([edges for edges in taken if edges], size)
            height = max(height, offset + size)
            for node in cover:
                _take(covering[node], offset, offset + size)
            for node in path:
                _take(starting[node], offset, offset + size)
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
