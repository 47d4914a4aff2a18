"""The check itself: outputs first, then the noise floor, then regions, each only if still needed."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import onnx_ir as ir

from harness.errors import InputError, describe, suggest
from harness.graph.inputs import InputShapes, Point, Ranges
from harness.passes.checking.measures import METRICS, distance, lossy_error, mismatch
from harness.passes.checking.noise import random_nodes, seeded
from harness.passes.checking.reference import Reference
from harness.passes.checking.regions import Finding, compare_regions, describe_difference, first_beyond
from harness.passes.checking.result import CheckResult
from harness.passes.checking.running import Session, Tensors, optimised, saved
from harness.passes.checking.samples import FEWEST_SAMPLES, Feeder, choose_samples, overriding_sample
from harness.passes.checking.structure import interface_change, shape_change
from harness.passes.checking.tolerances import CLEAR_FACTOR, Agreement, agreement, tolerances
from harness.passes.registry import Kind
from harness.runtime.session import require_providers
from harness.runtime.settings import REFERENCE, Settings

# Top-1 agreement gets one answer from each row, so it needs more of them.
_TOP1_SAMPLES = 32
_SEVERITY = ("ok", "unverifiable", "wrong")


def check(
    original: ir.Model,
    variant: ir.Model | None,
    *,
    kind: Kind,
    feeder: Feeder,
    points: Sequence[Point],
    ranges: Ranges,
    settings: Sequence[Settings],
    metric: str | None = None,
    budget: float | None = None,
    inputs: InputShapes | None = None,
    one_point: bool = False,
) -> CheckResult:
    """Compare `variant`, with the optimiser off and under each of `settings`, with `original`.

    With no variant, the original itself is checked under `settings`. A `budget`, in terms of `metric`,
    makes any variant lossy. Raises `Unrunnable` if onnxruntime refuses the original.
    """
    metric = metric or "relative_l2"
    if metric not in METRICS:
        raise InputError(f"there is no metric {metric!r}; {suggest(metric, METRICS)}")
    if kind == "lossy" and budget is None:
        raise InputError("a lossy variant needs a budget")
    for each in settings:
        require_providers(each)
    if variant is not None and (change := interface_change(original, variant)):
        return CheckResult("wrong", cause=change)
    fewest = _TOP1_SAMPLES if budget is not None and metric == "top1" else FEWEST_SAMPLES
    explore = kind != "one_point" and not one_point
    samples = choose_samples(original, feeder, points, ranges, explore=explore, fewest=fewest)
    if kind == "structural" and variant is not None:
        change = shape_change(
            original, variant, [each.point for each in samples if each.timed], ranges, inputs
        )
        return CheckResult("wrong" if change else "ok", cause=change)
    if variant is not None:
        samples += overriding_sample(original, variant, samples[0], samples[-1].seed + 1)
    original, variant, unpaired = _seeded_alike(original, variant)
    with ExitStack() as files:
        path = files.enter_context(saved(original))
        reference = Reference(original, path, samples)
        if variant is None:
            _ = reference.noise  # The original's row always reports it.
            judge = _Judge(reference, original, path, metric, None)
        else:
            path = files.enter_context(saved(variant))
            judge = _Judge(reference, variant, path, metric, budget)
        result = judge.under_each([*([] if variant is None else [REFERENCE]), *settings])
    if result.status == "wrong" and unpaired:
        result = CheckResult("unverifiable", cause=f"its random operators were renamed, and {result.cause}")
    return replace(result, noise_floor=reference.measured_noise_floor())


def _seeded_alike(original: ir.Model, variant: ir.Model | None) -> tuple[ir.Model, ir.Model | None, bool]:
    """Both models seeded, and whether their random operators may have been paired wrongly."""
    ours, theirs = (
        [node.outputs[0].name for node in random_nodes(each)] for each in (original, variant or original)
    )
    by_name = set(theirs) <= set(ours)
    return seeded(original, by_name), variant and seeded(variant, by_name), not by_name and len(ours) > 1


@dataclass
class _Judge:
    reference: Reference
    variant: ir.Model
    path: Path
    metric: str
    budget: float | None  # None: exact.

    def under_each(self, settings: Sequence[Settings]) -> CheckResult:
        results = [CheckResult("ok", 0.0)]
        for each in dict.fromkeys(settings):
            result = self._under(each)
            if result.cause and each != REFERENCE:
                result = replace(result, cause=f"with {each.label}, {result.cause}")
            if result.status == "wrong":
                return result
            results.append(result)
        if blind_spot := self.reference.blind_spot():
            return CheckResult("unverifiable", cause=blind_spot)
        return max(results, key=lambda each: (_SEVERITY.index(each.status), each.error or 0))

    def _under(self, settings: Settings) -> CheckResult:
        samples = self.reference.samples
        if settings != REFERENCE and self.metric != "top1":
            samples = samples[: 1 + sum(sample.timed for sample in samples)]
        outputs: list[Tensors] = []
        where = "to load it"
        try:
            session = Session(self.path, settings)
            for sample in samples:
                where = f"at {sample.label}"
                outputs.append(session(sample.feeds))
        except MemoryError:
            raise
        except Exception as error:
            cause = describe(error).replace(str(self.path), "the model")
            return CheckResult("wrong", cause=f"onnxruntime fails {where}: {cause}")
        del session
        return self._exact(outputs, settings) if self.budget is None else self._lossy(outputs, self.budget)

    def _exact(self, outputs: list[Tensors], settings: Settings) -> CheckResult:
        reference = self.reference
        tolerance = tolerances(reference.model)
        largest, doubts = 0.0, []
        for index, actual in enumerate(outputs):
            for name in reference.names:
                error = distance(reference.outputs[index][name], actual[name])
                found = agreement(error, tolerance[name]) and agreement(
                    error, tolerance[name], reference.noise[name]
                )
                if found:
                    doubts.append((-found, reference.samples[index].volume, index, name, error.overall))
                else:
                    largest = max(largest, error.overall)
        if not doubts:
            return CheckResult("ok", largest)
        doubts.sort()
        found, _, index, name, overall = doubts[0]
        difference = describe_difference(reference.outputs[index][name], outputs[index][name])
        about = f"output {name!r} {difference} at {reference.samples[index].label}"
        finding = self._regions(
            list(dict.fromkeys(doubt[2] for doubt in doubts)), settings, Agreement(-found), name
        )
        if finding.agreement is Agreement.AGREES:
            return CheckResult("ok", max(largest, finding.error))
        if finding.agreement is Agreement.TOO_NOISY:
            noise = f"rounding alone moves it by {reference.noise[name].overall:.2g}"
            return CheckResult(
                "unverifiable", cause=f"{about}, but {noise}; tensor {finding.tensor!r} is too noisy to judge"
            )
        first = f"the first tensor that diverges is {finding.tensor!r}"
        detail = f", which {finding.detail}" if finding.tensor != name else ""
        return CheckResult("wrong", _finite(overall), cause=f"{about}; {first}{detail}")

    def _regions(self, indexes: list[int], settings: Settings, outputs: Agreement, name: str) -> Finding:
        """What the regions show or, if the models can't be cut, what the outputs did."""
        samples = [self.reference.samples[index] for index in indexes]
        try:
            variant = self.variant if settings.optimization == "off" else optimised(self.path, settings)
            finding = compare_regions(
                self.reference.model, variant, samples, replace(settings, optimization="off")
            )
        except MemoryError:
            raise
        except Exception:
            return Finding(outputs, tensor=name)
        if finding.agreement is Agreement.TOO_NOISY and outputs is Agreement.DIVERGES:
            return replace(finding, agreement=outputs)
        return finding

    def _lossy(self, outputs: list[Tensors], budget: float) -> CheckResult:
        reference = self.reference
        errors = {name: self._lossy_error(name, outputs) for name in reference.names}
        beyond = sorted((name for name in errors if errors[name] > budget), key=lambda name: -errors[name])
        if not beyond:
            return CheckResult("ok", max(errors.values()))
        noise = {name: self._lossy_error(name, reference.nudged_outputs) for name in beyond}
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
        first = first_beyond(reference.model, self.variant, reference.samples[index], relative) or name
        return CheckResult(
            "wrong", _finite(errors[name]), cause=f"{about}; the first tensor that diverges is {first!r}"
        )

    def _lossy_error(self, name: str, outputs: list[Tensors]) -> float:
        expected = [each[name] for each in self.reference.outputs[: len(outputs)]]
        return lossy_error(self.metric, expected, [each[name] for each in outputs])


def _finite(error: float) -> float | None:
    return error if math.isfinite(error) else None
