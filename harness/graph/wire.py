"""Finding the weights in a serialised model without reading them.

Protobuf libraries parse all of a message or none of it, and nearly all of a model is weights.
"""

import mmap
from collections.abc import Iterator
from typing import NamedTuple

Buffer = bytes | mmap.mmap

# Field numbers in onnx.proto.
MODEL_GRAPH = 7
GRAPH_INITIALIZER = 5
TENSOR_RAW_DATA = 9

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


class Field(NamedTuple):
    """A length-delimited field: its tag is at `start`, and its content runs from `content` to `end`."""

    number: int
    start: int
    content: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.content


def fields(data: Buffer, within: Field | None = None) -> Iterator[Field]:
    """The length-delimited fields of a message. Raises ValueError on anything that is not protobuf."""
    at, end = (within.content, within.end) if within else (0, len(data))
    while at < end:
        start = at
        tag, at = _varint(data, at, end)
        kind = tag & 7
        if kind == _DELIMITED:
            size, content = _varint(data, at, end)
            at = content + size
            if at <= end:
                yield Field(tag >> 3, start, content, at)
        elif kind == _VARINT:
            at = _varint(data, at, end)[1]
        elif kind in (_FIXED32, _FIXED64):
            at += 4 if kind == _FIXED32 else 8
        else:
            raise ValueError(f"byte {start} does not start a protobuf field")
    if at > end:
        raise ValueError(f"it ends {at - end:,} bytes early")


def last_field(data: Buffer, number: int, within: Field | None = None) -> Field | None:
    found = [field for field in fields(data, within) if field.number == number]
    return found[-1] if found else None


def large_weights(data: Buffer, graph: Field, least: int) -> Iterator[tuple[Field, Field]]:
    """Each initializer that has `least` bytes of raw data or more, and that data."""
    for field in fields(data, graph):
        if field.number == GRAPH_INITIALIZER and field.size >= least:
            raw = last_field(data, TENSOR_RAW_DATA, field)
            if raw and raw.size >= least:
                yield field, raw


def header(number: int, size: int) -> bytes:
    """What stands before `size` bytes of content in field `number`."""
    encoded = bytearray()
    for value in (number << 3 | _DELIMITED, size):
        while value > 0x7F:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def _varint(data: Buffer, at: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while at < end and shift < 70:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
        shift += 7
    raise ValueError(f"the number before byte {at} is unfinished")
