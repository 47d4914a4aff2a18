"""Why a size is unknown."""

from harness.shapes import Engine
from harness.shapes.algebra import symbols

_WORDS = {
    "data": "depends on data, through {!r}",
    "iteration": "changes with the trips of {!r}",
    "unresolved": "is not resolved, because of {!r}",
}


def why_unknown(engine: Engine, *dims: object) -> str:
    """The rest of a sentence about a size that the point does not decide, naming the node to blame."""
    names = symbols(*dims)
    unknown = next((engine.unknowns[name] for name in names if name in engine.unknowns), None)
    return "is unknown" if unknown is None else _WORDS[unknown.kind].format(unknown.node)
