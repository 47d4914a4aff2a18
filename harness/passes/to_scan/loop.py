"""The Scan of each direction, and the layouts around them."""

from functools import cached_property

import numpy as np
import onnx_ir as ir

from harness.graph.editing import Editor, input_at, is_read
from harness.passes.rewriting.building import Builder, Operand
from harness.passes.to_scan.cells import CELLS, Step
from harness.passes.to_scan.layer import INITIAL_C, INITIAL_H, LENGTHS, Layer, X
from harness.passes.to_scan.parameters import Parameters, widened

_ZERO = np.float32(0)


def build_scans(editor: Editor, layer: Layer) -> list[ir.Value | None]:
    """What takes the place of Y, Y_h and Y_c; None for each that nothing reads."""
    if not any(map(is_read, layer.node.outputs)):
        return []
    loops = _Loops(Builder(editor, layer.node), layer)
    directions = [loops.scan(direction) for direction in range(len(layer.reversed))]
    return [
        loops.output(index, [each[index] for each in directions]) if is_read(value) else None
        for index, value in enumerate(layer.node.outputs)
    ]


class _Body:
    """A Scan under construction."""

    def __init__(self, outer: Builder) -> None:
        self._outer = outer
        self._graph = ir.Graph([], [], nodes=[], name=outer.name("step"))
        self.builder = Builder(outer.editor, outer.anchor, self._graph)
        self._states: list[tuple[Operand, ir.Value]] = []
        self._sequences: list[tuple[Operand, ir.Value]] = []

    def state(self, initial: Operand, dtype: ir.DataType, dims: list[int | None]) -> ir.Value:
        inner = ir.val(self._outer.name("state"), dtype, ir.Shape(dims))
        self._states.append((initial, inner))
        return inner

    def slice_of(self, sequence: ir.Value, width: int) -> ir.Value:
        inner = ir.val(self._outer.name("projected"), ir.DataType.FLOAT, ir.Shape([None, width]))
        self._sequences.append((sequence, inner))
        return inner

    def finish(self, states: list[ir.Value], emitted: ir.Value | None, reverse: bool) -> list[ir.Value]:
        """The last states, then the sequence of `emitted`, which is shaped as the first state is."""
        outer, inner = zip(*self._states, *self._sequences, strict=True)
        outputs = states if emitted is None else [*states, emitted]
        for output, like in zip(outputs, (*inner[: len(states)], inner[0]), strict=False):
            output.type, output.shape = like.type, like.shape
        self._graph.inputs.extend(inner)
        self._graph.outputs.extend(outputs)
        attributes = {"body": self._graph, "num_scan_inputs": len(self._sequences)}
        if reverse:
            attributes["scan_input_directions"] = [1] * len(self._sequences)
        if reverse and emitted is not None:
            attributes["scan_output_directions"] = [1]
        return list(self._outer.ops("Scan", outer, len(outputs), attributes))


class _Loops:
    def __init__(self, builder: Builder, layer: Layer) -> None:
        self._builder = builder
        self._layer = layer
        x = layer.node.inputs[X]
        assert x is not None
        x = widened(builder, layer, x)
        self._x = builder.op("Transpose", x, perm=[1, 0, 2]) if layer.batch_first else x
        lengths = input_at(layer.node, LENGTHS)
        self._lengths = None if lengths is None else builder.op("Unsqueeze", lengths, axes=[1])

    def scan(self, direction: int) -> list[ir.Value | None]:
        """One direction's Y [seq, batch, hidden] and last states [batch, hidden]."""
        layer, body = self._layer, _Body(self._builder)
        op, reverse = body.builder.op, layer.reversed[direction]
        parameters = Parameters(self._builder, layer, direction)

        def projected(gates: range, with_recurrent_bias: bool) -> ir.Value:
            sequence = parameters.projection(self._x, gates, with_recurrent_bias=with_recurrent_bias)
            return body.slice_of(sequence, len(gates) * layer.hidden)

        old = [
            body.state(self._initial(index, direction), ir.DataType.FLOAT, [None, layer.hidden])
            for index in ((INITIAL_H, INITIAL_C) if layer.node.op_type == "LSTM" else (INITIAL_H,))
        ]
        step = Step(body.builder, layer, parameters, layer.activations[direction], projected)
        new = CELLS[layer.node.op_type](step, *old)
        emits = is_read(layer.node.outputs[0])
        if self._lengths is None:
            emitted = op("Identity", new[0]) if emits else None
        else:
            # Past a row's end its states stand still, so a reverse pass starts at that end.
            time = body.state(self._last_step if reverse else np.int32(0), ir.DataType.INT32, [])
            is_live = op("Less", time, self._lengths)
            emitted = op("Where", is_live, new[0], _ZERO) if emits else None
            new = [op("Where", is_live, after, before) for after, before in zip(new, old, strict=True)]
            new.append(op("Add", time, np.int32(-1 if reverse else 1)))
        results = body.finish(new, emitted, reverse)
        return [results[-1] if emits else None, *results[: len(old)]]

    def output(self, index: int, directions: list[ir.Value | None]) -> ir.Value:
        layer, op, is_sequence = self._layer, self._builder.op, index == 0
        axis = 1 if is_sequence else 0
        parts = [op("Unsqueeze", each, axes=[axis]) for each in directions]
        value = op("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]
        if self._lengths is not None and not is_sequence:
            # onnxruntime gives an empty row zeros, not its initial state.
            value = op("Where", op("Greater", self._lengths, np.int32(0)), value, _ZERO)
        if layer.batch_first:
            value = op("Transpose", value, perm=[2, 0, 1, 3] if is_sequence else [1, 0, 2])
        return value if layer.dtype == ir.DataType.FLOAT else self._builder.cast(value, layer.dtype)

    def _initial(self, index: int, direction: int) -> ir.Value:
        if (given := input_at(self._layer.node, index)) is None:
            return self._zeros
        own = self._builder.op("Gather", given, np.int64(direction), axis=int(self._layer.batch_first))
        return widened(self._builder, self._layer, own)

    @cached_property
    def _shape(self) -> ir.Value:
        return self._builder.op("Shape", self._x)

    @cached_property
    def _zeros(self) -> ir.Value:
        op = self._builder.op
        batch = op("Gather", self._shape, np.array([1], np.int64), axis=0)
        return op("ConstantOfShape", op("Concat", batch, np.array([self._layer.hidden], np.int64), axis=0))

    @cached_property
    def _last_step(self) -> ir.Value:
        steps = self._builder.op("Gather", self._shape, np.int64(0), axis=0)
        return self._builder.op("Sub", self._builder.cast(steps, ir.DataType.INT32), np.int32(1))
