"""MatMul and Gemm as one kind of thing, and integer products that are right on every CPU.

Without VNNI, x86 multiplies uint8 by int8 with `vpmaddubsw`, which adds two neighbouring products into
a saturating int16. Activations reach 255, so it is exact as long as each pair of weights along K,
(0, 1), (2, 3) and so on, sums to at most 128 in magnitude. uint8 by uint8 is always exact, but slower there.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from harness.graph.editing import input_at
from harness.passes.rewriting.weights import Array

LARGEST_PAIR_SUM = 128
UNSIGNED_OFFSET = 128


@dataclass(frozen=True)
class Product:
    """`alpha * a @ b + beta * bias`, after transposing."""

    a: ir.Value
    b: ir.Value
    bias: ir.Value | None
    transpose_a: bool
    transpose_b: bool
    alpha: float
    beta: float

    @classmethod
    def of(cls, node: ir.Node) -> "Product":
        a, b = node.inputs[:2]
        assert a is not None and b is not None
        attributes = node.attributes
        beta = attributes.get_float("beta", 1.0)
        return cls(
            a,
            b,
            input_at(node, 2) if beta else None,
            bool(attributes.get_int("transA", 0)),
            bool(attributes.get_int("transB", 0)),
            attributes.get_float("alpha", 1.0),
            beta,
        )


def largest_pair_sums(weights: Array) -> Array:
    """For each column of `weights` [..., K, N], the largest magnitude among the sums of its pairs."""
    paired = weights.shape[-2] // 2 * 2
    sums = np.add(weights[..., 0:paired:2, :], weights[..., 1:paired:2, :], dtype=np.float32)
    return largest_magnitudes(sums)


def largest_magnitudes(weights: Array) -> Array:
    largest: Array = np.maximum(weights.max(-2, initial=0), -weights.min(-2, initial=0))
    return largest


def unsigned(integers: Array) -> Array:
    """int8 moved up into uint8. With the zero point moved too, the values stay the same."""
    if integers.dtype != np.int8:
        return integers
    return np.asarray(integers.view(np.uint8) ^ np.uint8(UNSIGNED_OFFSET))
