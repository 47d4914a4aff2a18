"""A model's inputs, with every free dim given a name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from harness.errors import InputError, suggest

Point = Mapping[str, int]
Ranges = Mapping[str, tuple[int, int]]
InputShapes = Mapping[str, Sequence[int | str]]

DEFAULT_RANGE = (1, 2**31 - 1)
_PLACEHOLDERS = (None, "", "?", "-1")


@dataclass(frozen=True)
class GraphInput:
    value: ir.Value
    name: str
    dims: tuple[int | str, ...] | None  # None: the rank is not declared


def graph_inputs(model: ir.Model, shapes: InputShapes | None = None) -> list[GraphInput]:
    """The inputs that a caller must feed. `shapes` names or overrides the model's own dims.

    A dim that the model leaves without a name is called `<input>_dim<axis>`.
    """
    values = {value.name or "": value for value in model.graph.inputs if not value.is_initializer()}
    shapes = shapes or {}
    for name in shapes:
        if name not in values:
            raise InputError(f"the model has no input {name!r}; {suggest(name, values)}")
    return [GraphInput(value, name, _dims(name, value, shapes.get(name))) for name, value in values.items()]


def free_dims(inputs: Sequence[GraphInput]) -> list[str]:
    """The names of the dims that a point must give, in order of appearance."""
    return list(dict.fromkeys(dim for each in inputs for dim in each.dims or () if isinstance(dim, str)))


def _dims(name: str, value: ir.Value, given: Sequence[int | str] | None) -> tuple[int | str, ...] | None:
    declared = None if value.shape is None else [d if isinstance(d, int) else d.value for d in value.shape]
    if given is not None and declared is not None and len(given) != len(declared):
        raise InputError(f"input {name!r} has {len(declared)} dims in the model, but {len(given)} are given")
    dims = declared if given is None else given
    if dims is None:
        return None
    return tuple(
        f"{name}_dim{axis}"
        if dim is None or dim in _PLACEHOLDERS or (isinstance(dim, int) and dim < 0)
        else dim
        for axis, dim in enumerate(dims)
    )
