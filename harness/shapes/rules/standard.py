"""onnx's own definitions, for the operators that have no rule here."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import onnx
import onnx_ir as ir

from harness.errors import describe
from harness.shapes.algebra import Dim, Expr
from harness.shapes.call import BlockedError, Call
from harness.shapes.tensor import UNKNOWN, Tensor


@lru_cache(maxsize=1024)
def _schema(op_type: str, opset: int, domain: str) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError:
        return None


def by_onnx(call: Call) -> Sequence[Tensor]:
    """onnx's inference for one node. It hands dims on by name, but does no arithmetic on them."""
    node = call.node
    schema = _schema(node.op_type, call.opset, node.domain)
    if schema is None or not schema.has_type_and_shape_inference_function:
        raise BlockedError("no shape rule is registered for this operator")
    given = {f"in{index}": tensor for index, tensor in enumerate(call.inputs) if tensor is not None}
    if any(tensor.dtype is None or tensor.dims is None for tensor in given.values()):
        raise BlockedError
    symbolic = dict.fromkeys(
        dim for each in given.values() for dim in each.dims or () if isinstance(dim, Expr)
    )
    names: dict[Dim, Any] = {dim: f"dim{index}" for index, dim in enumerate(symbolic)}
    types = {
        name: onnx.helper.make_tensor_type_proto(each.dtype or 0, [names.get(d, d) for d in each.dims or ()])
        for name, each in given.items()
    }
    contents = {
        name: onnx.numpy_helper.from_array(each.array().astype(each.dtype.numpy()))
        for name, each in given.items()
        if each.dtype and each.values is not None and not any(isinstance(x, Expr) for x in each.values)
    }
    proto = _node_proto(call)
    opsets = [onnx.helper.make_opsetid(domain, version) for domain, version in call.scope.opsets.items()]
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, proto, types, contents, opset_imports=opsets)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise BlockedError(f"onnx's inference refuses it: {describe(error)}") from error
    dims_by_name = {name: dim for dim, name in names.items()}
    return [_tensor(call, found.get(name), dims_by_name) if name else UNKNOWN for name in proto.output]


def _node_proto(call: Call) -> onnx.NodeProto:
    node = call.node
    proto = onnx.helper.make_node(
        node.op_type,
        [f"in{index}" if call.has(index) else "" for index in range(len(call.inputs))],
        [f"out{index}" for index in range(len(node.outputs))],
        domain=node.domain,
    )
    for name, value in call.attributes.items():
        proto.attribute.append(ir.serde.serialize_attribute(ir.Attr(name, node.attributes[name].type, value)))
    return proto


def _tensor(call: Call, found: onnx.TypeProto | None, dims_by_name: dict[str, Dim]) -> Tensor:
    if found is None or not found.HasField("tensor_type"):
        return UNKNOWN
    dtype = ir.DataType(found.tensor_type.elem_type) if found.tensor_type.elem_type else None
    if not found.tensor_type.HasField("shape"):
        call.scope.inference.block(call, "onnx's inference gives no rank")
        return Tensor(dtype)
    dims = [
        dim.dim_value if dim.HasField("dim_value") else dims_by_name.get(dim.dim_param)
        for dim in found.tensor_type.shape.dim
    ]
    return Tensor(dtype, tuple(call.fresh(kind="unresolved") if dim is None else dim for dim in dims))


def types_alone(call: Call) -> Sequence[Tensor]:
    """The element types that the operator's definition gives to outputs whose shapes are unknown."""
    schema = _schema(call.node.op_type, call.opset, call.node.domain)
    if schema is None or not all(each.is_homogeneous for each in schema.outputs):
        return ()
    bound = {
        formal.type_str: tensor.dtype
        for formal, tensor in zip(schema.inputs, call.inputs, strict=False)
        if tensor is not None and tensor.dtype is not None
    }
    formals = [schema.outputs[min(index, len(schema.outputs) - 1)] for index in range(len(call.node.outputs))]
    return [Tensor(bound.get(formal.type_str) or _only_type(formal.types)) for formal in formals]


def _only_type(types: set[str]) -> ir.DataType | None:
    name = next(iter(types)).removeprefix("tensor(").removesuffix(")").upper() if len(types) == 1 else ""
    return ir.DataType.__members__.get(name)
