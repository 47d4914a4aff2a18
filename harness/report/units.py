"""Numbers and names as people read them. A missing value is an empty text."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A name from a user's file cannot move the cursor or begin a new line."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def figure(value: float | None) -> str:
    """Three significant digits, or all of the whole ones."""
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}" if value else "0"


def size(size_bytes: float | None) -> str:
    if size_bytes is None:
        return ""
    power = min(max(int(size_bytes).bit_length() - 1, 0) // 10, 3)
    return f"{figure(size_bytes / 1024**power)} {'KMG'[power - 1]}iB" if power else f"{size_bytes:.0f} B"


def error(value: float | None) -> str:
    return "" if value is None else f"{value:.2g}"


def speedup(ratio: float | None, low: float | None, high: float | None) -> str:
    if ratio is None:
        return ""
    return "same bytes" if low == high == 1 else f"{ratio:.2f}x ({low:.2f}-{high:.2f})"
