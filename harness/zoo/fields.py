"""The kinds of value that zoo and job files share."""

import difflib
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from harness.errors import suggest
from harness.zoo.limits import LARGEST_DIM, MOST_IN_GRID

Item = TypeVar("Item")

_TYPO_LIKENESS = 0.85


def listed(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


def distinct(items: list[Item]) -> list[Item]:
    return list({repr(item): item for item in items}.values())


def combinations(choices: Mapping[str, Sequence[Item]]) -> list[dict[str, Item]]:
    """Every way to take one choice for each key."""
    if empty := [key for key, values in choices.items() if not values]:
        raise ValueError(f"{empty[0]!r} has no values")
    if (size := math.prod(map(len, choices.values()))) > MOST_IN_GRID:
        raise ValueError(f"a grid of {size:,} is past the limit of {MOST_IN_GRID:,}")
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def require_choice(word: str, choices: Iterable[str], what: str) -> str:
    if word not in choices:
        raise ValueError(f"unknown {what} {word!r}; {suggest(word, choices)}")
    return word


def require_function_name(text: str) -> str:
    module, _, function = text.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), function]) or module.endswith(".py"):
        raise ValueError(f"{text!r} does not name a function; write it like package.module:function")
    return text


def require_within(points: Iterable[Mapping[str, int]], ranges: Mapping[str, tuple[int, int]]) -> None:
    for point in points:
        for dim, size in point.items():
            if dim not in ranges:
                _refuse_typo(dim, [other for other in ranges if other not in point])
            elif not ranges[dim][0] <= size <= ranges[dim][1]:
                raise ValueError(f"{dim} = {size} is outside its range, {list(ranges[dim])}")


def _refuse_typo(dim: str, ranged: list[str]) -> None:
    # A dim needs no range, so only a near miss is refused; `x_dim0` beside `x_dim1` is none.
    others = {other.lower(): other for other in ranged if re.sub(r"\d", "", other) != re.sub(r"\d", "", dim)}
    for near in difflib.get_close_matches(dim.lower(), others, n=1, cutoff=_TYPO_LIKENESS):
        raise ValueError(f"{dim!r} is not in `dims`; did you mean {others[near]!r}? If not, give it a range")


def _name(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError(f"{text!r} cannot be a name: it is blank or has a control character")
    return text


def _is_size(given: Any) -> bool:
    return type(given) is int and 0 <= given <= LARGEST_DIM


def _range(given: Any) -> tuple[int, int]:
    bounds = given if isinstance(given, list | tuple) else [given, given]
    if len(bounds) != 2 or not all(map(_is_size, bounds)):
        raise ValueError(f"a range is [low, high], whole numbers from 0 to {LARGEST_DIM}, not {given!r:.80}")
    if bounds[0] > bounds[1]:
        raise ValueError(f"the range {list(bounds)} runs backwards; write [low, high]")
    return bounds[0], bounds[1]


def _dim(given: Any) -> int | str:
    if isinstance(given, str):
        return int(given) if given.isdecimal() else given
    if _is_size(given) or (type(given) is int and given == -1):
        return int(given)
    raise ValueError(f"a dim is a size or a name, not {given!r:.80}")


def _expanded_points(given: Any) -> Any:
    """A list of sizes in a point stands for one point each."""
    if not all(isinstance(point, dict) for point in listed(given)):
        raise ValueError("write points like [{ batch = 1, seq = 128 }]")
    points = []
    for point in listed(given):
        points += combinations({dim: listed(point[dim]) for dim in sorted(point)})
        if len(points) > MOST_IN_GRID:
            raise ValueError(f"more points than the limit of {MOST_IN_GRID:,}")
    return distinct(points)


Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[list[Name], BeforeValidator(listed), AfterValidator(distinct)]
Range = Annotated[tuple[int, int], BeforeValidator(_range)]
Dim = Annotated[int | str, PlainValidator(_dim)]
Points = Annotated[
    list[dict[str, Annotated[int, Field(ge=0, le=LARGEST_DIM)]]], BeforeValidator(_expanded_points)
]
