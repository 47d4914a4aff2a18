"""What can be checked without running anything: the interface, and the shapes of the outputs."""

from collections.abc import Sequence

import onnx_ir as ir

from harness.graph.inputs import InputShapes, Point, Ranges


def interface_change(original: ir.Model, variant: ir.Model) -> str | None:
    """How the variant's inputs or outputs differ in name, order or type, if they do."""
    for role, ours, theirs in (
        ("input", _fed(original), _fed(variant)),
        ("output", original.graph.outputs, variant.graph.outputs),
    ):
        names = [[value.name for value in values] for values in (ours, theirs)]
        if names[0] != names[1]:
            return f"the {role}s are {names[1]}, not {names[0]}"
        for one, other in zip(ours, theirs, strict=True):
            if one.type is not None and one.type != other.type:
                return f"{role} {one.name!r} has type {other.type}, not {one.type}"
    return None


def shape_change(
    original: ir.Model, variant: ir.Model, points: Sequence[Point], ranges: Ranges, inputs: InputShapes | None
) -> str | None:
    """The first tensor that the shape engine finds to differ between the models, if any."""
    from harness.shapes import shape_engine

    engines = [shape_engine(model, ranges, inputs) for model in (original, variant)]
    for point in points:
        ours, theirs = (engine.at(point) for engine in engines)
        for name, shape in ours.items():
            other = theirs.get(name)
            if shape is not None and other is not None and _contradict(shape, other):
                return f"tensor {name!r} has shape {list(other)}, not {list(shape)}"
    return None


def _contradict(one: Sequence[int | None], other: Sequence[int | None]) -> bool:
    return len(one) != len(other) or any(
        None not in pair and pair[0] != pair[1] for pair in zip(one, other, strict=True)
    )


def _fed(model: ir.Model) -> list[ir.Value]:
    return [value for value in model.graph.inputs if not value.is_initializer()]
