"""What is known of one tensor."""

from __future__ import annotations

import math
import struct
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from harness.shapes.algebra import Dim, product

Dims = tuple[Dim, ...]

# The contents of tensors up to this size are followed.
MOST_VALUES = 1024
# Arithmetic is done element by element, and on more than this is never about shapes.
MOST_COMPUTED = 128
# Shapes are int64, with a few scalars and scales. Longer constants of other types are weights, never read.
_MOST_OTHERS_READ = 12

FLOAT, INT32, INT64, BOOL = ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.INT64, ir.DataType.BOOL
FLOAT_BITS = {ir.DataType.FLOAT16: 16, FLOAT: 32, ir.DataType.DOUBLE: 64}
INTEGER_LIMITS = {
    dtype: (int(np.iinfo(dtype.numpy()).min), int(np.iinfo(dtype.numpy()).max))
    for bits in (8, 16, 32, 64)
    for dtype in (ir.DataType[f"INT{bits}"], ir.DataType[f"UINT{bits}"])
}
_TYPE_OF_CODE = {int(dtype): dtype for dtype in ir.DataType}
_STRUCT_CODES = {INT64: "q", INT32: "i", BOOL: "B", ir.DataType.INT16: "h", ir.DataType.UINT64: "Q"}
_STRUCT_CODES |= {FLOAT: "f", ir.DataType.DOUBLE: "d", ir.DataType.FLOAT16: "e"}


class Tensor(NamedTuple):
    dtype: ir.DataType | None = None
    dims: Dims | None = None
    # The elements, flat: dims for integers and booleans, reals for floats.
    values: tuple[Any, ...] | None = None
    # The least and the greatest element of a tensor of whole numbers, such as positions.
    span: tuple[Dim, Dim] | None = None
    # Set if this is no tensor but a sequence of them. `dims` is None then.
    sequence: Items | None = None

    @property
    def size(self) -> Dim | None:
        return None if self.dims is None else product(self.dims)

    def array(self) -> NDArray[Any]:
        """The values in their shape, as objects."""
        return np.array(self.values, dtype=object).reshape(self.dims)  # type: ignore[arg-type]


class Items(NamedTuple):
    """The tensors of a sequence."""

    length: Dim
    each: tuple[Tensor, ...] | None = None  # If the length is a number, and they are known one by one.
    common: tuple[Dim | None, ...] | None = None  # The dims that all of them share.
    joined: tuple[int, Dim] | None = None  # An axis, and the sum of their dims along it.


UNKNOWN = Tensor()


def from_array(dtype: ir.DataType | None, array: Any) -> Tensor:
    array = np.asarray(array, dtype=object)
    return Tensor(dtype, array.shape, tuple(array.flat) if array.size <= MOST_VALUES else None)


def small_size(dims: Dims | None, most: int = MOST_VALUES) -> int | None:
    """The number of elements, if it is a number and small enough for them to be followed."""
    size = 1
    for dim in dims or ():
        if not isinstance(dim, int):
            return None
        size *= dim
    return size if dims is not None and 0 <= size <= most else None


def from_constant(constant: ir.TensorProtocol) -> Tensor:
    # A model has thousands of constants, and their protobufs answer much faster than their wrappers.
    proto = constant.raw if type(constant) is ir.serde.TensorProtoTensor else None
    dtype = constant.dtype if proto is None else _TYPE_OF_CODE[proto.data_type]
    dims = tuple(constant.shape.numpy() if proto is None else proto.dims[:])
    size = math.prod(dims)
    most = (
        MOST_VALUES if dtype is INT64 else 1 if len(dims) > 1 and dtype in FLOAT_BITS else _MOST_OTHERS_READ
    )
    if size > most or dtype not in _STRUCT_CODES:
        return Tensor(dtype, dims)
    try:
        data = b"" if proto is None else proto.raw_data
        return _unpack(dtype, dims, data if data or not size else bytes(constant.tobytes()))
    except (struct.error, ValueError, OSError):  # Stripped, or its file is absent: the shape still holds.
        return Tensor(dtype, dims)


@lru_cache(maxsize=1024)
def _unpack(dtype: ir.DataType, dims: tuple[int, ...], data: bytes) -> Tensor:
    return Tensor(dtype, dims, struct.unpack(f"<{math.prod(dims)}{_STRUCT_CODES[dtype]}", data))


def describe_dims(dims: tuple[Dim | None, ...] | None) -> str:
    return "?" if dims is None else f"[{', '.join('?' if dim is None else str(dim) for dim in dims)}]"
