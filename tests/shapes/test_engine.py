"""Points, demands, sweeps, refusals and what is not known."""

import numpy as np
import onnx_ir as ir
import pytest

from harness.errors import InputError
from harness.shapes import ShapeError, shape_engine
from harness.shapes.verify import figures
from tests.hard_cases import CASES, of_kind, parse
from tests.shapes.checking import check, formulas
from tests.shapes.long_graphs import chain


def pyramid():
    graph = """g (float[1,1,h,8] x) => (float[?,?,?,?] y) {
        d = MaxPool<kernel_shape=[32,1], strides=[32,1]>(x)
        u = Resize(d, "", scales) [join] y = Concat<axis=1>(x, u) }"""
    return parse(graph, scales=np.float32([1, 1, 32, 1]))


def positions():
    graph = """g (int64[seq] ids) => (float[?,?] y) { n = Size(ids) p = Range(zero, n, one)
        [look_up] y = Gather(table, p) }"""
    return parse(graph, zero=0, one=1, table=np.ones((512, 2), np.float32))


def test_demands_are_reported_and_enforced():
    assert shape_engine(pyramid()).demands == ["h is a multiple of 32"]
    assert check(pyramid(), h=(20, 70)).demands == ["h is a multiple of 32"]
    assert shape_engine(positions()).demands == ["seq is at most 512"]
    assert shape_engine(positions(), {"seq": (1, 512)}).demands == []
    with pytest.raises(InputError, match=r"h=40: node 'join'.*multiple of 32"):
        shape_engine(pyramid()).at({"h": 40})
    with pytest.raises(InputError, match=r"seq=513: node 'look_up'.*at most 512"):
        shape_engine(positions()).sweep({"seq": [512, 513]})


def test_a_window_demands_room():
    model = parse(
        "g (float[1,1,n] x) => (float[?,?,?] y) { y = Conv(x, w) }", w=np.ones((1, 1, 5), np.float32)
    )
    assert check(model, n=(1, 7)).demands == ["n is at least 5"]


def test_a_formula_that_assumes_an_ordinary_size_refuses_the_others():
    model = parse('g (float[n] x) => (float[?] y) { y = Resize(x, "", scales) }', scales=np.float32([3]))
    engine, size = shape_engine(model), 2**24 + 1
    assert formulas(engine, "y") == ["3*n"]
    with pytest.raises(InputError, match="declare ranges"):
        engine.at({"n": size})
    assert shape_engine(model, {"n": (1, size)}).at({"n": size})["y"] == (3 * 2**24,)


@pytest.mark.parametrize(
    ("point", "message"),
    [
        ({"seq": 9}, "outside its range, 1 to 8"),
        ({}, "no size for 'seq'"),
        ({"sqe": 2}, "no dim 'sqe'"),
        ({"seq": 2.5}, "whole number"),
        ({"seq": True}, "whole number"),
    ],
)
def test_bad_points_are_refused(point, message):
    engine = shape_engine(positions(), {"seq": (1, 8)})
    with pytest.raises(InputError, match=message):
        engine.at(point)
    with pytest.raises(InputError, match=message):
        engine.sweep({name: [size] for name, size in point.items()})


@pytest.mark.parametrize("ranges", [{"sqe": (1, 2)}, {"seq": (3, 2)}, {"seq": (-1, 2)}, {"seq": 4}])
def test_bad_ranges_are_refused(ranges):
    with pytest.raises(InputError, match="'seq'"):
        shape_engine(positions(), ranges)


def test_inputs_override_the_model():
    engine = shape_engine(pyramid(), inputs={"x": ["batch", 1, 64, "w"]})
    assert engine.at({"batch": np.int64(2), "w": 5})["y"] == (2, 2, 64, 5)


@pytest.mark.parametrize("case", of_kind("shape"), ids=lambda case: case.name)
def test_a_sweep_agrees_with_single_points(case):
    rng, engine = np.random.default_rng(0), shape_engine(case.model(), case.ranges)
    points = [case.random_point(rng) for _ in range(6)]
    swept = engine.sweep({dim: np.reshape([point[dim] for point in points], (2, 3)) for dim in case.dims})
    for index, point in enumerate(points):
        for name, shape in engine.at(point).items():
            assert swept[name][divmod(index, 3)].tolist() == [-1 if dim is None else dim for dim in shape]


