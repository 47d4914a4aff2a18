"""Writing new nodes as expressions, in the form that the model's opset wants."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from harness.graph.editing import Editor, node_label
from harness.passes.rewriting.weights import Array

Operand = ir.Value | Array | np.generic

# Attributes that later became inputs: the opset that moved them, their element type, their order.
_MOVED_TO_INPUTS: dict[str, tuple[int, type[np.generic], tuple[str, ...]]] = {
    "Clip": (11, np.float32, ("min", "max")),
    "Slice": (10, np.int64, ("starts", "ends", "axes")),
    "Split": (13, np.int64, ("split",)),
    "Unsqueeze": (13, np.int64, ("axes",)),
}


class Builder:
    """Puts nodes before `anchor`, or at the end of `body`. Constants always go before `anchor`."""

    def __init__(self, editor: Editor, anchor: ir.Node, body: ir.Graph | None = None) -> None:
        self.editor = editor
        self.anchor = anchor
        self._body = body

    def name(self, hint: str) -> str:
        return self.editor.name(f"{node_label(self.anchor)}_{hint}")

    def value(self, operand: Operand, hint: str = "constant") -> ir.Value:
        if isinstance(operand, ir.Value):
            return operand
        return self.editor.constant(self.anchor, operand, f"{node_label(self.anchor)}_{hint}")

    def op(self, op_type: str, *inputs: Operand | None, domain: str = "", **attributes: Any) -> ir.Value:
        return self.ops(op_type, inputs, 1, attributes, domain)[0]

    def ops(
        self,
        op_type: str,
        inputs: Sequence[Operand | None],
        outputs: int,
        attributes: dict[str, Any],
        domain: str = "",
    ) -> Sequence[ir.Value]:
        if op_type in _MOVED_TO_INPUTS:
            since, dtype, names = _MOVED_TO_INPUTS[op_type]
            if self.editor.opset(self.anchor) >= since:
                inputs = [*inputs, *(np.array(attributes.pop(name), dtype) for name in names)]
        values = [None if each is None else self.value(each) for each in inputs]
        while values and values[-1] is None:
            values.pop()
        node = self.editor.node(self.anchor, op_type, values, attributes, domain=domain, outputs=outputs)
        if self._body is not None:
            assert node.graph is not None
            node.graph.remove(node)
            self._body.append(node)
        return node.outputs

    def split(self, value: ir.Value, sizes: list[int], axis: int) -> Sequence[ir.Value]:
        return self.ops("Split", [value], len(sizes), {"axis": axis, "split": sizes})

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        return self.op("Cast", value, to=int(dtype))

    def scaled(self, value: ir.Value, factor: float) -> ir.Value:
        """A float32 `value` times `factor`."""
        return value if factor == 1 else self.op("Mul", value, np.float32(factor))
