import itertools
import random

import pytest

from harness.analysis.memory.packing import pack
from harness.analysis.memory.tasks import Span, live_bytes


def random_spans(rng, count, steps):
    firsts = [rng.randrange(steps) for _ in range(count)]
    lengths = [rng.choice([0, 1, 1, 2, 5, steps]) for _ in range(count)]
    return [
        Span(64 * rng.choice([0, 1, 2, 3, 7, 100]), first, min(first + length, steps - 1))
        for first, length in zip(firsts, lengths, strict=True)
    ]


def height(spans, offsets):
    return max(offset + span.size for span, offset in zip(spans, offsets, strict=True))


@pytest.mark.parametrize("seed", range(40))
def test_spans_that_are_live_together_share_no_byte(seed):
    rng = random.Random(seed)
    spans = random_spans(rng, rng.randint(1, 50), rng.randint(1, 40))
    offsets = pack(spans)
    for (a, at), (b, bt) in itertools.combinations(zip(spans, offsets, strict=True), 2):
        together = set(range(a.first, a.last + 1)) & set(range(b.first, b.last + 1))
        assert not (together and set(range(at, at + a.size, 64)) & set(range(bt, bt + b.size, 64)))
    assert all(offset >= 0 and offset % 64 == 0 for offset in offsets)
    assert pack(spans) == offsets


def test_live_bytes_counts_both_ends():
    assert live_bytes([Span(1, 0, 1), Span(10, 1, 2), Span(100, 3, 3)]) == [1, 11, 10, 100]


def test_search_finds_what_largest_first_misses():
    spans = [Span(size, step, step + 1) for step, size in enumerate([10, 6, 6, 10])]
    assert height(spans, pack(spans)) == 16


def test_nothing_to_pack():
    assert pack([]) == []
