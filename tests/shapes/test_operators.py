"""Standard operators with symbolic dims, against onnxruntime at every point of small ranges."""

import numpy as np
import pytest

from harness.shapes import shape_engine
from tests.hard_cases import parse
from tests.shapes.checking import check, formulas

NUMBERS = (
    {f"i{n}": [n] for n in range(9)} | {f"m{n}": [-n] for n in range(1, 4)} | {f"s{n}": n for n in range(5)}
)
NUMBERS |= {"half": np.float32(0.5), "third": np.float32(1 / 3), "unit": np.float32(1)}
DIMS = "shape = Shape(x) a = Gather(shape, i0) b = Gather(shape, i1) n = Gather(shape, s1)"

BODIES = {
    "gather of a constant by a dim": """table = Constant<value_ints=[3,1,4,1,5]>() k = Gather(table, b)
        y = Tile(a, k)""",
    "gather of rows by a dim": """table = Constant<value=int64[3,2]{1,2,3,4,5,6}>() j = Sub(s2, n)
        k = Gather(table, j) y = ConstantOfShape(k) z = Gather<axis=1>(table, m1)""",
    "negated dim as a bound": "k = Neg(a) y = Slice(x, k, i8, i1) z = Slice(x, i8, k, i1, m1)",
    "symbolic step": "k = Sub(a, i2) y = Slice(x, i1, m1, i1, k)",
    "top k by a dim": "y, z = TopK<axis=1>(x, a)",
    "split by dims": "k = Sub(b, a) s = Concat<axis=0>(a, k) y, z = Split<axis=1>(x, s)",
    "one hot": "v = Constant<value_floats=[0.0,1.0]>() y = OneHot<axis=0>(shape, n, v)",
    "float range": "f = Cast<to=1>(n) y = Range(half, f, third) z = Range(unit, f, half)",
    "square root": "f = Cast<to=1>(b) r = Pow(f, half) k = Cast<to=7>(r) y = ConstantOfShape(k)",
    "float comparison": """f = Cast<to=1>(b) g = Mul(f, third) c = Greater(g, unit) w = Where(c, g, f)
        k = Cast<to=7>(w) y = ConstantOfShape(k)""",
    "narrow cast wraps": "l = Constant<value_ints=[100]>() p = Mul(b, l) k = Cast<to=3>(p) y = Cast<to=7>(k)",
    "product of a shape": "k = ReduceProd(shape) y = Reshape(x, k) z = Size(x) w = Clip(shape, s2, s3)",
    "assignment to a shape": "j = Unsqueeze(i2, i0) k = ScatterND(shape, j, a) y = ConstantOfShape(k)",
    "torch's expand": """k = Concat<axis=0>(b, m1, m1, m1) e = Equal(k, m1) s = Where(e, i1, k)
        y = Expand(x, s)""",
    "torch's pad": """p = Concat<axis=0>(i0, i0, a, b, i1, i0) g = Concat<axis=0>(m1, i2) r = Reshape(p, g)
        f = Slice(r, m1, i8, i0, m1) t = Transpose(r) q = Reshape(t, m1) y = Pad(x, q)""",
    "range by non-zero": "o = ConstantOfShape<value=int64[1]{1}>(b) y = NonZero(o)",
    "a target that may be zero": "k = Sub(a, i1) s = Concat<axis=0>(k, m1) y = Reshape(x, s)",
    "a target that may be minus one": """c = Less(a, i2) p = Where(c, m1, a) q = Where(c, i4, m1)
        s = Concat<axis=0>(p, q) y = Reshape(x, s)""",
    "squeeze without axes": "y = Squeeze(x) z = Unsqueeze(y, m1)",
    "space to depth": """u = Unsqueeze(x, i0) y = SpaceToDepth<blocksize=2>(u)
        z = DepthToSpace<blocksize=2>(y)""",
    "einsum": 'y = Einsum<equation="...ij,...kj">(x, x) z = Einsum<equation="bii->bi">(y)',
    "einsum with capitals": 'y = Einsum<equation="bAa->Aab">(x) z = Einsum<equation="z...a">(x)',
    "float range that rounds": """f = Cast<to=1>(n) tenth = Constant<value_float=0.1>() g = Mul(f, third)
        y = Range(tenth, f, tenth) z = Range(third, g, third) l = Add(f, tenth) w = Range(tenth, l, unit)""",
    "undoing a window": """u = Unsqueeze(x, i1) w = Constant<value=float[1,1,1,2]{1,1}>()
        y = ConvTranspose<strides=[2,2]>(u, w) p, j = MaxPool<kernel_shape=[1,2], strides=[1,2]>(u)
        z = MaxUnpool<kernel_shape=[1,2], strides=[1,2]>(p, j)""",
    "concat of nothing": "e = Slice(x, i1, i8, i1) f = Slice(e, i0, i1, i0) y = Concat<axis=1>(f, x)",
    "reshape of nothing": "e = Slice(x, i1, i8, i1) s = Concat<axis=0>(i0, i0, m1) y = Reshape(e, s)",
    "unbinding": "s = SplitToSequence<axis=1, keepdims=0>(x, s1) y = SequenceAt(s, s0)",
    "vector products": "v = ReduceSum<keepdims=0>(x, i0) w = ReduceSum<keepdims=0>(v, i0) y = MatMul(x, w)",
    "loss": """l = ArgMax<axis=1, keepdims=0>(x) y, p = SoftmaxCrossEntropyLoss<reduction="none">(x, l)
        z = SoftmaxCrossEntropyLoss(x, l)""",
    "fourier": """u = Unsqueeze(x, m1) y = DFT<onesided=1>(u, "", s1) r = Slice(x, i0, i1, i2)
        z = STFT(r, s2, "", s3) w = HannWindow(n)""",
    "sequence of a fixed length": """s = SequenceConstruct(x, x) t = Concat<axis=1>(x, x)
        q = SequenceInsert(s, t, s0)
        e = SequenceErase(q) y = ConcatFromSequence<axis=1>(e) z = SequenceAt(q, s0) k = SequenceLength(q)""",
    "sequence split from a dim": """s = SplitToSequence<axis=1>(x, s2) y = ConcatFromSequence<axis=1>(s)
        u = SplitToSequence<axis=1, keepdims=0>(x) z = ConcatFromSequence<axis=0, new_axis=1>(u)
        w = SequenceAt(u, s1)""",
    "classical machine learning": """y = ai.onnx.ml.Binarizer(x)
        z = ai.onnx.ml.Scaler<scale=[2.0], offset=[1.0]>(x)""",
}


