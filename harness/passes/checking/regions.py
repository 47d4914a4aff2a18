"""Comparing each rewritten region on inputs captured from the original.

Rounding cannot build up from one region to the next, so this can judge a model that amplifies it,
and it names the first tensor that goes wrong.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx_ir as ir

from harness.passes.checking.cutting import captured_name, changed_regions, computed, cut, region_inputs
from harness.passes.checking.measures import Distance, distance, lossy_error, mismatch, worst
from harness.passes.checking.noise import nudged_feeds, nudged_model
from harness.passes.checking.running import Session, Tensors, exposing, session_of
from harness.passes.checking.samples import Sample
from harness.passes.checking.tolerances import Agreement, agreement, tolerances
from harness.runtime.settings import Settings

_MOST_CAPTURED_BYTES = 2**29
_NOISE_RUNS = 3
_WIDENINGS = 3
# A value that lies on the edge of a quantisation step may round either way.
_QUANTISERS = ("QuantizeLinear", "DynamicQuantizeLinear")
_MOST_ON_EDGE = 0.02


@dataclass(frozen=True)
class Finding:
    agreement: Agreement
    error: float = 0.0
    tensor: str = ""
    detail: str = ""


def describe_difference(expected: object, actual: object) -> str:
    error = distance(expected, actual)
    if error.balanced > 100 * error.overall:
        return f"is off by {error.balanced:.2g} in its small elements"
    return mismatch(expected, actual) or f"is off by {error.overall:.2g}"


def compare_regions(
    original: ir.Model, variant: ir.Model, samples: Sequence[Sample], settings: Settings
) -> Finding:
    """The first region that diverges, else one too noisy to judge, else the largest error.

    The samples after the first are left out once their tensors would take too much memory.
    """
    cuts = computed(original).keys() & computed(variant).keys()
    outputs = {value.name for value in original.graph.outputs}
    capture = session_of(exposing(original, cuts))
    cuts &= capture.feedable() | outputs
    first = None
    # A pass may give an old name a new meaning, so a region that diverges is joined to the next ones.
    for _ in range(1 + _WIDENINGS):
        findings = _Regions(original, variant, cuts, capture, settings).compare(samples)
        diverging = [each for each in findings if each.agreement is Agreement.DIVERGES]
        if not diverging:
            found = max(findings, key=lambda each: (each.agreement, each.error), default=_NO_DIFFERENCE)
            return first if first and found.agreement is not Agreement.AGREES else found
        first = first or diverging[0]
        if any(each.tensor in outputs for each in diverging):
            break
        cuts -= {each.tensor for each in diverging}
    assert first is not None
    return first


_NO_DIFFERENCE = Finding(Agreement.AGREES)


def first_beyond(original: ir.Model, variant: ir.Model, sample: Sample, budget: float) -> str | None:
    """The first rewritten tensor whose relative error, with all that came before it, passes `budget`."""
    cuts = computed(original).keys() & computed(variant).keys()
    if not (targets := changed_regions(original, variant, cuts)):
        return None
    sessions = [session_of(exposing(model, targets)) for model in (original, variant)]
    feedable = sessions[0].feedable() & sessions[1].feedable()
    targets = [name for name in targets if name in feedable]
    expected, actual = (session(sample.feeds, targets) for session in sessions)
    beyond = (
        name for name in targets if lossy_error("relative_l2", [expected[name]], [actual[name]]) > budget
    )
    return next(beyond, None)


class _Regions:
    def __init__(
        self,
        original: ir.Model,
        variant: ir.Model,
        cuts: Collection[str],
        capture: Session,
        settings: Settings,
    ) -> None:
        self._original, self._variant, self._capture, self._settings = original, variant, capture, settings
        self._targets = changed_regions(original, variant, cuts)
        starts = set(cuts) & capture.feedable()
        self._starts = sorted(
            region_inputs(original, self._targets, starts) | region_inputs(variant, self._targets, starts)
        )
        self._tolerances = tolerances(original)
        self._values = computed(original)
        self._captured: Tensors = {}

    def compare(self, samples: Sequence[Sample]) -> list[Finding]:
        findings: list[Finding] = []
        bytes_per_volume = 0.0
        for sample in samples if self._targets else ():
            if bytes_per_volume * sample.volume > _MOST_CAPTURED_BYTES:
                continue
            findings += self._compare_at(sample)
            if any(each.agreement is Agreement.DIVERGES for each in findings):
                break
            bytes_per_volume = (
                sum(getattr(each, "nbytes", 0) for each in self._captured.values()) / sample.volume
            )
        return findings

    def _compare_at(self, sample: Sample) -> list[Finding]:
        self._captured = expected = self._capture(sample.feeds, {*self._starts, *self._targets})
        feeds = {**sample.feeds, **{captured_name(name): expected[name] for name in self._starts}}
        actual = self._variant_session(feeds)
        errors = {name: self._error(name, expected[name], actual[name]) for name in self._targets}
        doubtful = [name for name, error in errors.items() if agreement(error, self._tolerances[name])]
        details = {name: describe_difference(expected[name], actual[name]) for name in doubtful}
        del actual
        noise = dict.fromkeys(doubtful, Distance(0.0, 0.0))
        for seed in range(_NOISE_RUNS if doubtful else 0):
            for name, moved in self._nudged_session(nudged_feeds(feeds, seed), doubtful).items():
                noise[name] = worst([noise[name], distance(expected[name], moved)])
        return [
            Finding(
                agreement(error, self._tolerances[name], noise.get(name)),
                error.overall,
                name,
                details.get(name, ""),
            )
            for name, error in errors.items()
        ]

    def _error(self, name: str, expected: np.ndarray, actual: np.ndarray) -> Distance:
        error = distance(expected, actual)
        producer = self._values[name].producer()
        if (
            producer
            and producer.op_type in _QUANTISERS
            and error.overall <= 1
            and expected.dtype.kind in "iu"
        ):
            steps = np.abs(expected.astype(np.int64) - actual)
            if steps.max(initial=0) <= 1 and steps.sum() <= max(1, _MOST_ON_EDGE * steps.size):
                return Distance(0.0, 0.0)
        return error

    @cached_property
    def _variant_session(self) -> Session:
        return session_of(self._cut(self._variant), self._settings)

    @cached_property
    def _nudged_session(self) -> Session:
        return session_of(nudged_model(self._cut(self._original)))

    def _cut(self, model: ir.Model) -> ir.Model:
        return cut(model, self._targets, {name: self._captured[name] for name in self._starts})
