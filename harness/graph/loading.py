"""Reading a model file. Large weights stay in the file until something asks for their values."""

import mmap
import os
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from harness.errors import InputError
from harness.graph import wire
from harness.graph.tensors import deferred, external_tensors

LAZY_BYTES = 16 * 1024
_LFS_POINTER = b"version https://git-lfs"
_PACKED_BITS = 8


def load(path: str | os.PathLike[str]) -> ir.Model:
    """Load an ONNX file, with any external data that lies in its folder."""
    path = Path(path)
    try:
        source = _OpenFile(path)
        proto, left_in_file = _parse_without_weights(source)
        _densify(proto.graph)
        model = ir.from_proto(proto)
        if not _is_sorted(proto.graph):
            model.graph.sort()
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, IndexError, DecodeError, ir.serde.SerdeError) as error:
        cause = error.__cause__ or error
        raise InputError(f"{path}: truncated, damaged or not an ONNX model ({cause})") from error
    for name, raw in left_in_file.items():
        value = model.graph.initializers[name]
        assert value.const_value is not None
        if value.const_value.nbytes != raw.size:
            raise InputError(f"{path}: weight {name!r} has {raw.size:,} bytes, which does not fit its shape")
        value.const_value = deferred(value.const_value, partial(source.tensor, value.const_value, raw))
    for tensor in external_tensors(model):
        _attach(tensor, path)
    return model


def external_files(model: ir.Model) -> dict[str, list[tuple[int, int]]]:
    """The data files that a model names, each with the offset and length of its tensors."""
    files: dict[str, list[tuple[int, int]]] = {}
    for tensor in external_tensors(model):
        files.setdefault(os.path.normpath(tensor.location), []).append((tensor.offset or 0, tensor.nbytes))
    return files


class _OpenFile:
    """Held open, so that a model outlives its file being deleted or replaced."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)
        self.stamp = self._stamp()

    def _stamp(self) -> tuple[int, int]:
        status = os.fstat(self.descriptor)
        return status.st_size, status.st_mtime_ns

    def tensor(self, like: ir.TensorProtocol, raw: wire.Field) -> ir.TensorProtocol:
        data = os.pread(self.descriptor, raw.size, raw.content)
        if self._stamp() != self.stamp:
            raise InputError(f"{self.path}: overwritten since it was loaded; load it again")
        if like.dtype.bitwidth < _PACKED_BITS:
            return ir.PackedTensor(np.frombuffer(data, np.uint8), like.dtype, shape=like.shape.numpy())
        return ir.Tensor(np.frombuffer(data, like.dtype.numpy()).reshape(like.shape.numpy()), like.dtype)


def _parse_without_weights(source: _OpenFile) -> tuple[onnx.ModelProto, dict[str, wire.Field]]:
    if not source.stamp[0]:
        raise InputError(f"{source.path}: the file is empty")
    with mmap.mmap(source.descriptor, 0, access=mmap.ACCESS_READ) as data:
        if data[: len(_LFS_POINTER)] == _LFS_POINTER:
            raise InputError(f"{source.path}: a Git LFS pointer, not a model; run `git lfs pull`")
        if not (graph := wire.last_field(data, wire.MODEL_GRAPH)):
            raise ValueError("it has no graph")
        proto = onnx.ModelProto.FromString(data[: graph.start] + data[graph.end :])
        left_in_file = {}
        at = graph.content
        for initializer, raw in wire.large_weights(data, graph, LAZY_BYTES):
            proto.graph.MergeFromString(data[at : initializer.start])
            tensor = proto.graph.initializer.add()
            tensor.MergeFromString(data[initializer.content : raw.start] + data[raw.end : initializer.end])
            left_in_file[tensor.name] = raw
            at = initializer.end
        proto.graph.MergeFromString(data[at : graph.end])
    if not proto.opset_import:
        # The opsets follow the graph, so a file cut just there is still valid protobuf.
        raise ValueError("it imports no opset")
    return proto, left_in_file


def _is_sorted(graph: onnx.GraphProto) -> bool:
    """The spec demands it, but onnxruntime also runs files whose nodes stand in any order."""
    made_later: set[str] = set()
    for node in reversed(graph.node):
        if not made_later.isdisjoint(node.input):
            return False
        made_later.update(filter(None, node.output))
    return True


def _densify(graph: onnx.GraphProto) -> None:
    """onnx-ir would drop sparse initializers."""
    for sparse in graph.sparse_initializer:
        values, indices = map(onnx.numpy_helper.to_array, (sparse.values, sparse.indices))
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        if indices.ndim == 1:
            dense.flat[indices] = values
        else:
            dense[tuple(indices.T)] = values
        graph.initializer.append(onnx.numpy_helper.from_array(dense, sparse.values.name))
    graph.ClearField("sparse_initializer")


def _attach(tensor: ir.ExternalTensor, model_path: Path) -> None:
    """Point a tensor at its data, failing now rather than in the middle of a pass."""
    folder = model_path.absolute().parent
    data = (folder / tensor.location).resolve()
    about = f"{model_path}: the external data file {os.fspath(tensor.location)!r}"
    climbs = Path(tensor.location).is_absolute() or Path(os.path.normpath(tensor.location)).parts[:1] == (
        "..",
    )
    if climbs or not data.is_relative_to(folder.resolve()):
        raise InputError(f"{about} is outside the model's folder")
    if not data.is_file():
        raise InputError(f"{about} is missing")
    if data.stat().st_nlink > 1:
        raise InputError(f"{about} is a hard link, which may lead outside the model's folder; copy it")
    if data.stat().st_size < (tensor.offset or 0) + tensor.nbytes:
        raise InputError(f"{about} is too short for {tensor.name!r}: truncated, or a Git LFS pointer")
    tensor.base_dir = folder
