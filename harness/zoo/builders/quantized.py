"""Another model, as onnxruntime's own quantiser leaves it.

Weights get 7 bits (`reduce_range`): with 8, the kernels saturate on x86 processors that lack VNNI.
"""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from onnxruntime import quantization
from pydantic import PositiveInt

from harness.graph.loading import load
from harness.zoo.feeds.feeder import Feeder

_FIRST_OPSET_WITH_CHANNEL_SCALES = 13


def dynamic(base: Path, per_channel: bool = False) -> ir.Model:
    """Integer weights, and activations quantised as the model runs."""
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        path = Path(folder, "model.onnx")
        # Given a path, it would write a file of inferred shapes beside the base.
        quantization.quantize_dynamic(onnx.load(base), path, per_channel=per_channel, reduce_range=True)
        return load(path)


def static(
    base: Path,
    operators: tuple[str, ...] = ("Conv", "Gemm", "MatMul"),
    per_channel: bool = True,
    samples: PositiveInt = 4,
) -> ir.Model:
    """Quantize/Dequantize pairs around `operators`, calibrated on seeded feeds."""
    model = onnx.load(base)
    opset = next(each.version for each in model.opset_import if not each.domain)
    if per_channel and opset < _FIRST_OPSET_WITH_CHANNEL_SCALES:
        model = onnx.version_converter.convert_version(model, _FIRST_OPSET_WITH_CHANNEL_SCALES)
    feeder = Feeder(load(base))
    point = feeder.complete({})
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        path = Path(folder, "model.onnx")
        quantization.quantize_static(
            model,
            path,
            _Calibration(feeder(point, seed) for seed in range(samples)),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=list(operators),
            per_channel=per_channel,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return load(path)


class _Calibration:
    def __init__(self, feeds: Iterator[Mapping[str, Any]]) -> None:
        self._feeds = feeds

    def get_next(self) -> Mapping[str, Any] | None:
        return next(self._feeds, None)
