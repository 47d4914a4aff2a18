"""Where values go when they cross into or out of a function or a subgraph, and what they decide."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import onnx_ir as ir

from harness.graph.editing import all_nodes, input_at, is_op, node_label, subgraphs

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")

# The inputs whose values, and not only whose shapes, decide the shape of an output.
SHAPE_INPUTS: Mapping[str, tuple[int, ...]] = {
    **{f"Reduce{kind}": (1,) for kind in _REDUCTIONS},
    **dict.fromkeys(("ConstantOfShape", "NonZero", "Unique", "ImageDecoder", "StringSplit"), (0,)),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow"), (0,)),
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "Split", "TopK", "OneHot"), (1,)),
    **dict.fromkeys(("Compress", "Upsample", "SplitToSequence", "CenterCropPad", "AffineGrid"), (1,)),
    **dict.fromkeys(("SequenceAt", "SequenceErase"), (1,)),
    "Col2Im": (1, 2),
    "DFT": (1, 2),
    "If": (0,),
    "Loop": (0, 1),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1),
    "NonMaxSuppression": (0, 1, 2, 3, 4),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "SequenceInsert": (2,),
    "Slice": (1, 2, 3, 4),
    "STFT": (1, 3),
}
# The inputs that hold positions in another input, where a made-up value could be out of bounds.
INDEX_INPUTS: Mapping[str, tuple[int, ...]] = dict.fromkeys(
    ("Gather", "GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND"), (1,)
)
_READING_ONLY_SHAPES = ("Shape", "Size", "EyeLike", "RandomNormalLike", "RandomUniformLike")


class Flow:
    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self._nodes = list(all_nodes(model))
        self.onward: dict[ir.Value, list[ir.Value]] = defaultdict(list)
        self._back: dict[ir.Value, list[ir.Value]] = defaultdict(list)
        for node in self._nodes:
            for source, target in self._crossings(node):
                if source is not None:
                    self.onward[source].append(target)
                    self._back[target].append(source)

    def is_call(self, node: ir.Node) -> bool:
        return node.op_identifier() in self.model.functions

    def deciding(self, inputs: Mapping[str, tuple[int, ...]]) -> dict[ir.Value, str]:
        """Every value that one of `inputs` is computed from, with the node that has that input."""
        pending = [
            (value, node_label(node))
            for node in self._nodes
            if not node.domain and node.op_type in inputs and not _has_equal_branches(node)
            for value in (*(input_at(node, index) for index in inputs[node.op_type]), *_stop_condition(node))
        ]
        found: dict[ir.Value, str] = {}
        while pending:
            value, label = pending.pop()
            if value is not None and value not in found:
                found[value] = label
                pending.extend((source, label) for source in self._sources(value))
        return found

    def _sources(self, value: ir.Value) -> list[ir.Value | None]:
        node = value.producer()
        if node is None or self.is_call(node) or is_op(node, *_READING_ONLY_SHAPES):
            return [*self._back.get(value, ())]
        return [*self._back.get(value, ()), *node.inputs]

    def _crossings(self, node: ir.Node) -> Iterator[tuple[ir.Value | None, ir.Value]]:
        if self.is_call(node):
            function = self.model.functions[node.op_identifier()]
            yield from zip(node.inputs, function.inputs, strict=False)
            yield from zip(function.outputs, node.outputs, strict=False)
        for body in subgraphs(node):
            # A Loop's body has the step number as its first input, and the condition as its first output.
            first = int(node.op_type == "Loop")
            inputs = [value for value in body.inputs if not value.is_initializer()]
            yield from zip(reversed(node.inputs), reversed(inputs), strict=False)
            yield from zip(body.outputs[first:], node.outputs, strict=False)
            carried = len(inputs) - node.attributes.get_int("num_scan_inputs", 0)
            yield from zip(body.outputs, inputs[first:carried], strict=False)


def _stop_condition(node: ir.Node) -> list[ir.Value]:
    return [body.outputs[0] for body in subgraphs(node)] if node.op_type == "Loop" else []


def _has_equal_branches(node: ir.Node) -> bool:
    """Whether an If declares the same shapes whichever way it goes."""
    if node.op_type != "If":
        return False
    shapes = [[value.shape for value in body.outputs] for body in subgraphs(node)]
    return shapes[:1] == shapes[1:] and all(
        shape is not None and not shape.has_unknown_dim() for branch in shapes for shape in branch
    )
