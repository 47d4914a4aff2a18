"""Comparing each rewritten region on inputs captured from the original.

Rounding cannot build up from one region to the next, so this can judge a model that amplifies it,
and it names the first tensor that goes wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx_ir as ir

from harness.graph.constants import constant_tensor
from harness.graph.editing import input_at, is_op
from harness.passes.checking.cutting import captured_name, changed_regions, computed, cut, region_inputs
from harness.passes.checking.measures import SAME, Distance, distance, lossy_error, mismatch, worst
from harness.passes.checking.noise import nudged_feeds, nudged_model
from harness.passes.checking.running import Session, Tensors, exposing, session_of
from harness.passes.checking.samples import Sample
from harness.passes.checking.tolerances import Agreement, agreement, tolerances
from harness.runtime.settings import REFERENCE, Settings

_MOST_CAPTURED_BYTES = 2**28
_NOISE_RUNS = 3
_WIDENINGS = 3
# A value that lies on the edge of a quantisation step may round either way.
_QUANTISERS = ("QuantizeLinear", "DynamicQuantizeLinear", "DequantizeLinear")
_MOST_ON_EDGE = 0.02


@dataclass(frozen=True)
class Finding:
    agreement: Agreement
    error: float = 0.0
    tensor: str = ""
    detail: str = ""


def describe_difference(expected: Any, actual: Any) -> str:
    error = distance(expected, actual)
    if error.balanced > 100 * error.overall:
        return f"is off by {error.balanced:.2g} in its small elements"
    return mismatch(expected, actual) or f"is off by {error.overall:.2g}"


def shared_tensors(original: ir.Model, variant: ir.Model) -> set[str]:
    return computed(original).keys() & computed(variant).keys()


def compare_regions(
    original: ir.Model,
    variant: ir.Model,
    needed: Sequence[Sample],
    more: Sequence[Sample],
    settings: Settings,
) -> Finding:
    """The first region that diverges, else one too noisy to judge, else the largest error.

    Those of `more` whose tensors would take too much memory are left out.
    """
    cuts = shared_tensors(original, variant)
    outputs = {value.name for value in original.graph.outputs}
    first, widenings = None, 0
    while True:
        regions = _Regions(original, variant, cuts, settings)
        if opaque := regions.opaque() - outputs:
            cuts -= opaque
            continue
        findings = regions.compare(needed, more)
        diverging = [each for each in findings if each.agreement is Agreement.DIVERGES]
        if not diverging:
            found = max(findings, key=lambda each: (each.agreement, each.error))
            return first if first and found.agreement is not Agreement.AGREES else found
        first = first or diverging[0]
        if widenings == _WIDENINGS or any(each.tensor in outputs for each in diverging):
            return first
        # A pass may give an old name a new meaning, so join these regions to the ones after them.
        cuts -= {each.tensor for each in diverging}
        widenings += 1


def first_beyond(original: ir.Model, variant: ir.Model, sample: Sample, budget: float) -> str | None:
    """The first rewritten tensor whose relative error, with all that came before it, passes `budget`."""
    if not (targets := changed_regions(original, variant, shared_tensors(original, variant))):
        return None
    sessions = [session_of(exposing(model, targets)) for model in (original, variant)]
    feedable = sessions[0].feedable() & sessions[1].feedable()
    targets = [name for name in targets if name in feedable]
    expected, actual = (session(sample.feeds, targets) for session in sessions)
    errors = ((name, lossy_error("relative_l2", [expected[name]], [actual[name]])) for name in targets)
    return next((name for name, error in errors if error > budget), None)


class _Regions:
    def __init__(self, original: ir.Model, variant: ir.Model, cuts: set[str], settings: Settings) -> None:
        self._original, self._variant, self._settings = original, variant, settings
        self._values = computed(original)
        changed = (
            changed_regions(original, variant, cuts) if settings.providers == REFERENCE.providers else []
        )
        # Where the graphs do not explain a difference, the kernels must, and any of them may.
        self._targets = changed or [name for name in self._values if name in cuts]
        self._starts = sorted(
            set().union(*(region_inputs(each, self._targets, cuts) for each in (original, variant)))
        )
        self._capture = session_of(exposing(original, {*self._starts, *self._targets}))
        self._tolerances = tolerances(original)
        self._captured: Tensors = {}

    def opaque(self) -> set[str]:
        """The tensors that cannot be captured, such as sequences."""
        return self._capture.types.keys() - self._capture.feedable()

    def compare(self, needed: Sequence[Sample], more: Sequence[Sample]) -> list[Finding]:
        findings: list[Finding] = []
        bytes_per_volume = 0.0
        for index, sample in enumerate([*needed, *more]):
            if index >= len(needed) and bytes_per_volume * sample.volume > _MOST_CAPTURED_BYTES:
                continue
            findings += self._compare_at(sample)
            if any(each.agreement is Agreement.DIVERGES for each in findings):
                break
            bytes_per_volume = (
                sum(getattr(each, "nbytes", 0) for each in self._captured.values()) / sample.volume
            )
        return findings

    def _compare_at(self, sample: Sample) -> list[Finding]:
        self._captured = expected = self._capture(sample.feeds)
        feeds = {**sample.feeds, **{captured_name(name): expected[name] for name in self._starts}}
        actual = self._variant_session(feeds)
        errors = {name: self._error(name, expected[name], actual[name]) for name in self._targets}
        doubtful = [name for name, error in errors.items() if agreement(error, self._tolerances[name])]
        details = {name: describe_difference(expected[name], actual[name]) for name in doubtful}
        del actual
        noise = dict.fromkeys(errors, SAME)
        for seed in range(_NOISE_RUNS):
            if not (doubtful := [name for name in doubtful if self._agreement(name, errors, noise)]):
                break
            for name, moved in self._nudged_session(nudged_feeds(feeds, seed), doubtful).items():
                noise[name] = worst([noise[name], distance(expected[name], moved)])
        return [
            Finding(self._agreement(name, errors, noise), error.overall, name, details.get(name, ""))
            for name, error in errors.items()
        ]

    def _agreement(self, name: str, errors: dict[str, Distance], noise: dict[str, Distance]) -> Agreement:
        return agreement(errors[name], self._tolerances[name], noise[name])

    def _error(self, name: str, expected: Any, actual: Any) -> Distance:
        node = self._values[name].producer()
        if node and is_op(node, *_QUANTISERS) and not mismatch(expected, actual):
            is_integer = expected.dtype.kind in "iu"
            scale = None if is_integer else constant_tensor(input_at(node, 1), self._original)
            step = 1 if is_integer else 0 if scale is None else float(np.abs(scale.numpy()).max())
            moved = np.abs(expected.astype(np.float64) - actual)
            is_rare = np.count_nonzero(moved) <= max(1, _MOST_ON_EDGE * moved.size)
            if is_rare and moved.max(initial=0) < 1.5 * step:
                return SAME
        return distance(expected, actual)

    @cached_property
    def _variant_session(self) -> Session:
        return session_of(self._cut(self._variant), self._settings)

    @cached_property
    def _nudged_session(self) -> Session:
        return session_of(nudged_model(self._cut(self._original)))

    def _cut(self, model: ir.Model) -> ir.Model:
        return cut(model, self._targets, {name: self._captured[name] for name in self._starts})
