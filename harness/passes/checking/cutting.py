"""Cutting two models into regions at the tensors that they share by name, and finding those that differ."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import onnx_ir as ir

from harness.graph.constants import constant_tensor
from harness.graph.editing import Editor, nested_graphs, subgraphs
from harness.passes.fingerprints import operation_key, schema, tensor_key

# onnxruntime can hand these to numpy and take them back.
_FEEDABLE = "BOOL DOUBLE FLOAT FLOAT16 INT16 INT32 INT64 INT8 UINT16 UINT32 UINT64 UINT8"
FEEDABLE_TYPES = {f"tensor({name.lower()})" for name in _FEEDABLE.split()}


def computed(model: ir.Model) -> dict[str, ir.Value]:
    """The main graph's tensors that depend on what is fed, in order."""
    varying = set(model.graph.inputs)
    found = {}
    for node in model.graph:
        read = _read_by(node)
        if any(value in varying for value in read) or node.op_type.startswith("Random"):
            varying.update(node.outputs)
            found.update({value.name: value for value in node.outputs if value.name})
    return found


def changed_regions(original: ir.Model, variant: ir.Model, cuts: Collection[str]) -> list[str]:
    """The cuts that the two models compute differently from the cuts before them, in order."""
    numbering = _Numbering()
    ours, theirs = numbering.regions(original, cuts), numbering.regions(variant, cuts)
    return [name for name in ours if ours[name] != theirs[name]]


def region_inputs(model: ir.Model, targets: Collection[str], cuts: Collection[str]) -> set[str]:
    """The cuts that the regions ending in `targets` start from."""
    values = computed(model)
    pending, seen, found = [values[name].producer() for name in targets], set(), set()
    while pending:
        if (node := pending.pop()) is None or node in seen:
            continue
        seen.add(node)
        for value in _read_by(node):
            if (name := value.name or "") in cuts and values.get(name) is value:
                found.add(name)
            elif value.graph is model.graph:
                pending.append(value.producer())
    return found


def cut(model: ir.Model, targets: Collection[str], captured: Mapping[str, Any]) -> ir.Model:
    """A model that computes only `targets`, reading each captured tensor from an input of its own."""
    model = model.clone()
    values = computed(model)
    for name, array in captured.items():
        element = ir.TensorType(ir.DataType.from_numpy(array.dtype))
        model.graph.inputs.append(ir.Value(name=captured_name(name), type=element))
        for node, index in values[name].uses():
            node.replace_input_with(index, model.graph.inputs[-1])
    model.graph.outputs[:] = [values[name] for name in targets]
    Editor(model).remove_unused()
    return model


def captured_name(name: str) -> str:
    return f"{name} (captured)"


def _read_by(node: ir.Node) -> list[ir.Value]:
    inner = [each for top in subgraphs(node) for graph in nested_graphs(top) for each in graph]
    return [value for each in (node, *inner) for value in each.inputs if value is not None]


class _Numbering:
    """Gives equal numbers to values that are computed in the same way, in any model."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._tensors: dict[int, tuple[ir.TensorProtocol, Hashable]] = {}

    def regions(self, model: ir.Model, cuts: Collection[str]) -> dict[str, int]:
        known: dict[ir.Value, int] = {}
        for value in model.graph.inputs:
            default = None if value.const_value is None else self._tensor(value.const_value)
            known[value] = self._number((value.name, default))
        regions = {}
        for node in model.graph:
            self._add(node, known, model)
            for value in node.outputs:
                if value.name and value.name in cuts:
                    regions[value.name], known[value] = known[value], self._number(value.name)
        return regions

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _value(self, value: ir.Value | None, known: dict[ir.Value, int], model: ir.Model) -> Hashable:
        if (tensor := constant_tensor(value, model)) is not None:
            return self._tensor(tensor)
        return None if value is None else known[value]

    def _tensor(self, tensor: ir.TensorProtocol) -> Hashable:
        if id(tensor) not in self._tensors:  # The tensor is kept too, so that its id is not reused.
            self._tensors[id(tensor)] = tensor, tensor_key(tensor)
        return self._tensors[id(tensor)][1]

    def _add(self, node: ir.Node, known: dict[ir.Value, int], model: ir.Model, depth: int = 0) -> None:
        opset = model.opset_imports.get("", 1)
        definition = None if node.domain else schema(node.op_type, opset)
        function = model.functions.get(node.op_identifier())
        graphs = [*subgraphs(node), *([function.graph] if function is not None else [])]
        key = self._number((
            operation_key(node, opset),
            definition and definition.since_version,
            function is not None and repr(list(function.attributes.values())),
            tuple(self._value(value, known, model) for value in node.inputs),
            tuple(self._graph(graph, known, model, depth + 1) for graph in graphs),
        ))  # fmt: skip
        known.update({value: self._number((key, index)) for index, value in enumerate(node.outputs)})

    def _graph(self, graph: ir.Graph, known: dict[ir.Value, int], model: ir.Model, depth: int) -> Hashable:
        known.update({value: self._number(("input", depth, at)) for at, value in enumerate(graph.inputs)})
        for node in graph:
            self._add(node, known, model, depth)
        return tuple(self._value(value, known, model) for value in graph.outputs)
