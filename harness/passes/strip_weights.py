"""Emptying a model's weights, so that its structure can be shared without them."""

import os
from pathlib import Path

import onnx_ir as ir

from harness.errors import InputError, suggest
from harness.graph.constants import LAST_IR_WITH_LISTED_INITIALIZERS
from harness.graph.editing import all_nodes, is_op, node_label
from harness.passes.context import PassContext
from harness.passes.weightless import markers, sparsity
from harness.passes.weightless.finding import Stored, find_stored
from harness.passes.weightless.flow import INDEX_INPUTS, SHAPE_INPUTS, Flow
from harness.passes.weightless.roles import Role

KIND = "structural"

SMALLEST_TABLE = 1024
_NAME = "strip_weights"
_LARGEST_EXCLUDE_LIST_BYTES = 2**26


def strip_weights(model: ir.Model, context: PassContext) -> ir.Model:
    options = context.read_options(_NAME, exclude=None, keep_shapes=True)
    if not isinstance(options["keep_shapes"], bool):
        raise InputError(f"{_NAME}'s keep_shapes must be true or false, not {options['keep_shapes']!r}")
    excluded = _read_exclude_list(options["exclude"])
    everything = find_stored(model)
    names = {each.name for each in everything}
    for name in sorted(excluded - names):
        context.skip(
            "exclude", name, f"it is on the exclude list but matches no tensor; {suggest(name, names)}"
        )

    keeper = _Keeper(model, excluded, options["keep_shapes"])
    # Every role is found before anything is emptied or moved.
    for stored, role in [(each, each.role(keeper.flow)) for each in everything]:
        size = stored.tensor.size
        is_weight = role is not None and role.kind in ("weight", "bias")
        if markers.is_hollow(stored.tensor) or size < (1 if is_weight else SMALLEST_TABLE):
            continue
        if reason := keeper.reason_to_keep(stored, role):
            context.skip(_NAME, stored.name, reason)
        elif role is not None:
            _strip(stored, role, model)
            context.apply(f"strip_{role.rule}")
    _report_tensor_attributes(model, context)
    if markers.is_stripped(model):
        markers.mark(model)
    return model


class _Keeper:
    def __init__(self, model: ir.Model, excluded: set[str], keep_shapes: bool) -> None:
        self.flow = Flow(model)
        self._excluded = excluded
        self._keep_shapes = keep_shapes
        self._shaping = self.flow.deciding(SHAPE_INPUTS)
        self._indexing = self.flow.deciding(INDEX_INPUTS)

    def reason_to_keep(self, stored: Stored, role: Role | None) -> str | None:
        dtype, value = stored.tensor.dtype, stored.value
        if stored.name in self._excluded:
            return "it is on the exclude list"
        if role is None:
            readers = ", ".join(sorted({node.op_type for node in value.consumers()})) or "nothing"
            return f"it is read by {readers}, not as a weight or a table"
        if role.kind in ("scale", "zero_point"):
            return f"it is a {role.kind.replace('_', ' ')}"
        if dtype in (ir.DataType.UINT8, ir.DataType.STRING):
            return f"it is {dtype.name.lower()}"
        if value in self._shaping and (self._keep_shapes or (role.kind == "table" and dtype.is_integer())):
            return f"the shape that {self._shaping[value]!r} makes depends on its values"
        if value in self._indexing and role.kind == "table" and dtype.is_integer() and dtype.bitwidth > 8:
            return f"it holds indices for {self._indexing[value]!r}"
        return None


def _strip(stored: Stored, role: Role, model: ir.Model) -> None:
    tensor, value = stored.tensor, stored.value
    sparse = (
        bool(role.summed)
        and sparsity.has_groups(tensor, role.summed[0])
        and sparsity.is_sparse(tensor.numpy(), role.summed[0])
    )
    if isinstance(tensor, ir.ExternalTensor):
        tensor.release()
    empty = markers.hollow(tensor, stored.name, sparse=sparse)
    node = value.producer()
    if node is None or node.graph is not model.graph or model.ir_version <= LAST_IR_WITH_LISTED_INITIALIZERS:
        stored.replace(empty)
        return
    # Polygraphy fills only the main graph's initializers.
    lifted = ir.val(stored.name, tensor.dtype, tensor.shape.numpy(), const_value=empty)
    value.replace_all_uses_with(lifted, replace_graph_outputs=True)
    model.graph.remove(node, safe=True)
    model.graph.register_initializer(lifted)


def _report_tensor_attributes(model: ir.Model, context: PassContext) -> None:
    for node in all_nodes(model):
        for attribute in () if is_op(node, "Constant") else node.attributes.values():
            is_tensor = attribute.type is ir.AttributeType.TENSOR and not attribute.is_ref()
            if is_tensor and attribute.value.size >= SMALLEST_TABLE:
                context.skip(_NAME, node_label(node), f"its attribute {attribute.name!r} is not an input")


def _read_exclude_list(option: object) -> set[str]:
    if option is None:
        return set()
    if isinstance(option, list | tuple):
        return set(map(str, option))
    if not isinstance(option, str | os.PathLike):
        raise InputError(f"{_NAME}'s exclude must be a text file or a list of names, not {option!r}")
    path = Path(option)
    try:
        if path.stat().st_size > _LARGEST_EXCLUDE_LIST_BYTES:
            raise InputError(
                f"{path}: an exclude list may have {_LARGEST_EXCLUDE_LIST_BYTES >> 20} MiB at most"
            )
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot read the exclude list: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: the exclude list is not UTF-8 text") from error
    return {name for line in text.splitlines() if (name := line.strip())}
