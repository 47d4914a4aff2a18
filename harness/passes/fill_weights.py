"""Seeded weights for a stripped model, scaled so that its activations stay in a normal range."""

import hashlib
import math

import numpy as np
import onnx_ir as ir

from harness.errors import InputError
from harness.graph.editing import is_op, sole_reader
from harness.passes.context import PassContext
from harness.passes.rewriting.products import LARGEST_PAIR_SUM
from harness.passes.rewriting.weights import Array
from harness.passes.weightless import markers, sparsity
from harness.passes.weightless.finding import Stored, find_stored
from harness.passes.weightless.flow import INDEX_INPUTS, Flow
from harness.passes.weightless.magnitudes import kept_parameter, mean_squares
from harness.passes.weightless.roles import Role

KIND = "structural"

_BIAS_DEVIATION = 0.02
_SCALE = 0.002
_SMALLEST_INPUT = 0.5  # The estimates are too rough to amplify by more.
_LARGEST_INTEGER = LARGEST_PAIR_SUM // 2
_LARGEST_TENSOR_BYTES = 2**35
_VARIANCE_INPUT = 4


def fill_weights(model: ir.Model, context: PassContext) -> ir.Model:
    seed = context.read_options("fill_weights", seed=0)["seed"]
    if not isinstance(seed, int):
        raise InputError(f"fill_weights' seed must be an integer, not {seed!r}")
    flow = Flow(model)
    indexing = flow.deciding(INDEX_INPUTS)
    sizes = mean_squares(model)
    for stored in find_stored(model):
        if not markers.is_hollow(stored.tensor):
            continue
        _require_fillable(stored)
        # Seeded by name, so that a weight keeps its values when the model around it changes.
        digest = hashlib.sha256(f"{seed}/{stored.name}".encode()).digest()
        generator = np.random.default_rng(int.from_bytes(digest))
        role = stored.role(flow)
        deviation = _deviation(stored, role, model, sizes)
        values = _values(stored, role, deviation, generator, is_index=stored.value in indexing)
        is_sparse = markers.is_marked_sparse(stored.tensor)
        if is_sparse:
            sparsity.make_sparse(values, _sparse_axis(stored, role), generator)
        dtype = stored.tensor.dtype
        stored.replace(ir.Tensor(values.astype(dtype.numpy(), copy=False), dtype, name=stored.name))
        context.apply("fill_sparse" if is_sparse else "fill_dense")
    markers.unmark(model)
    return model


def _require_fillable(stored: Stored) -> None:
    dims, dtype = stored.tensor.shape.numpy(), stored.tensor.dtype
    if dtype in (ir.DataType.STRING, ir.DataType.UNDEFINED):
        raise InputError(f"cannot fill {stored.name!r}: its type is {dtype.name.lower()}")
    if min(dims, default=0) < 0 or math.prod(dims) * dtype.itemsize > _LARGEST_TENSOR_BYTES:
        limit = f"{_LARGEST_TENSOR_BYTES >> 30} GiB"
        raise InputError(f"cannot fill {stored.name!r}: its shape {list(dims)} is negative or over {limit}")


def _values(
    stored: Stored,
    role: Role | None,
    deviation: float | Array,
    generator: np.random.Generator,
    *,
    is_index: bool,
) -> Array:
    dims, dtype = stored.tensor.shape.numpy(), stored.tensor.dtype
    kind = None if role is None else role.kind
    # Only Polygraphy strips scales, zero points and indices.
    if kind == "scale":
        return np.full(dims, _SCALE, np.float32)
    if kind == "zero_point":
        return np.zeros(dims, np.int8)
    if dtype == ir.DataType.BOOL:
        return np.ones(dims, bool)
    if dtype.is_integer():
        if dtype.bitwidth > 8 and kind not in ("weight", "bias"):
            return np.full(dims, 0 if is_index else 1, np.int8)
        reach = min(_LARGEST_INTEGER, 2 ** (dtype.bitwidth - 1) - 1)
        low, high = (-reach, reach) if dtype.is_signed() else (0, 2 * reach)
        return generator.integers(low, high, dims, np.int8 if dtype.is_signed() else np.uint8, endpoint=True)
    values: Array = np.asarray(generator.random(dims, np.float32))
    values -= np.float32(0.5)
    # A float of 8 bits or fewer is quantised: its scale, which was kept, makes it small.
    values *= math.sqrt(12) * (2.0 if dtype.bitwidth <= 8 else deviation)
    return values


def _deviation(
    stored: Stored, role: Role | None, model: ir.Model, sizes: dict[ir.Value, float]
) -> float | Array:
    """The standard deviation at which the node's output has a mean square of about 1."""
    dims = stored.tensor.shape.numpy()
    if role is not None and role.rule == "table":
        return 1.0
    if role is None or role.kind == "bias" or (len(dims) < 2 and not role.summed):
        return _BIAS_DEVIATION
    fan_in = (
        math.prod(dims[axis] for axis in role.summed) if role.summed else math.prod(dims) / max(dims[0], 1)
    )
    input_size = sizes.get(role.node.inputs[0] or stored.value, 1.0)
    density = 0.5 if markers.is_marked_sparse(stored.tensor) else 1
    deviation = 1 / math.sqrt(density * max(fan_in, 1) * max(_SMALLEST_INPUT, input_size))
    reader = sole_reader(role.node.outputs[0])
    if reader is None or not is_op(reader, "BatchNormalization") or len(role.summed) != len(dims) - 1:
        return deviation
    # Its statistics were kept, and a tiny variance would blow up a channel of any other size.
    variance = kept_parameter(reader, _VARIANCE_INPUT, model)
    channels = [1 if axis in role.summed else dim for axis, dim in enumerate(dims)]
    if variance is None or variance.size != math.prod(channels):
        return deviation
    spread: Array = deviation * np.sqrt(np.abs(variance)).astype(np.float32).reshape(channels)
    return spread


def _sparse_axis(stored: Stored, role: Role | None) -> int:
    if role is None or not role.summed or not sparsity.has_groups(stored.tensor, role.summed[0]):
        raise InputError(f"{stored.name!r} is marked as 2:4 sparse, but is not summed over in groups of four")
    return role.summed[0]
