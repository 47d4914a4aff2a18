"""Folds, merges and fuses nodes, without changing what the model computes."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from harness.errors import InputError, suggest
from harness.passes.context import PassContext
from harness.passes.fold_constants import FOLDING
from harness.passes.patterns import Pattern
from harness.passes.registry import import_object
from harness.passes.rules import affine, layers, layout
from harness.passes.rules.nesting import inline_batch_norms
from harness.passes.rules.no_ops import NO_OPS
from harness.passes.rules.repeats import merge_repeats
from harness.passes.rules.rewriter import Rewriter, Rule
from harness.passes.rules.spelled_out import SPELLED_OUT

KIND = "exact"

_TIDYING = (
    *FOLDING,
    *NO_OPS,
    layout.fix_reshape_target,
    layout.merge_reshapes,
    layout.merge_transposes,
    layout.merge_casts,
    layout.merge_slices,
)
_MERGING = (
    affine.fold_batch_norm,
    affine.fold_into_weights,
    affine.merge_arithmetic,
    layers.pad_into_conv,
    layers.matmul_add,
    layers.merge_clips,
)
_ACTIVATING = (layers.conv_activation, layers.conv_add_activation)


def fuse(model: ir.Model, context: PassContext) -> ir.Model:
    """Options: `patterns`, users' own as `module:name`; `without`, names of rules to leave out."""
    options = context.read_options("fuse", patterns=(), without=())
    own = [each for spec in _listed(options, "patterns") for each in _pattern(spec).rules]
    # Each stage would hide from the one before it the nodes that that one looks for.
    stages = _without(_listed(options, "without"), [_TIDYING, own, SPELLED_OUT, _MERGING, _ACTIVATING])
    inline_batch_norms(model, context)
    rewriter = Rewriter(model, context)
    rewriter.run(stages[0])
    while merge_repeats(rewriter) and rewriter.run(stages[0]):
        pass
    for stage in stages[1:]:
        rewriter.run(stage)
    rewriter.run(stages[0])
    rewriter.finish()
    return model


def _listed(options: Mapping[str, Any], option: str) -> list[str | Pattern]:
    given = options[option]
    return list(given) if isinstance(given, list | tuple) else [given]


def _pattern(spec: str | Pattern) -> Pattern:
    found = import_object(spec) if isinstance(spec, str) and ":" in spec else spec
    if not isinstance(found, Pattern):
        raise InputError(f"{spec!r} is no pattern; give module:name of a function under @harness.pattern")
    return found


def _without(names: Sequence[object], stages: Sequence[Sequence[Rule]]) -> list[list[Rule]]:
    known = {each.name for stage in stages for each in stage}
    for name in map(str, names):
        if name not in known:
            raise InputError(f"fuse has no rule {name!r}; {suggest(name, known)}")
    return [[each for each in stage if each.name not in names] for stage in stages]
