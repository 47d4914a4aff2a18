"""One step of each kind of cell. Every node here costs about a microsecond a step, so there are few."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from harness.passes.rewriting.building import Builder
from harness.passes.to_scan.activations import Activation
from harness.passes.to_scan.layer import Layer
from harness.passes.to_scan.parameters import Parameters


@dataclass(frozen=True)
class Step:
    body: Builder
    layer: Layer
    parameters: Parameters
    activations: Sequence[Activation]
    # Projects the whole input before the loop, and gives this step's slice of it.
    projected: Callable[[range, bool], ir.Value]

    def recur(self, hidden: ir.Value, gates: range, addend: ir.Value | None = None) -> ir.Value:
        addend = addend or self.projected(gates, True)
        return self.body.op("Gemm", hidden, self.parameters.recurrence(gates), addend, transB=1)

    def activate(self, activation: Activation, value: ir.Value) -> ir.Value:
        if (clip := self.layer.node.attributes.get_float("clip")) is not None:
            value = self.body.op("Clip", value, min=-clip, max=clip)
        return activation(self.body, value)

    def split(self, value: ir.Value, count: int) -> Sequence[ir.Value]:
        return self.body.split(value, [self.layer.hidden] * count, axis=1)

    def flag(self, name: str) -> bool:
        return bool(self.layer.node.attributes.get_int(name, 0))


def rnn(step: Step, hidden: ir.Value) -> list[ir.Value]:
    return [step.activate(step.activations[0], step.recur(hidden, range(1)))]


def gru(step: Step, hidden: ir.Value) -> list[ir.Value]:
    op, (gate, squash) = step.body.op, step.activations
    every, gates, last = range(3), range(2), range(2, 3)
    if step.flag("linear_before_reset"):
        recurrent = step.recur(hidden, every, step.parameters.recurrent_bias(every))
        sums, linear = step.body.split(recurrent, [2 * step.layer.hidden, step.layer.hidden], axis=1)
        update, reset = step.split(step.activate(gate, op("Add", sums, step.projected(gates, False))), 2)
        candidate = op("Add", op("Mul", reset, linear), step.projected(last, False))
    else:
        update, reset = step.split(step.activate(gate, step.recur(hidden, gates)), 2)
        candidate = step.recur(op("Mul", reset, hidden), last)
    candidate = step.activate(squash, candidate)
    return [op("Add", candidate, op("Mul", update, op("Sub", hidden, candidate)))]


def lstm(step: Step, hidden: ir.Value, cell: ir.Value) -> list[ir.Value]:
    op, (gate, squash_input, squash_output) = step.body.op, step.activations
    sums = step.split(step.recur(hidden, range(4)), 4)
    input_gate, output_gate, forget_gate, candidate = range(4)

    def opening(index: int, seen: ir.Value) -> ir.Value:
        peephole = step.parameters.peephole(index)
        total = sums[index] if peephole is None else op("Add", sums[index], op("Mul", peephole, seen))
        return step.activate(gate, total)

    admit = opening(input_gate, cell)
    keep = op("Sub", np.float32(1), admit) if step.flag("input_forget") else opening(forget_gate, cell)
    admitted = op("Mul", admit, step.activate(squash_input, sums[candidate]))
    cell = op("Add", op("Mul", keep, cell), admitted)
    # `clip` does not apply to the cell state.
    return [op("Mul", opening(output_gate, cell), squash_output(step.body, cell)), cell]


CELLS: dict[str, Callable[..., list[ir.Value]]] = {"RNN": rnn, "GRU": gru, "LSTM": lstm}
