"""The model-zoo graphs that come with onnx. ConstantOfShape nodes stand for their weights."""

from pathlib import Path

import onnx

import harness

FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
NAMES = sorted(path.stem.removeprefix("light_") for path in FOLDER.glob("light_*.onnx"))


def light_model(name):
    return harness.load(FOLDER / f"light_{name}.onnx")
