"""Every tensor that a model stores, wherever it stands."""

from collections.abc import Callable, Iterator
from functools import partial

import onnx_ir as ir

from harness.graph.editing import all_graphs

Replace = Callable[[ir.TensorProtocol], None]


def stored_tensors(model: ir.Model) -> Iterator[tuple[ir.TensorProtocol, Replace]]:
    """Initializers and tensor attributes, each with a function that puts another tensor in its place."""
    for graph in all_graphs(model):
        for value in graph.initializers.values():
            if value.const_value is not None:
                yield value.const_value, partial(setattr, value, "const_value")
        for node in graph:
            for attribute in node.attributes.values():
                if attribute.type == ir.AttributeType.TENSOR and not attribute.is_ref():
                    yield attribute.value, partial(_set_attribute, node, attribute)


def external_tensors(model: ir.Model) -> list[ir.ExternalTensor]:
    return [tensor for tensor, _ in stored_tensors(model) if isinstance(tensor, ir.ExternalTensor)]


def deferred(like: ir.TensorProtocol, read: Callable[[], ir.TensorProtocol]) -> ir.LazyTensor:
    """A tensor described as `like` is, whose data come from `read` each time they are needed."""
    return ir.LazyTensor(
        read,
        like.dtype,
        ir.Shape(like.shape.numpy(), frozen=True),
        name=like.name,
        doc_string=like.doc_string,
        metadata_props=dict(like.metadata_props),
    )


def _set_attribute(node: ir.Node, old: ir.Attr, tensor: ir.TensorProtocol) -> None:
    node.attributes[old.name] = ir.AttrTensor(old.name, tensor, old.doc_string)