def test_a_sweep_does_not_overflow_quietly():
    engine = shape_engine(parse("g (float[a,b,c] x) => (float[?,?] y) { y = Flatten<axis=0>(x) }"))
    with pytest.raises(InputError, match="64 bits"):
        engine.sweep(dict.fromkeys("abc", (2**30,)))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = MatMul(x, x2)", "inner dims 3 and 4 differ"),
        ("y = Add(x, x2)", "3 and 5 differ"),
        ("d = Cast<to=11>(x) y = Add(x, d)", "FLOAT and DOUBLE"),
        ("y = Reshape(x2, seven)", r"\[4, 5\] cannot be reshaped to \[7\]"),
        ("y = Concat<axis=2>(x, x)", "axis 2 is out of range"),
        ("y = MaxPool(x)", "kernel_shape"),
        ("y = Relu(nowhere)", "nothing makes its input 'nowhere'"),
    ],
)
def test_a_contradiction_names_the_node_and_both_sides(body, message):
    with pytest.raises(ShapeError, match=f"node 'y'.*{message}"):
        shape_engine(parse(f"g (float[n,3] x, float[4,5] x2) => (float y) {{ {body} }}", seven=[7]))


def test_an_unknown_operator_blocks_only_what_depends_on_it():
    graph = """g (float[n,3] x) => (float[7] y) { [odd] u = acme.Mystery(x) y = Relu(u) z = Relu(x)
        s = Shape(x) r = Reshape(y, s) c = Cast<to=7>(u) }"""
    engine = shape_engine(parse(graph))
    shapes = engine.at({"n": 2})
    assert [shapes[name] for name in "uyzr"] == [None, None, (2, 3), (2, 3)]
    assert [blocker[:2] for blocker in engine.blockers] == [("odd", "acme.Mystery")]
    assert engine.tensors["c"].dtype == ir.DataType.INT64
    assert figures(engine, None, {"n": 2}) == {"resolved_share": 0.5, "wrong_shapes": None}


def test_stale_value_info_is_not_believed():
    model = parse("g (float[n,3] x) => (float[9,9] y) <double[1,2,3] t> { t = Relu(x) y = Transpose(t) }")
    engine = shape_engine(model)
    assert (engine.at({"n": 2})["y"], engine.tensors["t"].dtype) == ((3, 2), ir.DataType.FLOAT)


def test_an_initializer_that_callers_may_replace_is_no_constant():
    graph = "g (float[6] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }"
    assert shape_engine(parse(graph, s=[2, 3])).at()["y"] == (None, None)
    assert shape_engine(parse(graph, opset=9, ir_version=3, s=[2, 3])).at()["y"] == (2, 3)


def test_weights_are_not_read():
    model = CASES["grouped_conv_bn"].model()
    weights = [value for value in model.graph.initializers.values() if value.const_value.size > 12]
    for value in weights:
        value.const_value = ir.LazyTensor(pytest.fail, value.dtype, value.const_value.shape)
    assert weights
    assert not shape_engine(model).blockers


def test_nodes_may_come_in_any_order():
    model = parse("g (float[n] x) => (float[?] y) { y = Concat<axis=0>(t, t) t = Relu(x) }")
    assert shape_engine(model).at({"n": 2})["y"] == (4,)
    with pytest.raises(InputError, match="cycle"):
        shape_engine(parse("g (float[n] x) => (float[?] y) { y = Relu(t) t = Relu(y) }"))


def test_the_check_against_onnxruntime_sees_a_wrong_dim():
    engine = shape_engine(positions())
    engine.tensors["y"] = engine.tensors["y"]._replace(dims=(3, 3))
    assert figures(engine, {"ids": np.zeros(3, np.int64)}, {"seq": 3})["wrong_shapes"] == 1


def test_a_long_graph_needs_no_recursion():
    assert shape_engine(ir.from_proto(chain(5000, "growing"))).at({"n": 9})["t4999"] == (2509, 4)
