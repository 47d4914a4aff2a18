"""If, Loop, Scan and functions."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from harness.errors import InputError
from harness.shapes import ShapeError, shape_engine
from harness.shapes.limits import MOST_NESTING
from tests.hard_cases import CASES, parse
from tests.shapes.checking import check, formulas

NUMBERS = {"zero": 0, "one": 1, "two": 2, "first": [0], "second": [1], "yes": True}


def model_of(body, more_inputs=""):
    head = f"g (float[n,3] x{more_inputs}) => (int64 count)"
    return parse(f"{head} {{ shape = Shape(x) count = Gather(shape, zero) {body} }}", **NUMBERS)


def test_branches_of_different_types_are_an_error():
    model = model_of("""c = Greater(count, one) [pick] y = If(c) <then_branch = t () => (float a) {
        a = Relu(x) },
        else_branch = e () => (double b) { b = Cast<to=11>(x) }>""")
    with pytest.raises(ShapeError, match=r"'pick'.*FLOAT.*DOUBLE"):
        shape_engine(model)


SQUEEZE = """c = Equal(count, one) y = If(c) <then_branch = t () => (float[3] a) { a = Squeeze(x, first) },
    else_branch = e () => (float[?,?] b) { b = Identity(x) }>"""


def test_a_rank_may_depend_on_the_point(tmp_path):
    engine = check(model_of(SQUEEZE + " z = Relu(y)"), n=(1, 3))
    assert engine.tensors["z"].dims is None
    assert engine.sweep({"n": [2, 3]})["z"].tolist() == [[2, 3], [3, 3]]
    assert engine.sweep({"n": [1, 3]})["z"] is None


def test_a_rank_that_fits_one_branch_only_is_a_demand():
    engine = check(model_of(SQUEEZE + " z = Transpose<perm=[1,0]>(y)"), n=(1, 3))
    assert (formulas(engine, "z"), engine.demands) == (["3", "n"], ["n is at least 2"])


def test_a_branch_that_is_never_taken_may_be_impossible():
    check(model_of(SQUEEZE), n=(2, 4))


def test_a_branch_demands_only_where_it_is_taken():
    body = """c = Greater(count, two) y = If(c) <
        then_branch = t () => (float[?,?] a) { a, rest = Split<num_outputs=2>(x)
        s = Concat<axis=1>(a, rest) },
        else_branch = e () => (float[?,?] b) { b = Identity(x) }>"""
    assert not check(model_of(body), n=(1, 6)).accepts({"n": 5})


def test_a_condition_on_data_keeps_the_dims_that_both_branches_share():
    body = """y = If(c) <then_branch = t () => (float[?,?] a) { a = Concat<axis=1>(x, x) },
        else_branch = e () => (float[?,?] b) { b = Identity(x) }>"""
    assert check(model_of(body, ", bool c"), unknown={"y"}, n=(1, 2)).at({"n": 2})["y"] == (2, None)


LOOPS = {
    "a counter and a condition": """go = Less(zero, count) k, y = Loop("", go, zero)
        <body = b (int64 i, bool c, int64 j)
        => (bool more, int64 next, float[3] row) { next = Add(j, two) more = Less(next, count)
        row = Gather(x, j) }>
        u = Unsqueeze(k, first) z = ConstantOfShape(u)""",
    "perhaps no trips": """m = Sub(count, two) y, z = Loop(m, yes, x)
        <body = b (int64 i, bool c, float[?,?] v)
        => (bool d, float[?,?] w, float[3] r) { d = Identity(c) w = Concat<axis=0>(v, x)
        r = Gather(x, i) }>""",
    "a shape that settles": """m = Sub(count, one) y = Loop(m, "", x)
        <body = b (int64 i, bool c, float[?,?] v)
        => (bool d, float[?,?] w) { d = Identity(c) w = ReduceSum(v, first) }>""",
    "an index that runs out": """y = Loop(two, "") <body = b (int64 i, bool c) => (bool d, float[3] r)
        { d = Identity(c) r = Gather(x, i) }>""",
    "nested": """y = Loop(count, "", x) <body = b (int64 i, bool c, float[?,?] v) => (bool d, float[?,?] w) {
        d = Identity(c) w = Loop(count, "", v) <body = b2 (int64 j, bool e, float[?,?] p)
        => (bool f, float[?,?] q)
        { f = Identity(e) q = Concat<axis=1>(p, x) }> }>""",
    "a sequence that is built": """s = SequenceEmpty() t = Loop(count, "", s) <body = b (int64 i, bool c,
        seq(float[?,?]) v) => (bool d, seq(float[?,?]) w) { d = Identity(c) w = SequenceInsert(v, x) }>
        y = ConcatFromSequence<axis=1>(t) z = ConcatFromSequence<axis=0, new_axis=1>(t)""",
    "scan": """h = ReduceSum<keepdims=0>(x, second) y, z = Scan<num_scan_inputs=1, scan_input_axes=[1],
        scan_output_axes=[-1], body = b (float[?] s, float[?] column) => (float[?] t, float[?,?] out)
        { t = Add(s, column) u = Unsqueeze(t, second) out = Mul(u, x) }>(h, x)""",
}


@pytest.mark.parametrize("body", LOOPS.values(), ids=LOOPS)
def test_loops(body):
    check(model_of(body), n=(1, 5))


def test_growth_with_no_closed_form_is_unknown():
    body = """y = Loop(count, "", x) <body = b (int64 i, bool c, float[?,?] v) => (bool d, float[?,?] w)
        { d = Identity(c) w = Concat<axis=0>(v, v) }>"""
    assert check(model_of(body), unknown={"y"}, n=(1, 3)).at({"n": 2})["y"] == (None, 3)


def test_growth_by_the_trip_number_is_not_taken_for_a_fixed_step():
    body = """y = Loop(count, "", x) <body = b (int64 i, bool c, float[?,?] v) => (bool d, float[?,?] w)
        { d = Identity(c) k = Unsqueeze(i, first) s = Slice(x, first, k) w = Concat<axis=0>(v, s) }>"""
    check(model_of(body), unknown={"y"}, n=(1, 4))


def test_a_loop_that_data_can_stop_has_an_unknown_count():
    body = """y = Loop(count, yes) <body = b (int64 i, bool c) => (bool d, float[3] r)
        { r = Gather(x, i) a = Gather(r, zero) e = Gather(r, one) d = Less(a, e) }>"""
    assert check(model_of(body), unknown={"y"}, n=(1, 3)).at({"n": 3})["y"] == (None, 3)


def test_scopes_give_trip_counts_and_the_shapes_inside():
    engine = shape_engine(CASES["loop_outer_capture"].model())
    ((body,),) = engine.root.bodies.values()
    assert str(body.runs) == "seq"
    assert body.outputs[1].dims[1] == 8 * body.iteration + 16


def nested_functions(depth, calls=1, last="Relu"):
    opsets = 'opset_import: ["" : 21, "local" : 1]'

    def function(level):
        callee = f"local.f{level + 1}" if level + 1 < depth else last
        steps = " ".join(f"t{i + 1} = {callee}(t{i})" for i in range(calls))
        return f'<domain: "local", {opsets}> f{level} (t0) => (t{calls}) {{ {steps} }}'

    head = f"<ir_version: 10, {opsets}> g (float[n] x) => (float[?] y) {{ y = local.f0(x) }}"
    return ir.from_proto(onnx.parser.parse_model("\n".join([head, *map(function, range(depth))])))


def nested_loops(depth, inner="w0 = Concat<axis=0>(v0, x)"):
    for level in range(1, depth + 1):
        inner = f"""w{level} = Loop(count, "", {"x" if level == depth else f"v{level}"})
        <body = b{level} (int64 i{level},
            bool c{level}, float[?,?] v{level - 1})
        => (bool c{level}, float[?,?] w{level - 1}) {{ {inner} }}>"""
    return model_of(inner)


def test_nesting_up_to_the_limit_is_inferred():
    assert shape_engine(nested_functions(MOST_NESTING)).at({"n": 4})["y"] == (4,)
    assert shape_engine(nested_loops(3)).at({"n": 2})["w3"] == (2 + 2**4, 3)
    assert shape_engine(nested_loops(25, "w0 = Relu(v0)")).at({"n": 2})["w25"] == (2, 3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: nested_functions(MOST_NESTING + 1), "nested more than 32 deep"),
        (lambda: nested_functions(2, last="local.f0"), "calls itself"),
        (lambda: nested_functions(30, calls=2), "5,000,000 nodes"),
        (lambda: nested_loops(20), "nested loops"),
    ],
)
def test_past_a_limit_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        shape_engine(model())


def test_a_function_takes_default_attributes_and_omitted_inputs():
    text = """<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
        g (float[n,3] x) => (float[?,?] y) { y = local.f(x) z = local.f<axis=0>(x) }
        <domain: "local", opset_import: ["" : 21]>
        f <axis: int = 1> (a, low) => (c) { b = Clip(a, low) c = Concat<axis: int = @axis>(b, b) }"""
    engine = check(ir.from_onnx_text(text), n=(1, 2))
    assert np.array_equal([engine.at({"n": 2})[name] for name in "yz"], [(2, 6), (4, 3)])
