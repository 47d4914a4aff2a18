"""Reading a model file."""

import os
from pathlib import Path

import onnx_ir as ir


def load(path: str | os.PathLike[str]) -> ir.Model:
    return ir.load(Path(path).absolute(), format="protobuf")
