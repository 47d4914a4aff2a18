"""Sizes and counts, for people."""

_BYTE_UNITS = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))
_COUNT_UNITS = ((10**12, "T"), (10**9, "G"), (10**6, "M"), (10**3, "k"))


def byte_unit(size: float) -> tuple[int, str]:
    return next((unit for unit in _BYTE_UNITS if size >= unit[0]), (1, "B"))


def format_bytes(size: int) -> str:
    unit, name = byte_unit(size)
    return f"{size / unit:.2f} {name}" if unit > 1 else f"{size} B"


def format_count(count: float) -> str:
    for unit, name in _COUNT_UNITS:
        if count >= unit:
            return f"{count / unit:.2f} {name}"
    return f"{count:.0f}"
