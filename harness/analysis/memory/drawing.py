"""A plan as a picture: steps across, offsets up."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape

from harness.analysis.memory.tasks import Span, live_bytes
from harness.report import units

WIDTH, HEIGHT = 960, 420
LEFT, RIGHT, TOP, BOTTOM = 72, 944, 34, 380
MOST_BOXES = 2000
NAMES_IN_A_TIP = 4
# Mid tones, which stand out from both white and near-black.
COLOURS = ("#4e8fd1", "#3aa58b", "#c98a2e", "#9579cf", "#7d9a3c", "#5aa3b8")
PEAK_COLOUR = "#e0524d"
# `:root` matches only in a file of its own. Inside a page, the drawing takes the page's colours.
STYLE = (
    "svg.memory-plan:root{color:#1f2328;background:#fff}"
    "@media(prefers-color-scheme:dark){svg.memory-plan:root{color:#e6edf3;background:#0d1117}}"
)


@dataclass
class _Box:
    names: list[str]
    offset: int
    size: int
    first: int
    last: int


def draw_plan(rows: Iterable[tuple[str, int, int, int, int]]) -> str:
    """One self-contained `<svg>` element for rows of (tensor, offset, size, first step, last step)."""
    boxes = _boxes(rows)
    arena = max((box.offset + box.size for box in boxes), default=0)
    live = live_bytes([Span(box.size, box.first, box.last) for box in boxes])
    canvas = _Canvas(len(live), max(arena, 1))
    shown = sorted(boxes, key=lambda box: -box.size * (box.last - box.first + 1))[:MOST_BOXES]
    caption = f"Arena {units.size(arena)}, peak live {units.size(max(live))}"
    if len(shown) < len(boxes):
        caption += f" (the {len(shown):,} largest of {len(boxes):,} blocks are drawn)"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="memory-plan" viewBox="0 0 {WIDTH} {HEIGHT}" '
            f'role="img" aria-label="{caption}" font-family="sans-serif" font-size="12" fill="currentColor">',
            f"<style>{STYLE}</style>",
            f'<text x="{LEFT}" y="20" font-size="14">{caption}</text>',
            f'<text x="{RIGHT}" y="20" text-anchor="end" fill="{PEAK_COLOUR}">&#8212; live bytes</text>',
            *canvas.axes(),
            *map(canvas.box, shown),
            canvas.curve(live),
            "</svg>",
        ]
    )


def _boxes(rows: Iterable[tuple[str, int, int, int, int]]) -> list[_Box]:
    """Views and in-place results are live at one offset together with their source: one box for them all."""
    boxes: list[_Box] = []
    for tensor, offset, size, first, last in sorted(rows, key=lambda row: (row[1], row[3])):
        if not size:
            continue
        if boxes and boxes[-1].offset == offset and first <= boxes[-1].last:
            box = boxes[-1]
            box.names.append(tensor)
            box.size, box.last = max(box.size, size), max(box.last, last)
        else:
            boxes.append(_Box([tensor], offset, size, first, last))
    return boxes


@dataclass
class _Canvas:
    steps: int
    arena: int

    def x(self, step: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * step / self.steps, 1)

    def y(self, offset: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * offset / self.arena, 1)

    def axes(self) -> Iterator[str]:
        power = min((self.arena.bit_length() - 1) // 10, 3)
        unit, name = 1024**power, ("B", "KiB", "MiB", "GiB")[power]
        for tick in _ticks(self.arena / unit, 0.1 if unit > 1 else 1):
            y = self.y(tick * unit)
            yield f'<path d="M{LEFT} {y}H{RIGHT}" stroke="currentColor" opacity=".2"/>'
            yield f'<text x="{LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{tick:g} {name}</text>'
        for tick in _ticks(self.steps - 1, 1):
            yield f'<text x="{self.x(tick + 0.5)}" y="{BOTTOM + 16}" text-anchor="middle">{tick:.0f}</text>'
        yield f'<text x="{(LEFT + RIGHT) // 2}" y="{HEIGHT - 6}" text-anchor="middle">step</text>'

    def box(self, box: _Box) -> str:
        colour = COLOURS[zlib.crc32(f"{box.offset} {box.first}".encode()) % len(COLOURS)]
        left, top = self.x(box.first), self.y(box.offset + box.size)
        width, height = max(self.x(box.last + 1) - left, 0.5), max(self.y(box.offset) - top, 0.5)
        names = ", ".join(box.names[:NAMES_IN_A_TIP]) + (", ..." if len(box.names) > NAMES_IN_A_TIP else "")
        # XML has no way to write control characters.
        names = escape("".join(char if char.isprintable() else "\ufffd" for char in names))
        tip = f"{names}: {units.size(box.size)} at {box.offset:,}, steps {box.first} to {box.last}"
        return (
            f'<rect x="{left}" y="{top}" width="{width:.1f}" height="{height:.1f}" fill="{colour}" '
            f'fill-opacity=".7" stroke="{colour}" stroke-width=".5"><title>{tip}</title></rect>'
        )

    def curve(self, live: list[int]) -> str:
        stride = -(-self.steps // (RIGHT - LEFT))
        moves = "".join(
            f"V{self.y(max(live[step : step + stride]))}H{self.x(min(step + stride, self.steps))}"
            for step in range(0, self.steps, stride)
        )
        return f'<path d="M{LEFT} {BOTTOM}{moves}" fill="none" stroke="{PEAK_COLOUR}" pointer-events="none"/>'


def _ticks(end: float, finest: float) -> list[float]:
    """At most nine round numbers from 0 to `end`."""
    gaps = (finest * factor * 10**power for power in range(30) for factor in (1, 2, 5))
    gap = next((gap for gap in gaps if end / gap <= 8), end)
    return [gap * index for index in range(int(end / gap) + 1)]
