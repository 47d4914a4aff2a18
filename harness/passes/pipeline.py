"""Running passes in order on a copy of a model."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx_ir as ir

from harness.errors import InputError, suggest
from harness.graph.editing import all_graphs, defined_values, renamable
from harness.graph.inputs import InputShapes, Point, Ranges
from harness.graph.tensors import stored_tensors
from harness.passes.context import PassContext, Skip
from harness.passes.registry import (
    Kind,
    Pass,
    PassFunction,
    combined_budget,
    combined_kind,
    resolve,
)
from harness.passes.weightless.markers import is_stripped

_NEED_WEIGHTS = ("fold_constants", "fuse", "int8", "qlinear", "to_scan")


@dataclass(frozen=True)
class TransformResult:
    model: ir.Model
    applied: dict[str, int]  # rule -> count
    skipped: list[Skip]
    kind: Kind  # The weakest promise among the passes.
    budget: float | None  # The lossy passes' own budgets, added up.
    one_point: bool  # Whether some pass made it valid at one point only, whatever the kind.


def transform(
    model: ir.Model,
    passes: Sequence[str | PassFunction],
    ranges: Ranges | None = None,
    point: Point | None = None,
    inputs: InputShapes | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
) -> TransformResult:
    """Apply `passes` (names, `module:function` or callables) to a copy of `model`.

    `options` maps a pass's name to its options.
    """
    if not isinstance(model, ir.Model):
        raise InputError(f"transform needs a model from harness.load, not a {type(model).__name__}")
    resolved = [resolve(each) for each in ([passes] if isinstance(passes, str) else passes)]
    options = options or {}
    names = [each.name for each in resolved]
    for name in options:
        if name not in names:
            raise InputError(f"there are options for {name!r}, which is not run; {suggest(name, names)}")
    context = PassContext(ranges or {}, point, inputs or {})
    try:
        model = model.clone()
    except RuntimeError as error:
        raise InputError("a node of the model reads a tensor that no earlier node makes") from error
    if not all(each.is_built_in for each in resolved):
        _unshare(model)
    for each in resolved:
        model = _run(each, model, replace(context, options=options.get(each.name, {})))
    return TransformResult(
        model,
        dict(context.applied),
        list(dict.fromkeys(context.skipped)),
        combined_kind(resolved),
        combined_budget(resolved),
        any(each.kind == "one_point" for each in resolved),
    )


def _run(step: Pass, model: ir.Model, context: PassContext) -> ir.Model:
    if step.is_built_in and step.name in _NEED_WEIGHTS and is_stripped(model):
        raise InputError(f"{step.name} needs weights, and the model is stripped; run fill_weights first")
    try:
        result = step.function(model, context) if step.takes_context else step.function(model)
    except Exception as error:
        error.add_note(f"in pass {step.name!r}")
        raise
    if isinstance(result, ir.passes.PassResult):
        result = result.model
    if not isinstance(result, ir.Model):
        raise InputError(f"pass {step.name!r} must return an onnx_ir.Model, not {type(result).__name__}")
    if not step.is_built_in:
        result.graph.sort()  # A node may have been appended after its readers.
    return result


def _unshare(model: ir.Model) -> None:
    """A clone shares types and tensors with its source, and a user's pass may change those in place."""
    for graph in all_graphs(model):
        for value in defined_values(graph):
            value.type = copy.copy(value.type)
    for tensor, put in list(stored_tensors(model)):
        put(copy.deepcopy(tensor) if isinstance(tensor, ir.Tensor) else renamable(tensor))
