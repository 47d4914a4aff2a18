"""The arithmetic of operators that sum no products.

Each use of a scalar function in the operator's definition counts one, be it a sum or an exp. Nothing is
weighted by what it might cost on some processor.
"""

from collections.abc import Callable

from harness.analysis.operators import CASTS, ELEMENT_WISE, RANDOM, RESHAPES, VARIADIC, microsoft, standard
from harness.analysis.profiling.products import SOFTMAX
from harness.analysis.sites import Site, UncountableError
from harness.shapes import Dim
from harness.shapes.algebra import product

Rule = Callable[[Site], Dim]

_STANDARDISE = 5  # sum, subtract, square, sum, divide
_RMS = 3  # square, sum, divide

_MOVES_DATA = (
    RESHAPES
    | CASTS
    | standard(
        """CenterCropPad Compress Concat ConcatFromSequence Constant ConstantOfShape DepthToSpace Dropout
        Expand EyeLike Gather GatherElements GatherND MaxUnpool OneHot Optional OptionalGetElement
        OptionalHasElement Pack Pad ReverseSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase
        SequenceInsert SequenceLength Shape Size Slice SpaceToDepth Split SplitToSequence TensorScatter Tile
        Transpose Trilu Unpack"""
    )
    | microsoft("GatherND Pad QLinearConcat Trilu UnfoldTensor")
)
_LOOKS_AT_EACH = standard(
    """ArgMax ArgMin Col2Im CumProd CumSum GlobalAveragePool GlobalMaxPool Hardmax NonZero ReduceLogSum
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum TopK Unique"""
) | microsoft("QLinearGlobalAveragePool QLinearReduceMean")
_MAKES_EACH = standard(
    """AffineGrid BlackmanWindow GridSample HammingWindow HannWindow MaxRoiPool MelWeightMatrix
    NegativeLogLikelihoodLoss Range RoiAlign"""
) | microsoft("GridSample Range")


def _per_output(count: int, *optional: int) -> Rule:
    """`count` for each output element, and one more for each of the `optional` inputs that is given."""
    return lambda site: site.output_elements() * (count + sum(map(site.has, optional)))


def _per_input(count: int, position: int = 0) -> Rule:
    return lambda site: site.elements(position) * count


def _pool(site: Site) -> Dim:
    return site.output_elements() * product(site.attribute("kernel_shape", ()))


def _resize(site: Site) -> Dim:
    return 0 if site.attribute("mode", "nearest") == "nearest" else site.output_elements()


def _scatter(site: Site) -> Dim:
    return 0 if site.attribute("reduction", "none") == "none" else site.elements(2)


def _stft(site: Site) -> Dim:
    """One term for each sample of a frame and each output value, as in the definition: no FFT is assumed."""
    if site.has(2):
        return site.output_elements() * site.shape(2)[0]
    return site.output_elements() * site.scalar(3)


def _dft(site: Site) -> Dim:
    axis = site.scalar(2) if site.has(2) else site.attribute("axis", -2 if site.opset >= 20 else 1)
    if not isinstance(axis, int):
        raise UncountableError("its axis is not a constant")
    return site.output_elements() * site.shape(0)[axis]


ARITHMETIC_RULES: dict[str, Rule] = {
    **dict.fromkeys(_MOVES_DATA, lambda site: 0),
    **dict.fromkeys(ELEMENT_WISE | RANDOM | _MAKES_EACH, _per_output(1)),
    **dict.fromkeys(VARIADIC, lambda site: site.output_elements() * (len(site.node.inputs) - 1)),
    **dict.fromkeys(_LOOKS_AT_EACH, _per_input(1)),
    **dict.fromkeys(
        standard("GlobalLpPool ReduceL1 ReduceL2 ReduceLogSumExp ReduceSumSquare"), _per_input(2)
    ),
    **dict.fromkeys(standard("AveragePool MaxPool") | microsoft("NhwcMaxPool QLinearAveragePool"), _pool),
    **dict.fromkeys(standard("Resize Upsample"), _resize),
    **dict.fromkeys(standard("Scatter ScatterElements ScatterND"), _scatter),
    **dict.fromkeys(standard("LogSoftmax Softmax") | microsoft("QLinearSoftmax"), _per_output(SOFTMAX)),
    **dict.fromkeys(standard("GeGLU SwiGLU"), _per_output(2)),
    **dict.fromkeys(microsoft("BiasGelu FastGelu"), _per_output(1, 1)),
    **dict.fromkeys(standard("RotaryEmbedding") | microsoft("RotaryEmbedding"), _per_output(3)),
    **dict.fromkeys(standard("QuantizeLinear") | microsoft("QuantizeLinear"), _per_output(3, 2)),
    **dict.fromkeys(standard("DequantizeLinear") | microsoft("DequantizeLinear"), _per_output(1, 2)),
    **dict.fromkeys(
        standard("GroupNormalization InstanceNormalization LayerNormalization MeanVarianceNormalization"),
        _per_output(_STANDARDISE, 1, 2),
    ),
    **dict.fromkeys(
        standard("LpNormalization RMSNormalization SimplifiedLayerNormalization"), _per_output(_RMS, 1)
    ),
    **dict.fromkeys(
        microsoft("EmbedLayerNormalization QEmbedLayerNormalization"), _per_output(_STANDARDISE, 3, 4, 5, 6)
    ),
    "BatchNormalization": _per_output(4),  # subtract, divide, scale, shift
    "DFT": _dft,
    "DynamicQuantizeLinear": _per_output(6),  # min, max, and QuantizeLinear's divide, round, add, saturate
    "LRN": lambda site: site.output_elements() * (site.attribute("size", 1) + 5),
    "LpPool": lambda site: 2 * _pool(site),
    "NonMaxSuppression": _per_input(1, 1),
    "STFT": _stft,
    "SoftmaxCrossEntropyLoss": _per_input(SOFTMAX),
    "com.microsoft.GatherBlockQuantized": _per_output(2),
    "com.microsoft.SkipLayerNormalization": _per_output(_STANDARDISE, 1, 2, 3, 4),
    "com.microsoft.SkipSimplifiedLayerNormalization": _per_output(_RMS, 1, 2, 3),
}
