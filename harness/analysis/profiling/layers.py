"""Convolutions and linear layers: where their weights are, and their geometry."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.analysis.sites import Site
from harness.shapes import Dim
from harness.shapes.algebra import product


@dataclass(frozen=True)
class Layer:
    """The positions of an operator's inputs."""

    kind: str
    weights: tuple[int, ...] = (1,)
    bias: int | None = None
    zero_points: tuple[int, ...] = ()  # one for each weight


LAYERS = {
    "Conv": Layer("conv", bias=2),
    "ConvInteger": Layer("conv", zero_points=(3,)),
    "QLinearConv": Layer("conv", (3,), 8, (5,)),
    "DeformConv": Layer("conv", bias=3),
    "com.microsoft.FusedConv": Layer("conv", bias=2),
    "com.microsoft.QLinearConv": Layer("conv", (3,), 8, (5,)),
    "ConvTranspose": Layer("conv_transpose", bias=2),
    "Gemm": Layer("linear", bias=2),
    "MatMul": Layer("linear"),
    "MatMulInteger": Layer("linear", zero_points=(3,)),
    "QLinearMatMul": Layer("linear", (3,), None, (5,)),
    "com.microsoft.DynamicQuantizeMatMul": Layer("linear", (1,), 4, (3,)),
    "com.microsoft.FusedGemm": Layer("linear", bias=2),
    "com.microsoft.FusedMatMul": Layer("linear"),
    "com.microsoft.MatMulInteger16": Layer("linear"),
    "com.microsoft.MatMulIntegerToFloat": Layer("linear", (1,), 6, (5,)),
    "com.microsoft.QGemm": Layer("linear", (3,), 6, (5,)),
    "com.microsoft.TransposeMatMul": Layer("linear"),
    "com.microsoft.MatMulNBits": Layer("packed", (1,), 5, (3,)),
    "com.microsoft.MatMulBnb4": Layer("packed"),
    "com.microsoft.Attention": Layer("attention", bias=2),
    "com.microsoft.QAttention": Layer("attention", (1,), 2, (7,)),
    "GRU": Layer("recurrent", (1, 2), 3),
    "LSTM": Layer("recurrent", (1, 2), 3),
    "RNN": Layer("recurrent", (1, 2), 3),
    "com.microsoft.DynamicQuantizeLSTM": Layer("recurrent", (1, 2), 3, (9, 11)),
}


def weight_positions(site: Site, layer: Layer) -> tuple[int, ...]:
    """The inputs that hold the layer's weights; none if it multiplies two activations."""
    if all(site.is_weight(position) for position in layer.weights):
        return layer.weights
    return (0,) if layer.kind == "linear" and site.is_weight(0) else ()


def summed_axis(site: Site, layer: Layer, position: int) -> int:
    """The axis of an operand along which its input channels lie."""
    rank = len(site.shape(position))
    if layer.kind == "conv":
        return 1
    if layer.kind == "recurrent":
        return 1 if layer.zero_points else 2  # onnxruntime stores quantised ones transposed
    if layer.kind != "linear" or rank == 1:
        return 0
    side = "B" if position else "A"
    rows = 0 if site.attribute(f"transBatch{side}", 0) else rank - 2
    return rows if bool(site.attribute(f"trans{side}", 0)) == (side == "A") else rank - 1


def weight_elements(site: Site, layer: Layer, position: int) -> Dim:
    if layer.kind == "packed":
        return product([site.attribute("K", 0), site.attribute("N", 0)])
    return site.elements(position)


def geometry(site: Site, layer: Layer, size: Callable[[Any], int | None]) -> dict[str, Any]:
    """Channels, kernel and so on, with the spec's defaults. `size` gives a dim at the profile's point."""
    bias = layer.bias is not None and site.has(layer.bias)
    if layer.kind == "packed":
        return {"in_channels": site.attribute("K", 0), "out_channels": site.attribute("N", 0), "bias": bias}
    position = (weight_positions(site, layer) or layer.weights)[0]
    weight = [size(dim) for dim in site.shape(position)]
    if layer.kind.startswith("conv"):
        return {"bias": bias} | (_convolution(site, layer, weight, size) if None not in weight else {})
    summed = summed_axis(site, layer, position)
    if layer.kind == "recurrent":
        outputs = site.attribute("hidden_size", None)
    else:
        outputs = 1 if len(weight) == 1 else weight[-2 if summed == len(weight) - 1 else -1]
    return {"in_channels": weight[summed], "out_channels": outputs, "bias": bias}


def _convolution(site: Site, layer: Layer, weight: list[Any], size: Callable[[Any], Any]) -> dict[str, Any]:
    first, second, *kernel = weight
    groups = site.attribute("group", 1)
    transposed = layer.kind == "conv_transpose"
    strides = list(site.attribute("strides", [1] * len(kernel)))
    dilations = list(site.attribute("dilations", [1] * len(kernel)))
    reaches = [(extent - 1) * dilation + 1 for extent, dilation in zip(kernel, dilations, strict=True)]
    return {
        "in_channels": first if transposed else second * groups,
        "out_channels": second * groups if transposed else first,
        "kernel": kernel,
        "stride": strides,
        "dilation": dilations,
        "padding": _padding(site, transposed, reaches, strides, size),
        "groups": groups,
    }


def _padding(
    site: Site, transposed: bool, reaches: list[int], strides: list[int], size: Callable[[Any], Any]
) -> list[int] | None:
    """All the beginnings, then all the ends, as in `pads`."""
    mode = site.attribute("auto_pad", "NOTSET")
    none = [0] * len(reaches)
    if not mode.startswith("SAME") and not site.attribute("output_shape", None):
        return none * 2 if mode == "VALID" else list(site.attribute("pads", none * 2))
    spatial = slice(1, -1) if site.attribute("channels_last", 0) else slice(2, None)
    inputs, outputs = ([size(dim) for dim in dims[spatial]] for dims in (site.shape(0), site.output_shape(0)))
    if None in inputs + outputs:
        return None
    coarse, fine = (inputs, outputs) if transposed else (outputs, inputs)
    extras = site.attribute("output_padding", none)
    totals = [
        max((windows - 1) * stride + reach + extra - covered, 0)
        for windows, stride, reach, extra, covered in zip(coarse, strides, reaches, extras, fine, strict=True)
    ]
    smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return smaller + larger if mode == "SAME_UPPER" else larger + smaller
