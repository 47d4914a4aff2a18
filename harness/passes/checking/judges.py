"""Judging a variant's outputs. The noise floor and the regions are consulted only if still needed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx_ir as ir

from harness.passes.checking.measures import distance, lossy_error, mismatch
from harness.passes.checking.reference import Reference
from harness.passes.checking.regions import (
    Finding,
    compare_regions,
    describe_difference,
    first_beyond,
    shared_tensors,
)
from harness.passes.checking.result import CheckResult
from harness.passes.checking.running import Tensors, optimised
from harness.passes.checking.tolerances import CLEAR_FACTOR, Agreement, agreement, tolerances
from harness.runtime.settings import Settings


@dataclass(frozen=True)
class _Doubt:
    agreement: Agreement
    index: int  # Of the sample.
    output: str
    error: float


@dataclass(frozen=True)
class ExactJudge:
    reference: Reference
    variant: ir.Model
    path: Path

    def __call__(self, outputs: Sequence[Tensors], settings: Settings) -> CheckResult:
        reference = self.reference
        largest, doubts = self._compare(outputs)
        if not doubts:
            return CheckResult("ok", largest)
        doubts.sort(key=lambda each: (-each.agreement, reference.samples[each.index].volume, -each.error))
        finding = self._regions(doubts, settings)
        if finding.agreement is Agreement.AGREES:
            return CheckResult("ok", max(largest, finding.error))
        if finding.agreement is Agreement.TOO_NOISY and doubts[0].agreement is Agreement.AGREES:
            return CheckResult("ok", max(each.error for each in doubts))
        index, name = doubts[0].index, doubts[0].output
        difference = describe_difference(reference.outputs[index][name], outputs[index][name])
        about = f"output {name!r} {difference} at {reference.samples[index].label}"
        if finding.agreement is Agreement.TOO_NOISY and doubts[0].agreement is Agreement.TOO_NOISY:
            noise = f"rounding alone moves it by {reference.noise[name].overall:.2g}"
            cause = f"{about}, but {noise}; tensor {finding.tensor!r} is too noisy to judge"
            return CheckResult("unverifiable", cause=cause)
        return _wrong(
            doubts[0].error, about, finding.tensor, finding.detail if finding.tensor != name else ""
        )

    def _compare(self, outputs: Sequence[Tensors]) -> tuple[float, list[_Doubt]]:
        """The largest error that is surely rounding, and the errors that may not be."""
        tolerance = tolerances(self.reference.model)
        largest, doubts = 0.0, []
        for index, actual in enumerate(outputs):
            for name, expected in self.reference.outputs[index].items():
                error = distance(expected, actual[name])
                if found := agreement(error, tolerance[name]):
                    found = agreement(error, tolerance[name], self.reference.noise[name])
                if found or error.overall > CLEAR_FACTOR * tolerance[name]:
                    doubts.append(_Doubt(found, index, name, error.overall))
                else:
                    largest = max(largest, error.overall)
        return largest, doubts

    def _regions(self, doubts: Sequence[_Doubt], settings: Settings) -> Finding:
        """What the regions show or, if the models can't be cut, what the outputs did."""
        original, samples = self.reference.model, self.reference.samples
        uncut = Finding(doubts[0].agreement, doubts[0].error, doubts[0].output)
        needed = dict.fromkeys(each.index for each in doubts if each.agreement is Agreement.DIVERGES)
        more = dict.fromkeys(each.index for each in doubts if each.index not in needed)
        try:
            variant = self.variant if settings.optimization == "off" else optimised(self.path, settings)
            if not {each.output for each in doubts} <= shared_tensors(original, variant):
                return uncut
            chosen = ([samples[index] for index in indexes] for indexes in (needed, more))
            return compare_regions(
                original, variant, next(chosen), next(chosen), replace(settings, optimization="off")
            )
        except MemoryError:
            raise
        except Exception:  # A region may refuse the original's tensors, if a pass changed what a name means.
            return uncut


@dataclass(frozen=True)
class LossyJudge:
    exact: ExactJudge
    metric: str
    budget: float

    def __call__(self, outputs: Sequence[Tensors], settings: Settings) -> CheckResult:
        reference, budget = self.exact.reference, self.budget
        errors = {name: self._error(name, outputs) for name in reference.names}
        beyond = sorted((name for name in errors if errors[name] > budget), key=lambda name: -errors[name])
        if not beyond:
            return CheckResult("ok", max(errors.values()), lossy=True)
        # The model may only be amplifying rounding, as a quantised one does with a single step.
        if (strictly := self.exact(outputs, settings)).status == "ok":
            return strictly
        noise = {name: self._error(name, reference.nudged_outputs) for name in beyond}
        # Noise that could not use up half of the budget is no excuse.
        faulty = [
            name for name in beyond if noise[name] < budget / 2 or errors[name] > CLEAR_FACTOR * noise[name]
        ]
        name = (faulty or beyond)[0]
        pairs = [(ours[name], theirs[name]) for ours, theirs in zip(reference.outputs, outputs, strict=False)]
        index = max(range(len(pairs)), key=lambda at: distance(*pairs[at]).overall)
        excess = f"is off by {errors[name]:.2g} ({self.metric}), over the budget of {budget:g}"
        about = f"output {name!r} {mismatch(*pairs[index]) or excess}"
        if not faulty:
            return CheckResult(
                "unverifiable", cause=f"{about}, but rounding alone moves it by {noise[name]:.2g}"
            )
        relative = budget if self.metric == "relative_l2" else distance(*pairs[index]).overall / 2
        first = first_beyond(reference.model, self.exact.variant, reference.samples[index], relative)
        return _wrong(errors[name], about, first or name)

    def _error(self, name: str, outputs: Sequence[Tensors]) -> float:
        expected = [each[name] for each in self.exact.reference.outputs[: len(outputs)]]
        return lossy_error(self.metric, expected, [each[name] for each in outputs])


def _wrong(error: float, about: str, tensor: str, detail: str = "") -> CheckResult:
    cause = f"{about}; the first tensor that diverges is {tensor!r}{detail and f', which {detail}'}"
    return CheckResult("wrong", error if math.isfinite(error) else None, cause=cause)
