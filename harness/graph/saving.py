"""Writing a model file, holding one large weight in memory at a time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx_ir as ir

from harness.files import replacing
from harness.graph import wire
from harness.graph.loading import LAZY_BYTES
from harness.graph.tensors import deferred, stored_tensors

# One protobuf holds 2 GiB; the margin is for the graph itself.
MOST_INLINE_BYTES = 2**31 - 2**27

_NO_DATA = ir.Tensor(np.empty(0, np.uint8))


def save(model: ir.Model, path: str | os.PathLike[str]) -> None:
    """Write one self-contained file or, past protobuf's 2 GB, a file and `<file>.data` beside it."""
    path = Path(path).absolute()
    with replacing(path) as draft:
        if sum(_stored_bytes(tensor) for tensor, _ in stored_tensors(model)) > MOST_INLINE_BYTES:
            # Small tensors stay inline, where onnxruntime's shape inference needs them.
            ir.save(model, draft, "protobuf", f"{path.name}.data", LAZY_BYTES, convert_attributes=True)
        else:
            with draft.open("wb") as file:
                _write_inline(model, file)


def _stored_bytes(tensor: ir.TensorProtocol) -> int:
    # A stripped weight has a shape but no data.
    return tensor.raw.ByteSize() if isinstance(tensor, ir.serde.TensorProtoTensor) else tensor.nbytes


def _write_inline(model: ir.Model, file: BinaryIO) -> None:
    streamed: list[ir.TensorProtocol | None] = []  # One for each initializer that will be written.
    with ExitStack() as undo:
        for value in model.graph.initializers.values():
            if (tensor := value.const_value) is None:
                continue
            streamed.append(tensor if _is_worth_streaming(tensor) else None)
            if streamed[-1] is not None:
                undo.callback(setattr, value, "const_value", tensor)
                value.const_value = _stand_in(tensor, _NO_DATA)
        for tensor, replace in stored_tensors(model):
            if isinstance(tensor, ir.ExternalTensor):
                undo.callback(replace, tensor)
                replace(_stand_in(tensor, tensor))
        skeleton = ir.to_proto(model).SerializeToString(deterministic=True)
    graph = wire.last_field(skeleton, wire.MODEL_GRAPH)
    assert graph is not None
    pieces = list(_graph_pieces(skeleton, graph, streamed))
    size = sum(len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in pieces)
    file.write(skeleton[: graph.start] + wire.header(wire.MODEL_GRAPH, size))
    for piece in pieces:
        if isinstance(piece, bytes):
            file.write(piece)
        else:
            _write_tensor(piece, file)
    file.write(skeleton[graph.end :])


def _is_worth_streaming(tensor: ir.TensorProtocol) -> bool:
    return isinstance(tensor, ir.Tensor | ir.LazyTensor | ir.ExternalTensor) and tensor.nbytes >= LAZY_BYTES


def _stand_in(tensor: ir.TensorProtocol, data: ir.TensorProtocol) -> ir.TensorProtocol:
    return deferred(tensor, lambda: data)


def _graph_pieces(
    skeleton: bytes, graph: wire.Field, streamed: list[ir.TensorProtocol | None]
) -> Iterator[bytes | ir.TensorProtocol]:
    """The graph's bytes, with each streamed tensor where the skeleton has its empty raw data."""
    at = graph.content
    initializers = (field for field in wire.fields(skeleton, graph) if field.number == wire.GRAPH_INITIALIZER)
    for field, tensor in zip(initializers, streamed, strict=True):
        if tensor is None:
            continue
        raw = wire.last_field(skeleton, wire.TENSOR_RAW_DATA, field)
        assert raw is not None and raw.size == 0
        head = skeleton[field.content : raw.start] + wire.header(wire.TENSOR_RAW_DATA, tensor.nbytes)
        size = len(head) + tensor.nbytes + field.end - raw.end
        yield skeleton[at : field.start] + wire.header(wire.GRAPH_INITIALIZER, size) + head
        yield tensor
        at = raw.end
    yield skeleton[at : graph.end]


def _write_tensor(tensor: ir.TensorProtocol, file: BinaryIO) -> None:
    assert isinstance(tensor, ir.Tensor | ir.LazyTensor | ir.ExternalTensor)
    start = file.tell()
    tensor.tofile(file)
    if (written := file.tell() - start) != tensor.nbytes:
        raise ValueError(
            f"weight {tensor.name!r} gave {written:,} bytes where its shape needs {tensor.nbytes:,}"
        )
