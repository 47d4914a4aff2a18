"""Running a model that is held in memory."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx_ir as ir

from harness.graph.saving import save
from harness.runtime.session import open_session
from harness.runtime.settings import REFERENCE, Settings

Tensors = Mapping[str, Any]


@contextmanager
def evaluator(
    model: ir.Model, settings: Settings = REFERENCE, expose: Iterable[str] = ()
) -> Iterator[Callable[[Tensors], dict[str, Any]]]:
    """Yield a function from feeds to outputs by name, with the inner tensors in `expose` among them."""
    if wanted := set(expose):
        model = model.clone()
        inner = (value for node in model.graph for value in node.outputs if not value.is_graph_output())
        model.graph.outputs.extend([value for value in inner if value.name in wanted])
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        path = Path(folder, "model.onnx")
        save(model, path)
        session = open_session(path, settings)
        names = [output.name for output in session.get_outputs()]
        yield lambda feeds: dict(zip(names, session.run(names, dict(feeds)), strict=True))


def evaluate(
    model: ir.Model, feeds: Tensors, settings: Settings = REFERENCE, expose: Iterable[str] = ()
) -> dict[str, Any]:
    with evaluator(model, settings, expose) as run:
        return run(feeds)
