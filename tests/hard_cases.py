"""The small, tricky models in cases/, and a way to write more as ONNX text."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

FOLDER = Path(__file__).parent / "cases"


def parse(graph, opset=21, ir_version=10, **weights):
    """A model from the ONNX text of its graph; `weights` become initializers."""
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    proto = onnx.parser.parse_model(header + graph)
    for name, array in weights.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return ir.from_proto(proto)


@dataclass
class Case:
    name: str
    kind: str
    about: str
    dims: dict
    values: dict = field(default_factory=dict)

    @property
    def ranges(self):
        return {dim: tuple(bounds) for dim, bounds in self.dims.items()}

    def model(self):
        return ir.from_onnx_text((FOLDER / f"{self.name}.onnxtxt").read_text())

    def random_point(self, rng):
        return {dim: int(rng.integers(low, high + 1)) for dim, (low, high) in self.dims.items()}

    def feeds(self, point, rng):
        feeds = {}
        for value in self.model().graph.inputs:
            if value.is_initializer():
                continue
            shape = [dim if isinstance(dim, int) else point[dim.value] for dim in value.shape]
            if value.name in self.values:
                low, high = self.values[value.name]
                array = rng.integers(low, high + 1, shape)
            else:
                array = rng.standard_normal(shape)
            feeds[value.name] = np.asarray(array).astype(value.dtype.numpy())
        return feeds


CASES = {
    name: Case(name, **fields) for name, fields in json.loads((FOLDER / "cases.json").read_text()).items()
}


def of_kind(kind):
    return [case for case in CASES.values() if case.kind == kind]
