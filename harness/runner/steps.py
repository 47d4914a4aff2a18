"""The work on one model. Each function runs in a child process of its own, after `enter`."""

import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from harness.analysis.figures import analyse as count_and_plan
from harness.errors import InputError, describe
from harness.graph.editing import all_nodes
from harness.graph.loading import load
from harness.graph.saving import save
from harness.passes import checking, pipeline
from harness.passes.weightless.markers import is_stripped
from harness.runner.operators import Operators
from harness.runner.orders import Order
from harness.runner.records import Analysed, Checked, Made, Prepared
from harness.runtime.settings import Settings
from harness.shapes import shape_engine, verify
from harness.store.artifacts import Artifacts
from harness.store.models import put_model
from harness.store.status import Status
from harness.timing import write_feeds
from harness.zoo import Variant, sources
from harness.zoo.feeds import Feeder
from harness.zoo.lock import Pin


def enter(user_folder: Path, scratch: Path, operators: Operators) -> None:
    os.chdir(user_folder)
    sys.path.insert(0, str(user_folder))
    # Bytecode is stamped to the second, so a quick edit could run as the old code.
    sys.dont_write_bytecode = True
    # The task clears this up, also after a crash.
    tempfile.tempdir = str(scratch)
    operators.install()


def fetch(
    order: Order, pin: Pin | None, store: Artifacts, on_progress: Callable[..., None]
) -> tuple[str, Pin | None]:
    fetched = sources.fetch(order.entry, Path.cwd(), pin, on_progress)
    return put_model(store, fetched.path), fetched.pin


def prepare(
    order: Order, source: Path, digest: str, points: list[dict[str, int]], store: Artifacts
) -> Prepared:
    model = load(source)
    file_bytes = store.manifest(digest).size
    if is_stripped(model):
        model = _filled(order, model)
        digest = _put(model, store)
    feeder = _feeder(order, model)
    dims = [feeder.complete(point, order.entry.dims) for point in points]
    path = Path(tempfile.gettempdir(), "feeds.npz")
    feeds = [store.put({path.name: write_feeds(feeder(point), path)}) for point in dims]
    return Prepared(Made(digest, file_bytes, _count_nodes(model)), dims, feeds)


def transform(
    order: Order, variant: Variant, original: Path, point: dict[str, int], store: Artifacts
) -> Made:
    entry = order.entry
    try:
        result = pipeline.transform(
            load(original), variant.passes, entry.dims, point, entry.inputs, variant.options
        )
    except Exception as error:
        _note_users_line(error)
        raise
    digest = _put(result.model, store)
    file_bytes = store.manifest(digest).size
    if is_stripped(result.model):
        digest = _put(_filled(order, result.model), store)
    nodes = _count_nodes(result.model)
    return Made(
        digest,
        file_bytes,
        nodes,
        result.kind,
        result.budget,
        result.one_point,
        result.applied,
        result.skipped,
    )


def check(
    order: Order,
    variant: Variant,
    made: Made,
    original: Path,
    candidate: Path | None,
    points: list[dict[str, int]],
) -> list[Checked]:
    """One result for each of the settings. `candidate` is None for the original itself."""
    reference = load(original)
    model = load(candidate) if candidate else None
    feeder = _feeder(order, reference)

    def under(settings: list[Settings]) -> Checked:
        try:
            result = checking.check(
                reference,
                model,
                kind=made.kind,
                feeder=feeder,
                points=points,
                ranges=order.entry.dims,
                one_point=made.one_point,
                settings=settings,
                metric=variant.metric,
                budget=made.budget if variant.budget is None else variant.budget,
                inputs=order.entry.inputs,
            )
        except checking.Unrunnable as error:
            return Checked(Status.UNRUNNABLE, " ".join(str(error).split()))
        lossy = result.lossy if result.status == "ok" and result.error is not None else None
        return Checked(Status(result.status), result.cause, result.error, result.noise_floor, lossy)

    together = under(list(order.settings))
    if together.status == Status.WRONG and len(order.settings) > 1:
        # The optimiser may be to blame, and then the variant is right with it off.
        return [under([each]) for each in order.settings]
    return [together] * len(order.settings)


def analyse(order: Order, path: Path, points: list[dict[str, int]], feeds: Path | None) -> list[Analysed]:
    """With `feeds`, which are those of the first point, the engine is checked against onnxruntime."""
    entry = order.entry
    model = load(path)
    present = {value.name for value in model.graph.inputs}
    engine = shape_engine(
        model, entry.dims, {name: dims for name, dims in entry.inputs.items() if name in present}
    )
    shape_figures = verify.figures(engine, _read_feeds(feeds, present) if feeds else None, points[0])
    analyses = []
    for point in points:
        try:
            figures, plan = count_and_plan(engine.case(point), point, entry.bounds)
            analyses.append(Analysed(shape_figures | figures, [row[:] for row in plan]))
        except InputError as error:
            analyses.append(Analysed(shape_figures, note=describe(error)))
    return analyses


def _feeder(order: Order, model: ir.Model) -> Feeder:
    return Feeder(model, order.entry.inputs, order.entry.feeds, Path.cwd())


def _read_feeds(path: Path, names: set[str | None]) -> dict[str, Any]:
    with np.load(path) as archive:
        return {name: archive[name] for name in archive.files if name in names}


def _filled(order: Order, model: ir.Model) -> ir.Model:
    """A model without weights is checked and timed with seeded ones."""
    return pipeline.transform(model, ["fill_weights"], order.entry.dims, inputs=order.entry.inputs).model


def _put(model: ir.Model, store: Artifacts) -> str:
    with tempfile.TemporaryDirectory() as folder:
        save(model, Path(folder, "model.onnx"))
        return put_model(store, Path(folder, "model.onnx"))


def _count_nodes(model: ir.Model) -> int:
    return sum(1 for _ in all_nodes(model))


def _note_users_line(error: Exception) -> None:
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if path.is_relative_to(Path.cwd()) and not path.is_relative_to(sys.prefix):
            error.add_note(f"at {path.relative_to(Path.cwd())}:{frame.lineno}")
            return
