"""What a memory plan holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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
    steps: list[str]
    order: list[int]  # the main graph's nodes as they run, by their position in the graph
    rows: list[Row]
    views: dict[str, str]  # tensor -> the tensor whose bytes it is
    overwrites: dict[str, str]  # tensor -> the input of its node that it replaces
    outside: dict[str, str]  # tensor -> why it has no place in the arena
    constants: list[str]  # node outputs that depend on weights alone, and so are kept with the weights

    @cached_property
    def blocks(self) -> dict[str, tuple[int, int]]:
        """Tensor -> (offset, size)."""
        return {row.tensor: (row.offset, row.size) for row in self.rows}
