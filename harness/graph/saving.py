"""Writing a model file."""

import os

import onnx_ir as ir


def save(model: ir.Model, path: str | os.PathLike[str]) -> None:
    ir.save(model, path, format="protobuf")
