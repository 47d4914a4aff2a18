"""A model saved once, for as many sessions as a check needs."""

import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx_ir as ir

from harness.graph.loading import load
from harness.graph.saving import save
from harness.passes.checking.cutting import FEEDABLE_TYPES, computed
from harness.runtime.session import open_session
from harness.runtime.settings import REFERENCE, Settings

Tensors = dict[str, Any]


class Session:
    def __init__(self, path: Path, settings: Settings) -> None:
        self._session = open_session(path, settings)
        self.types: dict[str, str] = {each.name: each.type for each in self._session.get_outputs()}

    def __call__(self, feeds: Mapping[str, Any], names: Collection[str] | None = None) -> Tensors:
        wanted = list(self.types if names is None else names)
        return dict(zip(wanted, self._session.run(wanted, dict(feeds)), strict=True)) if wanted else {}

    def feedable(self) -> set[str]:
        return {name for name, kind in self.types.items() if kind in FEEDABLE_TYPES}


@contextmanager
def saved(model: ir.Model) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        path = Path(folder, "model.onnx")
        save(model, path)
        yield path


def session_of(model: ir.Model, settings: Settings = REFERENCE) -> Session:
    with saved(model) as path:
        return Session(path, settings)


def exposing(model: ir.Model, names: Collection[str]) -> ir.Model:
    """A model whose outputs are these tensors of its main graph."""
    model = model.clone()
    model.graph.outputs[:] = [value for name, value in computed(model).items() if name in names]
    return model


def optimised(path: Path, settings: Settings) -> ir.Model:
    """The graph that onnxruntime really runs for the file at `path`."""
    target = path.with_name(f"optimised-{settings.optimization}-{settings.threads}.onnx")
    open_session(path, settings, optimized_path=target)
    return load(target)
