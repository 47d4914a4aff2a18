"""The two things that move outputs when nothing is wrong: rounding, and random operators."""

import zlib
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from harness.graph.editing import all_nodes
from harness.graph.tensors import deferred, stored_tensors
from harness.passes.fingerprints import is_random

# Rounding is imitated by moving each number a few units in its last place, by bytes per element.
_LAST_PLACES = {2: 1, 4: 8, 8: 8}
_PATTERN_LENGTH = 4099  # A prime, so that the pattern does not line up with rows.
# Smaller constants are often settings, such as Resize's scales, and not weights.
_FEWEST_WEIGHTS = 8
_SEEDS = 2**24  # A seed is a float32.


def nudged(value: Any, seed: int) -> Any:
    """`value` as another order of operations might have rounded it. Whole numbers stay: they are exact."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    step = _LAST_PLACES[value.itemsize] * float(np.finfo(value.dtype).eps)
    pattern = (1 + step * np.random.default_rng(seed).uniform(-1, 1, _PATTERN_LENGTH)).astype(value.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(value == np.rint(value), value, value * np.resize(pattern, value.shape))


def nudged_feeds(feeds: Mapping[str, Any], seed: int) -> dict[str, Any]:
    return {name: nudged(value, seed + index) for index, (name, value) in enumerate(feeds.items())}


def nudged_model(model: ir.Model) -> ir.Model:
    model = model.clone()
    for seed, (tensor, replace) in enumerate(list(stored_tensors(model))):
        if tensor.size >= _FEWEST_WEIGHTS and tensor.dtype.numpy().kind == "f" and tensor.dtype.bitwidth > 8:
            replace(deferred(tensor, partial(_nudged_tensor, tensor, seed)))
    return model


def random_nodes(model: ir.Model) -> list[ir.Node]:
    return [node for node in all_nodes(model) if is_random(node)]


def seeded(model: ir.Model, by_name: bool) -> ir.Model:
    """A model whose random operators repeat in every new session, paired by output name or by order."""
    if not random_nodes(model):
        return model
    model = model.clone()
    for index, node in enumerate(random_nodes(model)):
        seed = zlib.crc32((node.outputs[0].name or "").encode()) % _SEEDS if by_name else index
        if "seed" not in node.attributes:
            is_integer = node.op_type == "Dropout"
            node.attributes.add(ir.AttrInt64("seed", seed) if is_integer else ir.AttrFloat32("seed", seed))
    return model


def _nudged_tensor(tensor: ir.TensorProtocol, seed: int) -> ir.TensorProtocol:
    return ir.Tensor(nudged(tensor.numpy(), seed), tensor.dtype)
