"""LayerNorm and Gelu, as exporters spell them out."""

import numpy as np
import onnx_ir as ir

from harness.graph.editing import input_at
from harness.passes.context import Refusal
from harness.passes.patterns import Match, pattern
from harness.passes.rules.opsets import LAYER_NORM_OPSET, raise_opset
from harness.passes.rules.rewriter import Replacement, Rewriter, is_private, operand, producer, rule

_GELU_OPSET = 20
_FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16)

_CENTRED = "(d := Sub(x, (mean := ReduceMean(x, ...))))"
_VARIANCE = f"Add((variance := ReduceMean(Pow({_CENTRED}, 2) | Mul({_CENTRED}, d), ...)), epsilon)"
_INVERSE = f"(Reciprocal(Sqrt({_VARIANCE})) | Div(1, Sqrt({_VARIANCE})) | Pow({_VARIANCE}, -0.5))"

_CUBIC = "Add(x, Mul(Pow(x, 3) | Mul(Mul(x, x), x), 0.044715) | Mul(Mul(Mul(x, 0.044715), x), x))"
_FACTORED = "Mul(Mul(x, 0.7978845608), Add(Mul(Mul(x, 0.044715), x) | Mul(Mul(x, x), 0.044715), 1))"
_TANH = f"(tanh := Tanh(Mul({_CUBIC}, 0.7978845608) | {_FACTORED}))"
_GATE = f"Add(Erf(Div(x, 1.41421356) | Mul(x, 0.70710678)) | {_TANH}, 1)"


def _halved(term: str) -> str:
    return f"(Mul({term}, 0.5) | Div({term}, 2))"


@pattern(f"{_halved(f'Mul(x, {_GATE})')} | Mul({_halved('x')}, {_GATE}) | Mul(x, {_halved(_GATE)})")
def gelu(match: Match) -> ir.Value:
    is_approximate, dtype = "tanh" in match, _float_type(match)
    if match.rewriter.opset(match.root) >= _GELU_OPSET:
        return match.node("Gelu", match["x"], approximate="tanh" if is_approximate else None)
    if dtype is not ir.DataType.FLOAT:
        raise Refusal(f"before opset {_GELU_OPSET}, onnxruntime has Gelu for FLOAT only")
    return match.node("com.microsoft.FastGelu" if is_approximate else "com.microsoft.Gelu", match["x"])


@pattern(
    f"Div(d, Sqrt({_VARIANCE})) | Mul(d, {_INVERSE})"
    # TensorFlow folds the scale and the mean into one multiplier and one offset.
    f"| Add(Mul(x, (gain := Mul({_INVERSE}, scale))), Sub(bias, Mul(mean, gain)))"
)
def layer_norm(match: Match) -> ir.Value | None:
    x, facts, dims = match["x"], match.rewriter.facts, match.dims("x")
    if dims is None:
        raise Refusal("the rank of its input is not known")
    axes, epsilon, dtype = _reduced_axes(match, "mean"), match.array("epsilon"), _float_type(match)
    if not axes or axes != _reduced_axes(match, "variance") or epsilon.size > 1 or epsilon.ndim > len(dims):
        return None
    if axes != list(range(axes[0], len(dims))):
        raise Refusal("it normalises over axes that are not the last ones")
    sizes = dims[axes[0] :]
    if not all(isinstance(size, int) for size in sizes):
        return _instance_norm(match, axes[0], dtype, float(epsilon.item()))
    if "scale" in match and any(facts.dims(match[name]) != sizes for name in ("scale", "bias")):
        raise Refusal("its scale and bias do not have the shape of the normalised axes")
    raise_opset(match.rewriter, LAYER_NORM_OPSET)
    weights = (
        [match["scale"], match["bias"]]
        if "scale" in match
        else [match.constant(np.ones(sizes, dtype.numpy()))]
    )
    return match.node(
        "LayerNormalization", x, *weights, axis=axes[0] - len(dims), epsilon=float(epsilon.item())
    )


@rule("Mul", "Add")
def layer_norm_weights(node: ir.Node, rewriter: Rewriter) -> Replacement:
    """The scale and the bias that follow a LayerNormalization without them become its inputs."""
    for side in (0, 1):
        norm, weight = producer(node.inputs[side], "LayerNormalization"), operand(node, 1 - side)
        if norm is None or not is_private(norm, node) or len(norm.outputs) > 1 or input_at(norm, 2):
            continue
        dims = rewriter.facts.dims(norm.inputs[0])
        if dims is None or rewriter.facts.dims(weight) != dims[norm.attributes.get_int("axis", -1) :]:
            continue
        if node.op_type == "Add":
            return rewriter.successor(norm, node, *norm.inputs[:2], weight)
        if (scale := rewriter.array(norm.inputs[1])) is not None and np.all(scale == 1):
            return rewriter.successor(norm, node, norm.inputs[0], weight)
    return None


def _instance_norm(match: Match, first_axis: int, dtype: ir.DataType, epsilon: float) -> ir.Value:
    """LayerNormalization needs a scale for each element, so free sizes suit only its sibling."""
    channels = (match.dims("x") or ())[1:2]
    if first_axis != 2 or not isinstance(channels[0], int) or "scale" in match:
        raise Refusal("the size of the normalised axes is not fixed")
    weights = (match.constant(np.full(channels[0], fill, dtype.numpy())) for fill in (1, 0))
    return match.node("InstanceNormalization", match["x"], *weights, epsilon=epsilon)


def _reduced_axes(match: Match, name: str) -> list[int] | None:
    node = match[name].producer()
    axes = match.rewriter.integers(node, "axes", 1)
    if not axes or not node.attributes.get_int("keepdims", 1):
        return None
    return sorted(match.rewriter.facts.positive_axes(match["x"], axes) or ())


def _float_type(match: Match) -> ir.DataType:
    dtype = match.dtype("x")
    if dtype is None or dtype not in _FLOATS:
        raise Refusal(
            f"the fused operator is for FLOAT and FLOAT16, and this is {dtype or 'of unknown type'}"
        )
    return dtype


SPELLED_OUT = (*gelu.rules, *layer_norm.rules, layer_norm_weights)
