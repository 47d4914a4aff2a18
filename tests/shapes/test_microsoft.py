"""The operators that onnxruntime's optimiser and quantiser write, against onnxruntime."""

import numpy as np
import pytest

from tests.hard_cases import parse
from tests.shapes.checking import check


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


WEIGHTS = {
    "scale": np.float32(0.1),
    "zero": np.uint8(1),
    "w": ones(16, 48),
    "bias": ones(48),
    "gamma": ones(16),
    "table": ones(5, 16),
    "positions": ones(2, 16),
    "wq": ones(16, 48, dtype=np.uint8),
    "packed": ones(6, 1, 8, dtype=np.uint8),
    "packed_scales": ones(6),
    "bytes": ones(5, 16, dtype=np.uint8),
    "byte_scales": ones(5, 2),
    "kernel": ones(3, 2, 2, 2),
    "kernel_q": ones(3, 8, 1, 2, dtype=np.uint8),
    "lstm_w": ones(1, 16, 12, dtype=np.uint8),
    "lstm_r": ones(1, 3, 12, dtype=np.uint8),
    "scales": ones(1),
    "zeros": ones(1, dtype=np.uint8),
}
QUANTISED = "q = QuantizeLinear(x, scale, zero) image = QuantizeLinear(past, scale, zero)"
BODIES = {
    "Attention": """u = Unsqueeze(past, first) both = Concat<axis=0>(u, u)
        y, present = ms.Attention<num_heads=2, unidirectional=1>(x, w, bias, "", both)""",
    "QAttention": 'y = ms.QAttention<num_heads=2>(q, wq, bias, scale, scale, "", zero, zero)',
    "MultiHeadAttention": """y, k, v = ms.MultiHeadAttention<num_heads=2>(x, x, x, "", "", "", past, past)
        cross = ms.MultiHeadAttention<num_heads=2>(x, past, past)""",
    "GroupQueryAttention": """wide = Concat<axis=2>(x, x) s = Shape<start=1, end=2>(x)
        p = Shape<start=2, end=3>(past)
        sum = Add(s, p) total = Cast<to=6>(sum) b = Shape<end=1>(x) one = Constant<value=int32{1}>()
        last = Sub(total, one) lengths = Expand(last, b) cut = Slice(wide, first, b)
        y, k, v = ms.GroupQueryAttention<num_heads=4, kv_num_heads=2>(
            cut, x, x, past, past, lengths, total)""",
    "EmbedLayerNormalization": """y, mask_index, sum =
        ms.EmbedLayerNormalization(ids, "", table, positions, "", gamma, gamma, ids)""",
    "skip norms": """y, "", "", sum = ms.SkipLayerNormalization(x, x, gamma, gamma)
        z = ms.SkipSimplifiedLayerNormalization(x, x, gamma)
        n, deviation = SimplifiedLayerNormalization(x, gamma)""",
    "Gelus": "y = ms.Gelu(x) z = ms.FastGelu(x, gamma) u = ms.BiasGelu(x, gamma) v = ms.QuickGelu(x)",
    "FusedMatMul": """y = ms.FusedMatMul<transA=1>(x, x)
        z = ms.FusedMatMul<transBatchA=1, transBatchB=1, transB=1>(past, past)""",
    "FusedConv and FusedGemm": """y = ms.FusedConv<activation="Relu", strides=[2,2]>(past, kernel)
        f = Flatten<axis=2>(x) z = ms.FusedGemm<activation="Relu", transB=1>(f, table)""",
    "quantised products": """y = ms.DynamicQuantizeMatMul(x, wq, scale)
        z = ms.MatMulIntegerToFloat(q, wq, scale, scale)
        f = Flatten<axis=2>(q) g = ms.QGemm(f, scale, zero, wq, scale, zero) i = MatMulInteger(q, wq)
        h = ms.QGemm(f, scale, zero, wq, scale, zero, "", scale, zero)
        l = QLinearMatMul(q, scale, zero, wq, scale, zero, scale, zero)
        d, ds, dz = DynamicQuantizeLinear(x)""",
    "four bits": """y = ms.MatMulNBits<K=16, N=6, bits=4, block_size=16>(x, packed, packed_scales)
        z = ms.GatherBlockQuantized<block_size=16>(bytes, ids, byte_scales)""",
    "QLinear": """y = ms.QLinearAdd(zeros, scale, zero, q, scale, zero, scale, zero)
        c = ms.QLinearConcat<axis=1>(scale, zero, q, scale, zero, y, scale, zero)
        s = ms.QLinearSigmoid(q, scale, zero, scale, zero) d = ms.DequantizeLinear(s, scale, zero)""",
    "channels last": """y = ms.QLinearConv<channels_last=1>(
            image, scale, zero, kernel_q, scale, zero, scale, zero)
        a = ms.QLinearAveragePool<channels_last=1, kernel_shape=[1,2], strides=[2,2]>(
            image, scale, zero, scale, zero)
        g = ms.QLinearGlobalAveragePool<channels_last=1>(image, scale, zero, scale, zero)
        m = ms.NhwcMaxPool<kernel_shape=[2,1], strides=[1,2]>(image)""",
    "DynamicQuantizeLSTM": """y, h, c = ms.DynamicQuantizeLSTM<hidden_size=3>(
        x, lstm_w, lstm_r, "", "", "", "", "", scales, zeros, scales, zeros)""",
}


@pytest.mark.parametrize("name", BODIES)
def test_operators(name):
    body = BODIES[name].replace("ms.", "com.microsoft.")
    inputs = "float[batch,seq,16] x, int32[batch,seq] ids, float[batch,2,cached,8] past"
    model = parse(f"g ({inputs}) => (uint8[?,?,?] q) {{ {QUANTISED} {body} }}", first=[0], **WEIGHTS)
    check(model, batch=(1, 1 if name == "GroupQueryAttention" else 2), seq=(1, 3), cached=(1, 4))
