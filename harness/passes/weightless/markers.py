"""How a stripped tensor and model are marked. The format is Polygraphy's."""

import onnx
import onnx_ir as ir

from harness.graph.tensors import stored_tensors

_MARKER = "TRT_WEIGHTLESS"
_DENSE = f"{_MARKER}/"
_SPARSE = f"{_MARKER}/SPARSE_2_4"
_TYPED_DATA = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data", "string_data")


def is_stripped(model: ir.Model) -> bool:
    """Whether the model needs `fill_weights` before it can run. Reads no weights."""
    return any(is_hollow(tensor) for tensor, _ in stored_tensors(model))


def is_hollow(tensor: ir.TensorProtocol) -> bool:
    """Whether a tensor is marked and empty. Polygraphy leaves the marks on tensors that it fills."""
    if not (tensor.doc_string or "").startswith(_DENSE) or not isinstance(tensor, ir.serde.TensorProtoTensor):
        return False
    return not tensor.raw.raw_data and not any(getattr(tensor.raw, field) for field in _TYPED_DATA)


def is_marked_sparse(tensor: ir.TensorProtocol) -> bool:
    return tensor.doc_string == _SPARSE


def hollow(like: ir.TensorProtocol, name: str, *, sparse: bool) -> ir.TensorProtocol:
    proto = onnx.TensorProto(
        name=name,
        data_type=int(like.dtype),
        dims=like.shape.numpy(),
        raw_data=b"",
        doc_string=_SPARSE if sparse else _DENSE,
    )
    return ir.serde.TensorProtoTensor(proto)


def mark(model: ir.Model) -> None:
    unmark(model)
    model.doc_string = f"{model.doc_string}-{_MARKER}" if model.doc_string else _MARKER


def unmark(model: ir.Model) -> None:
    text = model.doc_string or ""
    model.doc_string = None if text == _MARKER else text.removesuffix(f"-{_MARKER}") or None
