"""The figures of a case that need no statistics. Each is a column of `cases`, and is gated."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Figure:
    """A change counts once it is larger than both `relative` times the baseline and `absolute`."""

    name: str
    better: Literal["lower", "higher"] = "lower"
    relative: float = 0.0
    absolute: float = 0.0
    whole: bool = True
    # The CPU's kernels and the runtime's allocator move these, so unlike machines don't compare.
    depends_on_machine: bool = False


FIGURES = (
    Figure("nodes"),
    # Names and metadata move a file's size by a few bytes.
    Figure("file_bytes", relative=0.001, absolute=1024),
    Figure("rewrites", better="higher"),
    Figure("error", relative=0.25, absolute=1e-5, whole=False, depends_on_machine=True),
    Figure("peak_rss_bytes", relative=0.1, absolute=16 * 2**20, depends_on_machine=True),
    Figure("resolved_share", better="higher", whole=False),
    Figure("wrong_shapes"),
    Figure("macs"),
    Figure("other_ops"),
    Figure("uncounted_nodes"),
    Figure("params"),
    Figure("weight_bytes"),
    Figure("activation_bytes"),
    # Packing is a heuristic, which a harmless change of node order can move a little.
    Figure("arena_bytes", relative=0.02),
    Figure("arena_lower_bound_bytes"),
    Figure("unplanned_tensors"),
)
