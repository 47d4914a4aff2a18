"""Packing the large spans by a beam search through time.

Each span goes to the bottom or the top of a gap that is free when it starts. Layouts that agree on what is
still live have the same future, so they are merged. A network's repeated layers thus cost linear time, where
reshuffling the whole sequence would have to get all of them right at once.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.analysis.memory.tasks import Span, live_bytes

# (offset, end, last step) of each live span, by offset.
Layout = tuple[tuple[int, int, int], ...]


class _Trail(NamedTuple):
    height: int
    offset: int  # of the latest span
    before: "_Trail | None"


def beam_offsets(spans: Sequence[Span], width: int) -> list[int]:
    """Offsets for spans that are sorted by their first step, keeping at most `width` layouts at a time."""
    beam: dict[Layout, _Trail] = {(): _Trail(max(live_bytes(spans)), 0, None)}
    for index, (size, _, last) in enumerate(spans):
        next_start = spans[index + 1].first if index + 1 < len(spans) else last
        grown: dict[Layout, _Trail] = {}
        for layout, trail in beam.items():
            for offset in _places(layout, size, trail.height):
                blocks = sorted((*layout, (offset, offset + size, last)))
                kept = tuple(block for block in blocks if block[2] >= next_start)
                height = max(trail.height, offset + size)
                if kept not in grown or height < grown[kept].height:
                    grown[kept] = _Trail(height, offset, trail)
        beam = dict(sorted(grown.items(), key=lambda item: _promise(item[0], item[1].height))[:width])
    offsets = []
    best = next(iter(beam.values()))
    while best.before is not None:
        offsets.append(best.offset)
        best = best.before
    return offsets[::-1]


def _gaps(layout: Layout, height: int) -> Iterator[tuple[int, int]]:
    floor = 0
    for offset, end, _ in layout:
        yield floor, offset
        floor = end
    yield floor, height


def _places(layout: Layout, size: int, height: int) -> list[int]:
    places = [at for low, high in _gaps(layout, height) if high - low >= size for at in (low, high - size)]
    return places or [layout[-1][1] if layout else 0]


def _promise(layout: Layout, height: int) -> tuple[int, int]:
    """Lowest first, then those whose free bytes are in the fewest pieces."""
    return height, -sum([(high - low) ** 2 for low, high in _gaps(layout, height)])