def model_of(body, opset=21):
    model = parse(f"g (float[a_,b_,4] x) => (int64[3] shape) {{ {DIMS} {body} }}", opset, **NUMBERS)
    model.opset_imports["ai.onnx.ml"] = 3
    return model


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_operators(body):
    check(model_of(body), a_=(1, 4), b_=(1, 6))


def test_axes_as_attributes():
    body = """u = Unsqueeze<axes=[0,-1]>(x) y = Squeeze<axes=[0]>(u) z = ReduceSum<axes=[1]>(y)
        p, q = Split<axis=2, split=[1,3]>(x)"""
    check(model_of(body, opset=11), a_=(1, 2), b_=(1, 2))


def test_the_oldest_opset():
    graph = """g (float[1,1,h,w] x) => (float y) { u = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)
        s = Slice<starts=[1], ends=[1000], axes=[2]>(u) y = Pad<pads=[0,0,1,2,0,0,0,1]>(s) }"""
    model = parse(graph, opset=7)
    model.graph.outputs[0].shape = None
    check(model, h=(1, 4), w=(1, 4))


def test_empty_dims_broadcast_and_reshape():
    graph = """g (float[p,2] x, float[q,2] z) => (float[?,?] y) { y = Add(x, z) s = Shape(y) t = Transpose(y)
        r = Reshape<allowzero=1>(t, s) c = Concat<axis=0>(x, z) w = Mul(y, z) }"""
    check(parse(graph), p=(0, 3), q=(0, 3))


@pytest.mark.parametrize(
    ("start", "end", "step", "expected"),
    [
        ("zero", "p", "one", "past"),
        ("p", "huge", "one", "seq"),
        ("minus_s", "huge", "one", "seq"),
        ("zero", "minus_s", "one", "past"),
        ("minus_one", "minus_huge", "minus_one", "past + seq"),
        ("huge", "before_s", "minus_one", "seq"),
        ("before_s", "minus_huge", "minus_one", "past"),
        ("zero", "billion", "one", "past + seq"),
    ],
)
def test_a_slice_of_a_concat_is_the_plain_dim_with_no_ranges(start, end, step, expected):
    graph = f"""g (float[past] x, float[seq] z) => (float[?] y) {{ p = Shape(x) s = Shape(z) minus_s = Neg(s)
        before_s = Sub(minus_s, one) c = Concat<axis=0>(x, z) y = Slice(c, {start}, {end}, zero, {step}) }}"""
    model = parse(
        graph, zero=[0], one=[1], minus_one=[-1], huge=[2**32], minus_huge=[-(2**32)], billion=[10**9]
    )
    assert formulas(shape_engine(model), "y") == [expected]
    check(model, past=(1, 3), seq=(1, 3))


def test_inference_goes_on_in_terms_of_a_data_dependent_dim():
    graph = """g (float[n,4] x) => (float[?,?] y) { z = NonZero(x) t = Transpose(z) c = Concat<axis=0>(t, t)
        f = Cast<to=1>(c) y = MatMul(f, w) s = Shape(y) k = Slice(s, one, two) o = ConstantOfShape(k) }"""
    model = parse(graph, w=np.ones((2, 5), np.float32), one=[1], two=[2])
    engine = check(model, unknown={"z", "t", "c", "f", "y"}, n=(1, 3))
    assert formulas(engine, "y") == ["2*nonzero#1", "5"]
    assert str(engine.unknowns["nonzero#1"].at_most) == "4*n"
    assert engine.at({"n": 2})["y"] == (None, 5)


def test_a_shape_keeps_what_is_known_beside_what_is_fed():
    graph = """g (float[n,6] x, int64[1] k) => (float[?,?] y) { s = Shape<end=1>(x) t = Concat<axis=0>(s, k)
        y = ConstantOfShape(t) r = Reshape(x, t) }"""
    engine = check(parse(graph), unknown={"y"}, feeds=lambda _: {"k": np.array([6])}, n=(1, 3))
    assert engine.at({"n": 2})["y"] == (2, None)


def test_attention_with_a_cache():
    graph = """g (float[b,s,16] q, float[b,s,8] k, float[b,2,p,4] past) => (float[?,?,?] y) {
        y, keys, values, scores = Attention<q_num_heads=4, kv_num_heads=2>(q, k, k, "", past, past) }"""
    check(parse(graph, opset=23), b=(1, 2), s=(1, 2), p=(1, 3))
