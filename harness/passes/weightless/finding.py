"""The tensors that a model stores, and what each is used for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import onnx_ir as ir

from harness.graph.constants import constant_tensor
from harness.graph.editing import all_graphs, is_op
from harness.passes.rewriting.weights import is_fixed
from harness.passes.weightless.flow import Flow
from harness.passes.weightless.roles import Role, is_quantiser, role_of

_RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_SELECTING = ("Concat", "Split", "Slice", "Gather")
_PRECEDENCE = ("scale", "zero_point", "weight", "bias", "table")

# For each axis of a value, the stored tensor's axis that it came from. None: they no longer correspond.
_Axes = tuple[int, ...] | None


@dataclass(frozen=True)
class Stored:
    """An initializer, or the output of a Constant node."""

    value: ir.Value
    tensor: ir.TensorProtocol

    @property
    def name(self) -> str:
        return self.value.name or ""

    def replace(self, tensor: ir.TensorProtocol) -> None:
        node = self.value.producer()
        if node is not None:
            node.attributes.clear()
            node.attributes.add(ir.AttrTensor("value", tensor))
        if node is None or self.value.const_value is not None:
            self.value.const_value = tensor

    def role(self, flow: Flow) -> Role | None:
        """The use that matters most, with its axes as those of the stored tensor."""
        return min(_roles(self, flow), key=lambda role: _PRECEDENCE.index(role.kind), default=None)


def find_stored(model: ir.Model) -> list[Stored]:
    found = []
    for graph in all_graphs(model):
        found += [(value, value.const_value) for value in graph.initializers.values()]
        constants = (node.outputs[0] for node in graph if is_op(node, "Constant"))
        found += [(value, constant_tensor(value, model)) for value in constants]
    return [Stored(value, tensor) for value, tensor in found if tensor is not None]


def _roles(stored: Stored, flow: Flow) -> Iterator[Role]:
    rank = len(stored.tensor.shape)
    # The flag: whether the value is still the weight itself, and not rows that the model's input picked.
    pending: list[tuple[ir.Value, _Axes, bool]] = [(stored.value, tuple(range(rank)), True)]
    seen = set()
    while pending:
        value, axes, is_whole = state = pending.pop()
        if state in seen:
            continue
        seen.add(state)
        for inner in flow.onward.get(value, ()):
            is_sliced = axes is not None and inner.shape is not None and len(inner.shape) != len(axes)
            pending.append((inner, None if is_sliced else axes, is_whole))
        for node, index in value.uses():
            if flow.is_call(node):
                continue
            role = role_of(node, index, rank)
            if role is not None and (is_whole or role.kind in ("scale", "zero_point")):
                summed = () if axes is None else (axes[axis] for axis in role.summed if -rank <= axis < rank)
                yield replace(role, summed=tuple(summed))
            if index == 0 or is_op(node, "Concat"):
                pending.extend(_beyond(node, axes, is_whole, flow.model))


def _beyond(
    node: ir.Node, axes: _Axes, is_whole: bool, model: ir.Model
) -> list[tuple[ir.Value, _Axes, bool]]:
    """The outputs of `node` that hold what its data input does."""
    if is_quantiser(node) or is_op(node, "Identity", "Cast", "CastLike"):
        return [(node.outputs[0], axes, is_whole)]
    if is_op(node, "Transpose"):
        return [(node.outputs[0], _transposed(axes, node.attributes.get("perm")), is_whole)]
    if is_op(node, *_RESHAPING):
        return [(node.outputs[0], None, is_whole)]
    if is_op(node, *_SELECTING):
        return [(output, None, is_whole and is_fixed(output, model)) for output in node.outputs]
    return []


def _transposed(axes: _Axes, permutation: ir.Attr | None) -> _Axes:
    if axes is None or permutation is None:
        return axes and axes[::-1]
    if permutation.is_ref() or sorted(permutation.value) != list(range(len(axes))):
        return None
    return tuple(axes[axis] for axis in permutation.value)
