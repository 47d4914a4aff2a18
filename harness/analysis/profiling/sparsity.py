"""The zeros in layers' weights. This is the one part of a profile that reads them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from harness.analysis.profiling.counting import Counted, over_all_runs
from harness.analysis.profiling.layers import LAYERS, Layer, summed_axis, weight_positions
from harness.analysis.profiling.products import weight_uses
from harness.analysis.sites import Operand, Site
from harness.errors import InputError, describe
from harness.runtime.evaluation import evaluate

if TYPE_CHECKING:
    from harness.analysis.profiling.profiler import Line, Profile


def sparsity_columns(profile: "Profile", line: "Line") -> dict[str, Any]:
    zeros = weights = 0
    patterned = True
    macs = profile.size(line.counts["macs"])
    for part in line.parts:
        masks = _zero_masks(part.site)
        if not (size := sum(mask.size for mask in masks)):
            continue
        found = sum(int(np.count_nonzero(mask)) for mask in masks)
        zeros, weights = zeros + found, weights + size
        patterned = patterned and all(map(_is_two_of_four, masks))
        uses = _uses(profile, part, size)
        macs = None if macs is None or uses is None else macs - found * uses
    if not weights:
        return {"zero_share": None, "two_of_four": None, "sparse_macs": macs}
    return {"zero_share": zeros / weights, "two_of_four": patterned, "sparse_macs": macs}


def _uses(profile: "Profile", part: Counted, weights: int) -> int | None:
    """How often each weight is multiplied."""
    macs = profile.size(part.counts["macs"])
    if macs is not None and LAYERS[part.site.op].kind == "attention":
        return profile.size(over_all_runs(weight_uses(part.site), part, profile.point))
    return None if macs is None else macs // weights


def _is_two_of_four(zeros: NDArray[np.bool_]) -> bool:
    return zeros.shape[-1] % 4 == 0 and bool((zeros.reshape(-1, 4).sum(axis=1, dtype=np.uint8) >= 2).all())


def _zero_masks(site: Site) -> list[NDArray[np.bool_]]:
    """Where each weight stands for zero, with the input channels last."""
    if (layer := LAYERS.get(site.op)) is None or site.op == "com.microsoft.MatMulBnb4":
        return []
    positions = weight_positions(site, layer)
    points = _zero_point_positions(layer, positions)
    if not all(site.is_weight(point) for point in points if site.has(point)):
        return []
    if layer.kind == "packed":
        return [_packed_zeros(site)] if positions else []
    masks = []
    for index, position in enumerate(positions):
        weight = np.moveaxis(_contents(site.input(position)), summed_axis(site, layer, position), -1)
        zero = _contents(site.input(points[index])) if points and site.has(points[index]) else np.zeros(())
        if zero.size > 1:  # One for each output channel.
            channels = (-1, *[1] * (weight.ndim - 1)) if layer.kind == "conv" else (*zero.shape, 1)
            zero = zero.reshape(channels) if zero.ndim < weight.ndim else zero.reshape(*weight.shape[:-1], 1)
        masks.append(weight == zero.astype(weight.dtype))
    return masks


def _zero_point_positions(layer: Layer, positions: tuple[int, ...]) -> tuple[int, ...]:
    if positions != (0,) or not layer.zero_points:
        return layer.zero_points
    # The left operand's comes just before the right one's, or straight after its own scale.
    return (2,) if layer.weights == (3,) else (layer.zero_points[0] - 1,)


def _packed_zeros(site: Site) -> NDArray[np.bool_]:
    """MatMulNBits packs each output channel's weights, and its blocks' zero points, lowest bits first."""
    bits, block, outputs = site.attribute("bits", 4), site.attribute("block_size", 0), site.attribute("N", 0)

    def unpacked(array: NDArray[Any]) -> NDArray[Any]:
        fields = array.reshape(outputs, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
        return np.asarray(fields & (2**bits - 1)).reshape(outputs, -1)

    weight = unpacked(_contents(site.input(1))).reshape(outputs, -1, block)
    zero: Any = 2 ** (bits - 1)
    if site.has(3):
        zero = _contents(site.input(3))
        zero = (unpacked(zero) if zero.dtype == np.uint8 else zero.reshape(outputs, -1))[
            :, : weight.shape[1], None
        ]
    return np.asarray(weight == zero).reshape(outputs, -1)[:, : site.attribute("K", 0)]


def _contents(operand: Operand) -> NDArray[Any]:
    try:
        if operand.producer is None and operand.value.const_value is not None:
            return operand.value.const_value.numpy()
        return _worked_out(operand)
    except InputError:
        raise
    except Exception as error:  # onnxruntime's errors share no base class.
        raise InputError(f"cannot read the weight {operand.name!r}: {describe(error)}") from error


def _worked_out(result: Operand) -> NDArray[Any]:
    """Run the constant nodes behind a weight (Q/DQ, Transpose and so on), as a model of their own."""
    assert result.producer is not None
    graph = ir.Graph([], [], nodes=[], opset_imports=dict(result.producer.scope.opsets), name="weight")
    copies: dict[Operand, ir.Value] = {}
    pending = [result]
    while pending:
        operand = pending.pop()
        site = operand.producer
        if operand in copies:
            continue
        if site is None:
            copies[operand] = ir.Value(name=operand.name, const_value=operand.value.const_value)
            graph.register_initializer(copies[operand])
        elif missing := [each for each in site.reads if each not in copies]:
            pending += [operand, *missing]
        else:
            copies.update({each: ir.Value(name=each.name) for each in site.outputs})
            inputs = [copies[each] if each else None for each in site.inputs]
            attributes = [
                ir.Attr(name, site.node.attributes[name].type, value)
                for name, value in site.attributes.items()
            ]
            outputs = [copies[each] for each in site.outputs]
            graph.append(ir.Node(site.node.domain, site.node.op_type, inputs, attributes, outputs=outputs))
    graph.outputs.append(copies[result])
    version = max(result.producer.scope.inference.model.ir_version, 4)
    return np.asarray(evaluate(ir.Model(graph, ir_version=version), {})[result.name])
