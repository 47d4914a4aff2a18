"""Transforming one model from file to file."""

import sys
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx_ir as ir

from harness.errors import InputError
from harness.graph.editing import all_nodes
from harness.graph.inputs import InputShapes, Point, Ranges
from harness.graph.loading import load
from harness.graph.saving import save
from harness.passes.context import Skip
from harness.passes.pipeline import TransformResult, transform
from harness.runtime.settings import Settings

if TYPE_CHECKING:
    from harness.passes.checking import CheckResult


@dataclass(frozen=True)
class TransformReport:
    output: str | None  # None: nothing was written.
    kind: str
    nodes_before: int
    nodes_after: int
    applied: dict[str, int]
    skipped: list[Skip]
    check: "CheckResult | None"

    @property
    def is_wrong(self) -> bool:
        return self.check is not None and self.check.status == "wrong"

    def text(self) -> str:
        lines = [f"applied {count:5}  {name}" for name, count in self.applied.items()]
        examples = {(each.rule, each.reason): each.node for each in reversed(self.skipped)}
        for (name, reason), count in Counter((each.rule, each.reason) for each in self.skipped).items():
            where = f" ({'first ' * (count > 1)}at {node!r})" if (node := examples[name, reason]) else ""
            lines.append(f"skipped {count:5}  {name}: {reason}{where}")
        lines.append(f"nodes: {self.nodes_before} -> {self.nodes_after}")
        if self.check is not None:
            lines.append(
                f"check: {self.check.status}; {self.check.cause or f'error {self.check.error or 0:.2g}'}"
            )
        lines.append(
            f"wrote {self.output}"
            if self.output
            else "nothing written" + " (use -o FILE)" * (not self.is_wrong)
        )
        return "\n".join(lines)


def transform_file(
    source: Path,
    passes: Sequence[str],
    target: Path | None,
    *,
    ranges: Ranges,
    point: Point | None,
    inputs: InputShapes,
    options: Mapping[str, Mapping[str, Any]],
    check: bool,
    budget: float | None,
) -> TransformReport:
    # Users' own passes are in the current folder. It goes last, so that it shadows no library.
    sys.path.append(str(Path.cwd()))
    model = load(source)
    result = transform(model, passes, ranges, point, inputs, options)
    verdict = _checked(source, model, result, ranges, point or {}, inputs, budget) if check else None
    if verdict is not None and verdict.status == "wrong":
        target = None
    if target is not None:
        save(result.model, target)
    before, after = (sum(1 for _ in all_nodes(each)) for each in (model, result.model))
    return TransformReport(
        str(target) if target else None, result.kind, before, after, result.applied, result.skipped, verdict
    )


def parse_options(texts: Iterable[str]) -> dict[str, dict[str, Any]]:
    """From `PASS.NAME=VALUE`, where the value is TOML or else plain text."""
    options: dict[str, dict[str, Any]] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        pass_name, _, name = key.strip().rpartition(".")
        if not (equals and pass_name and name):
            raise InputError(f"cannot read {text!r}; write it like --option fuse.without=gelu")
        try:
            options.setdefault(pass_name, {})[name] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            options.setdefault(pass_name, {})[name] = value.strip()
    return options


def _checked(
    source: Path,
    model: ir.Model,
    result: TransformResult,
    ranges: Ranges,
    point: Point,
    inputs: InputShapes,
    budget: float | None,
) -> "CheckResult":
    from harness.passes.checking import Unrunnable, check
    from harness.zoo.feeds import Feeder

    try:
        return check(
            model,
            result.model,
            kind=result.kind,
            feeder=Feeder(model, inputs),
            points=[point],
            ranges=ranges,
            settings=[Settings()],
            budget=result.budget if budget is None else budget,
            inputs=inputs,
            one_point=result.one_point,
        )
    except Unrunnable as error:
        raise InputError(f"{source}: cannot be checked, as onnxruntime refuses it: {error}") from error
