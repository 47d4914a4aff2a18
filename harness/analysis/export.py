"""A model as four files that belong together: fused graph, compute graph, shape engine and memory plan."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from harness.analysis.compute_graph import remove_shape_nodes, unnest
from harness.analysis.memory.plan import ALIGNMENT, Plan
from harness.analysis.memory.planner import plan_memory
from harness.analysis.memory.sizes import planned_ranges
from harness.analysis.memory.storage import read_plan_file, save_plan
from harness.analysis.sites import Body, Site, expand
from harness.errors import InputError
from harness.graph.inputs import InputShapes, Point, Ranges
from harness.graph.loading import load
from harness.graph.saving import save
from harness.passes.context import PassContext
from harness.passes.pipeline import transform
from harness.shapes import Engine, load_engine, shape_engine

FUSED, COMPUTE_GRAPH, ENGINE, PLAN = SUFFIXES = (".fused.onnx", ".cg", ".se", ".cm")
COMPUTE_GRAPH_VERSION = "1"
VERSION_KEY, SHAPE_INPUTS_KEY = "harness.compute_graph.version", "harness.compute_graph.shape_inputs"
# Weights past protobuf's limit lie beside their model.
_CHECKED = (FUSED, COMPUTE_GRAPH, ENGINE, f"{FUSED}.data", f"{COMPUTE_GRAPH}.data")


@dataclass(frozen=True)
class Export:
    fused: ir.Model
    compute_graph: ir.Model
    engine: Engine
    plan: Plan

    @property
    def shape_inputs(self) -> list[str]:
        return list(json.loads(self.compute_graph.metadata_props[SHAPE_INPUTS_KEY]))

    def shape_feeds(self, point: Point | None = None) -> dict[str, NDArray[Any] | None]:
        """What the compute graph takes at `point`, besides the model's own inputs."""
        self.engine.check(point)
        return {name: self.engine.values_at(name, point) for name in self.shape_inputs}

    def save(self, stem: str | os.PathLike[str]) -> list[Path]:
        """Write `stem` with each suffix. The plan comes last, and holds the others' checksums."""
        paths = [_with_suffix(stem, suffix) for suffix in SUFFIXES]
        save(self.fused, paths[0])
        save(self.compute_graph, paths[1])
        self.engine.save(paths[2])
        written = {suffix: _with_suffix(stem, suffix) for suffix in _CHECKED}
        save_plan(
            self.plan, paths[3], {suffix: _digest(path) for suffix, path in written.items() if path.exists()}
        )
        return paths


def export(
    model: ir.Model,
    ranges: Ranges | None = None,
    point: Point | None = None,
    inputs: InputShapes | None = None,
    *,
    bounds: Mapping[str, int] | None = None,
    fuse: bool = True,
    in_place: bool = True,
    alignment: int = ALIGNMENT,
) -> Export:
    """All four parts hold for the same ranges. The dims that `point` gives are fixed in them."""
    ranges = planned_ranges(shape_engine(model, ranges, inputs), point)
    fused = transform(model, ["fuse"] if fuse else [], ranges, inputs=inputs).model
    unnest(fused, PassContext(ranges, inputs=inputs or {}))
    compute = fused.clone()
    engine = shape_engine(compute, ranges, inputs)
    cut = remove_shape_nodes(engine)
    plan = plan_memory(engine, bounds=bounds, in_place=in_place, alignment=alignment)
    _put_in_order(expand(engine), {name: step for step, name in enumerate(plan.steps)})
    compute.metadata_props[VERSION_KEY] = COMPUTE_GRAPH_VERSION
    compute.metadata_props[SHAPE_INPUTS_KEY] = json.dumps(cut.shape_inputs)
    return Export(fused, compute, shape_engine(fused, ranges, inputs), plan)


def load_export(stem: str | os.PathLike[str]) -> Export:
    """The files that `Export.save` wrote, unless one is damaged or comes from another export."""
    plan, digests = read_plan_file(_with_suffix(stem, PLAN))
    for suffix in (suffix for suffix in _CHECKED if suffix in SUFFIXES or suffix in digests):
        path = _with_suffix(stem, suffix)
        if not path.is_file():
            raise InputError(f"{path}: this file of the export is missing")
        if _digest(path) != digests.get(suffix):
            raise InputError(
                f"{path}: damaged, or not exported together with {_with_suffix(stem, PLAN).name}"
            )
    compute = load(path := _with_suffix(stem, COMPUTE_GRAPH))
    if (version := compute.metadata_props.get(VERSION_KEY)) != COMPUTE_GRAPH_VERSION:
        raise InputError(
            f"{path}: it has format version {version}, and this harness reads {COMPUTE_GRAPH_VERSION}"
        )
    return Export(load(_with_suffix(stem, FUSED)), compute, load_engine(_with_suffix(stem, ENGINE)), plan)


def _put_in_order(body: Body, step_of: Mapping[str, int]) -> None:
    """Name the nodes as the plan's steps, and sort them so. Constant nodes are no steps, and come first."""

    def first_step(site: Site) -> int:
        names = [site.label, *(f"{inner.name}:enter" for inner in site.bodies)]
        return next((step_of[name] for name in names if name in step_of), -1)

    for site in sorted(body.sites, key=first_step):
        site.node.name = site.label
        body.scope.graph.remove(site.node)
        body.scope.graph.append(site.node)
        for inner in site.bodies:
            _put_in_order(inner, step_of)


def _with_suffix(stem: str | os.PathLike[str], suffix: str) -> Path:
    return Path(f"{os.fspath(stem)}{suffix}")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
