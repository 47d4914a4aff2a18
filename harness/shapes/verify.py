"""Checking an engine against what onnxruntime really produces."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from harness.graph.inputs import Point
from harness.runtime.evaluation import evaluate
from harness.shapes.engine import Engine
from harness.shapes.table import Shape


class Mismatch(NamedTuple):
    tensor: str
    claimed: Shape
    real: tuple[int, ...]


def computed_tensors(engine: Engine) -> list[str]:
    """The tensors that the nodes of the main graph make, without sequences."""
    names = (value.name for node in engine.model.graph for value in node.outputs)
    return [name for name in names if name and engine.tensors[name].sequence is None]


def is_resolved(shape: Shape) -> bool:
    return shape is not None and None not in shape


def resolved_share(engine: Engine, point: Point) -> float:
    shapes, names = engine.at(point), computed_tensors(engine)
    return sum(is_resolved(shapes[name]) for name in names) / len(names) if names else 1.0


def agrees(claimed: Shape, real: tuple[int, ...]) -> bool:
    if claimed is None:
        return True
    return len(claimed) == len(real) and all(a in (None, b) for a, b in zip(claimed, real, strict=True))


def mismatches(engine: Engine, feeds: Mapping[str, Any], point: Point) -> list[Mismatch]:
    """The tensors of which the engine gives a dim or a rank that onnxruntime, optimiser off, does not."""
    claimed = engine.at(point)
    real = evaluate(engine.model, feeds, expose=computed_tensors(engine))
    return [
        Mismatch(name, claimed[name], array.shape)
        for name, array in real.items()
        if isinstance(array, np.ndarray) and not agrees(claimed[name], array.shape)
    ]


def figures(engine: Engine, feeds: Mapping[str, Any] | None, point: Point) -> dict[str, float | int | None]:
    """What each run stores. Without feeds, for a model that cannot run, nothing is checked."""
    wrong = None if feeds is None else len(mismatches(engine, feeds, point))
    return {"resolved_share": resolved_share(engine, point), "wrong_shapes": wrong}
