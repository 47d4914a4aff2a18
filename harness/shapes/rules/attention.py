"""Attention with its caches, and the embedding layer that onnxruntime's optimiser puts before it."""

from collections.abc import Sequence

from harness.shapes.algebra import Dim, at_most, maximum
from harness.shapes.call import Call
from harness.shapes.rules.layout import exact_part
from harness.shapes.rules.table import rule
from harness.shapes.tensor import INT32, Tensor


def _by_head(call: Call, index: int, heads: Dim | None) -> tuple[Dim, Dim, Dim, Dim]:
    """Batch, heads, length and head size, of an input that is split into heads or not yet."""
    dims = call.dims(index)
    if len(dims) == 4:
        return dims[0], dims[1], dims[2], dims[3]
    batch, length, width = call.dims(index, 3)
    if heads is None:
        raise call.error("inputs of rank 3 need the number of heads")
    return batch, heads, length, exact_part(call, width, heads)


def _past_length(call: Call, index: int) -> Dim:
    return call.dims(index)[-2] if call.has(index) else 0


@rule("Attention")
def attention(call: Call) -> Sequence[Tensor]:
    batch, heads, length, _ = _by_head(call, 0, call.attribute("q_num_heads"))
    key_batch, key_heads, new, key_size = _by_head(call, 1, call.attribute("kv_num_heads"))
    _, _, value_length, value_size = _by_head(call, 2, call.attribute("kv_num_heads"))
    batch = call.same(batch, key_batch, "batch sizes")
    seen = _past_length(call, 4) + call.same(new, value_length, "key and value lengths")
    split = len(call.dims(0)) == 4
    return (
        call.like(0, (batch, heads, length, value_size) if split else (batch, length, heads * value_size)),
        call.like(1, (batch, key_heads, seen, key_size)),
        call.like(2, (batch, key_heads, seen, value_size)),
        call.like(0, (batch, heads, length, seen)),
    )


@rule("RotaryEmbedding")
def rotary_embedding(call: Call) -> Tensor:
    dims, positions = call.input(0).dims, call.input(3 if call.has(3) else 1).dims
    if dims is not None and positions is not None:
        call.same(dims[0], positions[0], "batch sizes")
        call.same(dims[-2], positions[1], "lengths")
    return call.like(0)


@rule(microsoft="Attention QAttention")
def fused_attention(call: Call) -> Sequence[Tensor]:
    quantized = call.node.op_type == "QAttention"
    typed_as, past_at = (3, 8) if quantized else (0, 4)
    batch, length, width = call.dims(0, 3)
    rows, columns = call.dims(1, 2)
    call.same(width, rows, "input widths")
    _, key_width, value_width = call.attribute("qkv_hidden_sizes") or (columns // 3,) * 3
    heads = call.attributes["num_heads"]
    shared = call.attribute("past_present_share_buffer") and call.has(past_at)
    seen = _past_length(call, past_at) + (0 if shared else length)
    present = call.like(typed_as, (2, batch, heads, seen, key_width // heads))
    return call.like(typed_as, (batch, length, value_width)), present


@rule(microsoft="MultiHeadAttention DecoderMaskedMultiHeadAttention")
def multi_head_attention(call: Call) -> Sequence[Tensor]:
    heads, query = call.attributes["num_heads"], call.dims(0)
    masked = call.node.op_type != "MultiHeadAttention"
    past_at = 5 if masked else 6
    batch, length = query[:2]
    if not call.has(1):  # Query, key and value are packed together.
        new, key_size = length, query[4] if len(query) == 5 else query[2] // (3 * heads)
        value_size = key_size
    elif len(key := call.dims(1)) == 5:
        new, key_size, value_size = key[1], key[4], key[4]
    else:
        (_, _, new, key_size), value_size = _by_head(call, 1, heads), _by_head(call, 2, heads)[3]
    shared = call.has(past_at) and (call.attribute("past_present_share_buffer") if masked else call.has(8))
    kept = _past_length(call, past_at) + (0 if shared else new)
    attended = call.fresh() if shared else kept
    return (
        call.like(0, (batch, length, heads * value_size)),
        call.like(0, (batch, heads, kept, key_size)),
        call.like(0, (batch, heads, kept, value_size)),
        call.like(0, (batch, heads, length, attended)),
    )


@rule(microsoft="GroupQueryAttention")
def group_query_attention(call: Call) -> Sequence[Tensor]:
    heads, key_heads = call.attributes["num_heads"], call.attributes["kv_num_heads"]
    batch, length, width = call.dims(0, 3)
    size = exact_part(call, width, heads if call.has(1) else heads + 2 * key_heads)
    seen = call.size(call.integers(6)[0])
    # The cache is either a buffer that is large enough already, or grows to the total length.
    kept = (
        _past_length(call, 3)
        if call.attribute("sliding_window_cache")
        else maximum(_past_length(call, 3), seen)
    )
    caches = [
        call.like(index, (batch, key_heads, kept, call.dims(index, 4)[3]))
        if call.has(index)
        else call.like(0, (batch, key_heads, kept, size))
        for index in (3, 4)
    ]
    return call.like(0, (batch, length, heads * size)), *caches, call.like(0, (batch, heads, length, seen))


@rule(microsoft="EmbedLayerNormalization QEmbedLayerNormalization")
def embed_layer_normalization(call: Call) -> Sequence[Tensor]:
    quantized = call.node.op_type.startswith("Q")
    batch, length = call.dims(0, 2)
    if quantized or not call.has(8):
        positions = call.dims(3, 2)[0]
        call.require(at_most(length, positions), "it has {} positions for {} tokens", positions, length)
    embedded = call.like(8 if quantized else 2, (batch, length, call.dims(2, 2)[1]))
    return embedded, Tensor(INT32, (batch,)), embedded
