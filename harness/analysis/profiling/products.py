"""The multiply-accumulates of operators that sum products. Each rule gives (MACs, other arithmetic)."""

from collections.abc import Callable

from harness.analysis.profiling.layers import LAYERS, Layer, summed_axis
from harness.analysis.sites import Site
from harness.shapes import Dim
from harness.shapes.algebra import choice, equal, product

Cost = tuple[Dim, Dim]
SOFTMAX = 5  # max, subtract, exp, sum, divide

# For each hidden unit and step, besides the biases.
_CELL_ARITHMETIC = {
    "RNN": 1,  # the activation
    "GRU": 8,  # three activations, the reset, and the blend's subtraction, two products and sum
    "LSTM": 9,  # five activations, three products, one sum
    "com.microsoft.DynamicQuantizeLSTM": 9,
}


def _epilogue(site: Site, layer: Layer) -> Dim:
    """Bias, a fused residual and a fused activation: one each for each output element."""
    bias = layer.bias is not None and site.has(layer.bias)
    residual = site.op == "com.microsoft.FusedConv" and site.has(3)
    return site.output_elements() * (bias + residual + bool(site.attribute("activation", None)))


def _conv(site: Site, layer: Layer) -> Cost:
    return site.output_elements() * product(site.shape(layer.weights[0])[1:]), _epilogue(site, layer)


def _conv_transpose(site: Site, layer: Layer) -> Cost:
    # Each input element, not each output element, meets a whole kernel.
    return site.elements(0) * product(site.shape(1)[1:]), _epilogue(site, layer)


def _linear(site: Site, layer: Layer) -> Cost:
    (weight,) = layer.weights
    return site.output_elements() * site.shape(weight)[summed_axis(site, layer, weight)], _epilogue(
        site, layer
    )


def _packed(site: Site, layer: Layer) -> Cost:
    return site.output_elements() * site.shape(0)[-1], _epilogue(site, layer)


def _recurrent(site: Site, layer: Layer) -> Cost:
    """Every step is counted, also those that `sequence_lens` skips."""
    directions, hidden = site.shape(2)[0], site.shape(2)[summed_axis(site, layer, 2)]
    peepholes = site.elements(7) if site.has(7) else 0
    biases = site.elements(3) if site.has(3) else 0
    arithmetic = directions * hidden * _CELL_ARITHMETIC[site.op] + biases + 2 * peepholes
    return weight_uses(site) * (site.elements(1) + site.elements(2)), weight_uses(site) * arithmetic


def weight_uses(site: Site) -> Dim:
    """How often a recurrent or attention layer multiplies by each weight: once for each token."""
    return product(site.shape(0)[:2])


def _attend(queries: Dim, keys: Dim, query_width: Dim, value_width: Dim, heads: Dim) -> Cost:
    """Widths are over all heads. Masked scores are counted, causal ones too."""
    return queries * keys * (query_width + value_width), queries * keys * heads * (1 + SOFTMAX)


def _packed_attention(site: Site, layer: Layer) -> Cost:
    tokens, (_, length, _) = weight_uses(site), site.shape(0)
    past = 8 if layer.zero_points else 4
    if site.attribute("past_present_share_buffer", 0):
        keys = site.shape(past)[3]
    else:
        keys = length + (site.shape(past)[3] if site.has(past) else 0)
    projected, value_width = site.shape(1)[1], site.output_shape()[2]
    macs, other = _attend(
        tokens, keys, (projected - value_width) // 2, value_width, site.attribute("num_heads", 1)
    )
    return macs + tokens * site.elements(1), other + (tokens * projected if site.has(2) else 0)


def _attention(site: Site) -> Cost:
    query = site.shape(0)
    keys = site.shape(1)[-2] + (site.shape(4)[2] if site.has(4) else 0)
    if len(query) == 3:
        heads = site.attribute("q_num_heads", 1)
        return _attend(query[0] * query[1], keys, query[2], site.output_shape()[2], heads)
    batch, heads, length, width = query
    return _attend(batch * length, keys, heads * width, heads * site.output_shape()[3], heads)


def _multi_head_attention(site: Site) -> Cost:
    query, (batch, length, value_width) = site.shape(0), site.output_shape()
    key = site.shape(1) if site.has(1) else query
    keys = key[2 if len(key) == 4 else 1] + (site.shape(6)[2] if site.has(6) else 0)
    query_width = query[2] if len(query) == 3 else query[2] * query[-1]
    return _attend(batch * length, keys, query_width, value_width, site.attribute("num_heads", 1))


def _group_query_attention(site: Site) -> Cost:
    batch, length, width = site.output_shape()
    return _attend(batch * length, site.output_shape(1)[2], width, width, site.attribute("num_heads", 1))


def _einsum(site: Site) -> Cost:
    """Operands are multiplied from left to right, and an index is summed as soon as nothing later has it."""
    left, arrow, result = site.attribute("equation", "").replace(" ", "").partition("->")
    operands = [_indices(term, site.shape(position)) for position, term in enumerate(left.split(","))]
    kept = set(result if arrow else (letter for letter in left if left.count(letter) == 1))
    if len(operands) == 1:
        summed = any(index.isalpha() and index not in kept for index in operands[0])
        return 0, product(operands[0].values()) if summed else 0
    macs: Dim = 0
    held = operands[0]
    for position, operand in enumerate(operands[1:], 2):
        for index, dim in operand.items():
            held[index] = _broadcast(held.get(index, 1), dim)
        macs += product(held.values())
        needed = kept.union(*operands[position:])
        held = {index: dim for index, dim in held.items() if index in needed or not index.isalpha()}
    return macs, 0


def _broadcast(a: Dim, b: Dim) -> Dim:
    return a if a == b else choice(equal(a, 1), b, a)


def _indices(term: str, shape: tuple[Dim, ...]) -> dict[str, Dim]:
    """Index -> dim. Those under an ellipsis are numbered from the right, as they broadcast."""
    before, _, after = term.partition("...")
    hidden = [str(number) for number in range(len(shape) - len(before) - len(after), 0, -1)]
    return dict(zip([*before, *hidden, *after], shape, strict=True))


LAYER_RULES: dict[str, Callable[[Site, Layer], Cost]] = {
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "linear": _linear,
    "packed": _packed,
    "recurrent": _recurrent,
    "attention": _packed_attention,
}

PRODUCT_RULES: dict[str, Callable[[Site], Cost]] = {
    **dict.fromkeys(LAYERS, lambda site: LAYER_RULES[LAYERS[site.op].kind](site, LAYERS[site.op])),
    "Attention": _attention,
    "Einsum": _einsum,
    "com.microsoft.GroupQueryAttention": _group_query_attention,
    "com.microsoft.MultiHeadAttention": _multi_head_attention,
}
