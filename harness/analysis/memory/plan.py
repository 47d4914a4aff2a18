"""What a memory plan holds."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

ALIGNMENT = 64  # A cache line, and the widest vector load.


class Row(NamedTuple):
    tensor: str
    offset: int
    size: int
    first_step: int
    last_step: int


@dataclass(frozen=True)
class Plan:
    """Where each activation lies while the nodes run in the order of `steps`. Sizes are in bytes."""

    ranges: dict[str, tuple[int, int]]  # the points that it holds for
    bounds: dict[str, int]  # the most elements that it allows in these data-dependent tensors
    alignment: int
    arena_bytes: int
    lower_bound_bytes: int  # the most that is live at one step
    naive_bytes: int  # with a place of its own for each tensor in the arena
    constant_bytes: int  # to be worked out once from the weights, and kept outside the arena
    steps: list[str]
    rows: list[Row]
    views: dict[str, str]  # tensor -> the tensor whose bytes it is
    overwrites: dict[str, str]  # tensor -> the input of its node that it replaces
    outside: dict[str, str]  # tensor -> why it has no place in the arena
    constants: list[str]  # node outputs that depend on weights alone, and so are kept with the weights

    @cached_property
    def blocks(self) -> dict[str, tuple[int, int]]:
        """Tensor -> (offset, size)."""
        return {row.tensor: (row.offset, row.size) for row in self.rows}

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
