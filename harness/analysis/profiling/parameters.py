"""Which stored tensors belong to which node."""

import onnx_ir as ir

from harness.analysis.operators import microsoft, standard
from harness.analysis.profiling.layers import LAYERS
from harness.analysis.sites import Operand, Site

# For operators with inputs that are settings (axes, limits, scales, zero points): the inputs that are not.
_DATA_INPUTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(
        standard(
            """CastLike Clip CumSum DequantizeLinear Dropout Gather GatherElements GatherND Pad QuantizeLinear
            Resize Slice Upsample"""
        )
        | microsoft(
            """DequantizeLinear GatherBlockQuantized QLinearAveragePool QLinearGlobalAveragePool
            QLinearLeakyRelu QLinearReduceMean QLinearSigmoid QLinearSoftmax QuantizeLinear"""
        ),
        (0,),
    ),
    **dict.fromkeys(standard("ConstantOfShape NonMaxSuppression OneHot Range Shape Size"), ()),
    **dict.fromkeys(microsoft("QLinearAdd QLinearMul"), (0, 3)),
    **{
        op: (0, *layer.weights, *([] if layer.bias is None else [layer.bias]))
        for op, layer in LAYERS.items()
        if layer.zero_points or layer.kind in ("packed", "recurrent")
    },
    "LSTM": (0, 1, 2, 3, 7),
    "com.microsoft.DynamicQuantizeLSTM": (0, 1, 2, 3, 7),
    "com.microsoft.QEmbedLayerNormalization": (2, 3, 4, 5, 6),
    "com.microsoft.QLinearConcat": (),
}
_NEVER_LEARNED = (ir.DataType.INT64, ir.DataType.BOOL, ir.DataType.STRING)


class Claims:
    """Hands each stored tensor to the first node that uses it on activations, through any constant nodes."""

    def __init__(self) -> None:
        self._stored: set[object] = set()
        self._learned: set[object] = set()

    def stored(self, operands: list[Operand]) -> list[Operand]:
        """The tensors in the file behind `operands` that nothing has claimed yet."""
        found, pending = [], list(operands)
        while pending:
            operand = pending.pop()
            if _claim(operand, self._stored):
                if operand.is_stored:
                    found.append(operand)
                elif operand.producer is not None:
                    pending += operand.producer.reads
        return found

    def parameters(self, operands: list[Operand]) -> list[Operand]:
        """Those that hold parameters. A ConstantOfShape stands for a weight in files that come without."""
        found, pending = [], list(operands)
        while pending:
            operand = pending.pop()
            if not _claim(operand, self._learned):
                continue
            if operand.producer is not None and operand.producer.op not in ("Constant", "ConstantOfShape"):
                pending += data_inputs(operand.producer)
            elif operand.tensor.dtype not in _NEVER_LEARNED:
                found.append(operand)
        return found


def data_inputs(site: Site) -> list[Operand]:
    positions = _DATA_INPUTS.get(site.op, range(len(site.inputs)))
    return [site.input(position) for position in positions if site.has(position)]


def _claim(operand: Operand, claimed: set[object]) -> bool:
    # A constant in a function is stored once, however many calls there are.
    if not operand.is_weight or (key := operand.value if operand.is_stored else operand) in claimed:
        return False
    claimed.add(key)
    return True
