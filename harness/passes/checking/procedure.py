"""The check, from the choice of samples to one verdict for all settings."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from harness.errors import InputError, describe, suggest
from harness.graph.inputs import InputShapes, Point, Ranges
from harness.passes.checking.judges import ExactJudge, LossyJudge
from harness.passes.checking.measures import METRICS
from harness.passes.checking.noise import random_nodes, seeded
from harness.passes.checking.reference import Reference
from harness.passes.checking.result import CheckResult
from harness.passes.checking.running import Session, Tensors, saved
from harness.passes.checking.samples import Feeder, choose_samples, overriding_sample
from harness.passes.checking.structure import interface_change, shape_change
from harness.passes.registry import Kind
from harness.runtime.session import require_providers
from harness.runtime.settings import REFERENCE, Settings

# Top-1 agreement gets one answer from each row, so it needs more of them.
_TOP1_SEEDS = 32

Judge = ExactJudge | LossyJudge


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
    seeds = _TOP1_SEEDS if budget is not None and metric == "top1" else 1
    explore = kind != "one_point" and not one_point
    samples = choose_samples(original, feeder, points, ranges, explore=explore, seeds=seeds)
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
        else:
            path, settings = files.enter_context(saved(variant)), [REFERENCE, *settings]
        exact = ExactJudge(reference, variant or original, path)
        judge = exact if budget is None else LossyJudge(exact, metric, budget)
        result = _verdict(reference, path, judge, settings)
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


def _verdict(reference: Reference, path: Path, judge: Judge, settings: Sequence[Settings]) -> CheckResult:
    results = [CheckResult("ok", 0.0)]
    for each in dict.fromkeys(settings):
        result = _verdict_under(reference, path, judge, each)
        if result.cause and each != REFERENCE:
            result = replace(result, cause=f"with {each.label}, {result.cause}")
        if result.status == "wrong":
            return result
        results.append(result)
    if blind_spot := reference.blind_spot():
        return CheckResult("unverifiable", cause=blind_spot)
    worst = max(results, key=lambda each: (each.status != "ok", each.error or 0))
    return replace(worst, lossy=any(each.lossy for each in results))


def _verdict_under(reference: Reference, path: Path, judge: Judge, settings: Settings) -> CheckResult:
    outputs: list[Tensors] = []
    where = "to load it"
    try:
        session = Session(path, settings)
        for sample in reference.samples if settings == REFERENCE else reference.core_samples:
            where = f"at {sample.label}"
            outputs.append(session(sample.feeds))
    except MemoryError:
        raise
    except Exception as error:
        cause = describe(error).replace(str(path), "the model")
        return CheckResult("wrong", cause=f"onnxruntime fails {where}: {cause}")
    del session
    return judge(outputs, settings)
