"""2:4 sparsity: at least two zeros in each group of four neighbours along the axis that is summed over."""

import numpy as np
import onnx_ir as ir

from harness.passes.rewriting.weights import Array

_GROUP = 4
_KEPT = 2
_PATTERNS = np.array([bits for bits in np.ndindex((2,) * _GROUP) if sum(bits) == _KEPT], bool)
_GLANCE = 64


def has_groups(tensor: ir.TensorProtocol, axis: int) -> bool:
    return tensor.shape.numpy()[axis] % _GROUP == 0


def is_sparse(weights: Array, axis: int) -> bool:
    groups = _groups(weights, axis)
    # A glance settles it for nearly every dense weight.
    return all(
        ((part != 0).sum(axis=1, dtype=np.uint8) <= _KEPT).all()
        for part in (groups[:_GLANCE, :, :_GLANCE], groups)
    )


def make_sparse(weights: Array, axis: int, generator: np.random.Generator) -> None:
    groups = _groups(weights, axis)
    chosen = generator.integers(len(_PATTERNS), size=groups.shape[::2], dtype=np.uint8)
    groups[_PATTERNS[chosen].transpose(0, 2, 1)] = 0


def _groups(weights: Array, axis: int) -> Array:
    return weights.reshape(-1, _GROUP, int(np.prod(weights.shape[axis + 1 :])))
