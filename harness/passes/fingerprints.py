"""Keys that are equal when two tensors, or two nodes' operations, are the same."""

import hashlib
from collections.abc import Hashable
from functools import cache
from typing import Any

import onnx
import onnx_ir as ir

from harness.graph.editing import input_at, is_op

_RANDOM = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)


def is_random(node: ir.Node) -> bool:
    """Whether a node may draw random numbers. Dropout does when it is told that it is training."""
    return is_op(node, *_RANDOM) or (is_op(node, "Dropout") and input_at(node, 2) is not None)


@cache
def schema(op_type: str, opset: int) -> onnx.defs.OpSchema | None:
    """The definition of a standard operator."""
    try:
        return onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        return None


def tensor_key(tensor: ir.TensorProtocol) -> Hashable:
    is_text = tensor.dtype is ir.DataType.STRING
    content = tuple(tensor.numpy().flat) if is_text else hashlib.sha256(tensor.tobytes()).digest()
    return tensor.dtype, tensor.shape.numpy(), content


def operation_key(node: ir.Node, opset: int) -> Hashable:
    """The operator and its attributes, with defaults filled in. Inputs and subgraphs are left out."""
    attributes = {**default_attributes(node, opset), **node.attributes}
    keys = frozenset((name, _attribute_key(each)) for name, each in attributes.items())
    return node.op_identifier(), keys, len(node.outputs)


def default_attributes(node: ir.Node, opset: int) -> dict[str, ir.Attr]:
    return {} if node.domain else _defaults(node.op_type, opset)


@cache
def _defaults(op_type: str, opset: int) -> dict[str, ir.Attr]:
    definition = schema(op_type, opset)
    return {
        name: ir.serde.deserialize_attribute(each.default_value)
        for name, each in (definition.attributes if definition else {}).items()
        if each.default_value.type
    }


def _attribute_key(attribute: ir.Attr) -> Hashable:
    return ("ref", attribute.ref_attr_name) if attribute.is_ref() else _value_key(attribute.value)


def _value_key(value: Any) -> Hashable:
    if isinstance(value, int | float | str | bytes):
        return repr(value)  # Tells 0.0 from -0.0.
    if isinstance(value, list | tuple):
        return tuple(map(_value_key, value))
    if isinstance(value, ir.Graph):
        return None
    return tensor_key(value) if isinstance(value, ir.TensorProtocol) else repr(value)
