"""Storing a model as an artifact, cut at its weights so that variants and nights share them."""

import mmap
from pathlib import Path

from harness.graph import wire
from harness.graph.loading import LAZY_BYTES, external_files, load
from harness.store.artifacts import Artifacts, Span

MODEL_NAME = "model.onnx"


def put_model(artifacts: Artifacts, path: Path) -> str:
    """Store a model file and its external data. Raises InputError if it does not load."""
    data_files = external_files(load(path))
    # The name is no part of the content, unless a data file has taken it.
    name = path.name if MODEL_NAME in data_files else MODEL_NAME
    files = {name: path} | {each: path.parent / each for each in sorted(data_files)}
    shared = {each: [span for span in spans if span[1] >= LAZY_BYTES] for each, spans in data_files.items()}
    return artifacts.put(files, {name: _inline_weights(path), **shared})


def _inline_weights(path: Path) -> list[Span]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        graph = wire.last_field(data, wire.MODEL_GRAPH)
        assert graph is not None
        return [(raw.content, raw.size) for _, raw in wire.large_weights(data, graph, LAZY_BYTES)]
