"""The errors that users are meant to read, and the exit statuses."""

import difflib
from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    FINE = 0
    REGRESSION = 1
    BAD_INPUT = 2
    FAILED_WORK = 3


class InputError(ValueError):
    """Bad usage or input. The message names the file or entry, and the cause."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The tail of a message about a mistyped `word`: the nearest choice, or else the choices."""
    known = sorted(choices)
    if nearest := difflib.get_close_matches(word, known, n=1):
        return f"did you mean {nearest[0]!r}?"
    shown = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
    return f"choose from {shown}" if known else "there are none to choose from"


def describe(error: BaseException) -> str:
    """A cause fit for a table cell."""
    text = " ".join(str(error).split())
    if notes := getattr(error, "__notes__", None):
        text += f" ({', '.join(notes)})"
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"
