import dataclasses

import numpy as np
import onnx_ir as ir
import pytest

import harness
from harness import InputError
from harness.runtime.evaluation import evaluate, evaluator
from tests.analysis.arena import ArenaRunner, assert_same_outputs, check_no_overlap, name_everything
from tests.analysis.large_graphs import BUILDS, large_graph
from tests.analysis.light_models import NAMES, light_model
from tests.analysis.random_graphs import RANGES, SQUEEZE_IF_ONE, random_feeds, random_graph
from tests.hard_cases import CASES, parse


def plan_of(text, ranges=None, point=None, weights=None, **options):
    return harness.plan_memory(harness.shape_engine(parse(text, **weights or {}), ranges), point, **options)


def prove(model, plan, all_feeds):
    check_no_overlap(model, plan)
    run = ArenaRunner(model, plan)
    with evaluator(model) as reference:
        if model.graph.inputs[0].dtype == ir.DataType.FLOAT16:
            # onnxruntime keeps float32 between float16 nodes, so compare with node by node and no arena.
            reference = ArenaRunner(model, dataclasses.replace(plan, rows=[], outside=plan.blocks))
        for feeds in all_feeds:
            assert_same_outputs(run(feeds), reference(feeds))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_hard_cases_run_inside_one_arena_for_their_whole_ranges(case):
    rng = np.random.default_rng(0)
    model = name_everything(case.model())
    plan = harness.plan_memory(harness.shape_engine(model, case.ranges))
    corners = [{dim: ends[side] for dim, ends in case.ranges.items()} for side in (0, 1)]
    prove(model, plan, [case.feeds(point, rng) for point in (*corners, case.random_point(rng))])


@pytest.mark.parametrize("seed", range(45))
def test_random_graphs_run_inside_their_arenas(seed):
    rng = np.random.default_rng(seed)
    model = name_everything(random_graph(seed))
    points = [{"b": 3, "n": 6}, {"b": 3, "n": 11}, {"b": 1, "n": 1}]
    at_one_point, in_place = seed % 3 == 1, seed % 3 != 2
    points = [points[seed % 2 + 1]] * 2 if at_one_point else points
    engine = harness.shape_engine(model, RANGES)
    plan = harness.plan_memory(engine, points[0] if at_one_point else None, in_place=in_place, alignment=8)
    assert not plan.outside
    assert in_place or not (plan.views or plan.overwrites)
    assert plan.lower_bound_bytes <= plan.arena_bytes <= plan.naive_bytes
    prove(model, plan, [random_feeds(point, rng) for point in points])


def test_both_proofs_catch_a_bad_plan():
    model = name_everything(parse("g (float[4,4] x) => (float[4,4] y) { t = Transpose(x) y = MatMul(t, x) }"))
    plan = harness.plan_memory(harness.shape_engine(model))
    bad = dataclasses.replace(plan, rows=[row._replace(offset=0) for row in plan.rows])
    with pytest.raises(AssertionError, match="overlap"):
        check_no_overlap(model, bad)
    with pytest.raises(AssertionError, match="writes over"):
        ArenaRunner(model, bad)({"x": np.ones((4, 4), np.float32)})


@pytest.mark.parametrize("name", NAMES)
def test_classic_networks_are_within_two_percent_of_the_bound(name):
    model = name_everything(light_model(name))
    plan = harness.plan_memory(harness.shape_engine(model))
    check_no_overlap(model, plan)
    assert plan.arena_bytes <= 1.02 * plan.lower_bound_bytes
    if name == "resnet50":  # Two 256-channel maps and a 64-channel one.
        assert plan.arena_bytes == (256 + 256 + 64) * 56 * 56 * 4


@pytest.mark.parametrize("build", BUILDS)
def test_long_graphs_need_no_recursion(build):
    model = name_everything(large_graph(build, 1500))
    check_no_overlap(model, harness.plan_memory(harness.shape_engine(model, {"batch": (1, 2)})))


CHAIN = "g (float[n,16] x) => (float[?] y) { a = Relu(x) b = Tanh(a) y = Reshape(b, flat) }"


def test_figures_of_a_chain():
    shared, plain = (
        plan_of(CHAIN, {"n": (1, 10)}, weights={"flat": [-1]}, in_place=on) for on in (True, False)
    )
    assert (shared.naive_bytes, shared.arena_bytes, shared.lower_bound_bytes) == (2560, 640, 640)
    assert (plain.naive_bytes, plain.arena_bytes, plain.lower_bound_bytes) == (2560, 1280, 1280)
    assert (shared.views, shared.overwrites) == ({"y": "b"}, {"a": "x", "b": "a"})


def test_the_order_finishes_one_branch_before_it_starts_the_next():
    plan = plan_of(
        """g (float[16] x) => (float y) {
            a = Tile(x, many) b = Tile(x, many) c = Tile(x, many)
            p = ReduceSum<keepdims=0>(a) q = ReduceSum<keepdims=0>(b) r = ReduceSum<keepdims=0>(c)
            y = Sum(p, q, r)
        }""",
        weights={"many": [100]},
    )
    assert 6400 < plan.arena_bytes < 6400 + 256


@pytest.mark.parametrize(("top", "most"), [(19, 100), (1999, 1000 * 1000)])
def test_a_tensor_that_is_largest_inside_the_range(top, most):
    text = "g (uint8[n] x) => (uint8[?] y) { s = Shape(x) left = Sub(end, s) y = Tile(x, left) }"
    plan = plan_of(text, {"n": (1, top)}, weights={"end": [top + 1]}, alignment=1)
    assert plan.blocks["y"][1] == most


def test_ranges_too_wide_to_try_are_still_covered():
    text = "g (uint8[n] x) => (uint8[?] y) { s = Shape(x) left = Sub(end, s) y = Tile(x, left) }"
    assert plan_of(text, {"n": (1, 10**7)}, weights={"end": [10**7]}).blocks["y"][1] >= (5 * 10**6) ** 2


def test_sizes_that_agree_only_at_the_top_corner_do_not_share():
    text = "g (float[n,1] x, float[1,m] z) => (float[n,m] y) { y = Add(x, z) }"
    assert not plan_of(text, {"n": (1, 64), "m": (0, 1)}).overwrites
    assert plan_of(text, {"n": (1, 64), "m": (0, 1)}, {"m": 1}).overwrites == {"y": "x"}


def test_an_output_is_never_overwritten():
    plan = plan_of("g (float[16] x) => (float[16] a, float[16] y) { a = Relu(x) v = Identity(a) y = Neg(v) }")
    assert plan.blocks["a"] != plan.blocks["y"]


DURATIONS = """g (float[n] x, int64[1] count) => (float[?] y) {
    stretched = Tile(x, count) twice = Concat<axis=0>(stretched, stretched) y = Relu(twice)
}"""


def test_a_data_dependent_tensor_is_listed_outside():
    plan = plan_of(DURATIONS, {"n": (1, 4)})
    assert set(plan.outside) == {"stretched", "twice", "y"}
    assert "depends on data, through 'stretched'" in plan.outside["y"]


def test_a_bound_carries_on_to_what_follows():
    model = name_everything(parse(DURATIONS))
    plan = harness.plan_memory(harness.shape_engine(model), {"n": 4}, bounds={"stretched": 400})
    assert not plan.outside
    assert plan.blocks["y"][1] == 2 * 400 * 4
    prove(model, plan, [{"x": np.ones(4, np.float32), "count": np.array([100])}])


def test_nonzero_is_bounded_by_its_input():
    plan = plan_of("g (float[n,8] x) => (int64[2,?] y) { y = NonZero(x) }", {"n": (1, 4)})
    assert plan.blocks["y"][1] == 2 * 32 * 8


def test_a_loop_whose_state_grows():
    model = parse(
        """g (float[n] x) => (float[?] y) {
            y = Loop(five, yes, x) <body = trip (int64 i, bool c, float[?] s) => (bool d, float[?] t) {
                d = Identity(c) r = Relu(s) t = Concat<axis=0>(r, x) }>
        }""",
        five=5,
        yes=True,
    )
    plan = harness.plan_memory(harness.shape_engine(name_everything(model), {"n": (1, 16)}))
    assert plan.blocks["t"][1] == 6 * 16 * 4
    prove(model, plan, [{"x": np.arange(-8, 8, dtype=np.float32)}])


def test_a_rank_that_depends_on_the_point():
    model = name_everything(parse(SQUEEZE_IF_ONE, zero=[0], one=[1]))
    plan = harness.plan_memory(harness.shape_engine(model, {"n": (1, 5)}))
    assert not plan.outside
    prove(model, plan, [{"x": np.ones((n, 16), np.float32)} for n in (1, 5)])


def test_what_an_unknown_operator_captures_stays_live():
    plan = plan_of(
        """g (float[64] x) => (float[?] y) {
            a = Relu(x) b = Neg(a)
            y = com.microsoft.Mystery(b) <body = inner () => (float[?] z) { z = Add(a, a) }>
        }"""
    )
    assert plan.blocks["a"] != plan.blocks["b"]
    assert set(plan.outside) == {"y", "z"}


def test_names_that_branches_share_are_told_apart():
    plan = plan_of(
        """g (bool c, float[16] x) => (float[?] y) {
            y = If(c) <then_branch = a () => (float[?] t) { t = Neg(x) },
                       else_branch = b () => (float[?] t) { t = Concat<axis=0>(x, x) }>
        }"""
    )
    assert [plan.blocks[name][1] for name in ("t", "t#2", "y")] == [64, 128, 128]


def test_functions_are_planned_as_if_inlined():
    case = CASES["local_function"]
    called, inlined = (
        harness.plan_memory(harness.shape_engine(model, case.ranges))
        for model in (case.model(), name_everything(case.model()))
    )
    assert (called.arena_bytes, called.naive_bytes) == (inlined.arena_bytes, inlined.naive_bytes)
    assert {value.name for node in case.model().graph for value in node.outputs} <= {
        *called.blocks,
        *called.constants,
    }


def test_what_follows_from_weights_alone_is_reported_apart():
    weights = {"w": np.ones((32, 16), np.float32)}
    plan = plan_of(
        "g (float[1,16] x) => (float[1,32] y) { t = Transpose(w) y = MatMul(x, t) }", weights=weights
    )
    assert (plan.constants, plan.constant_bytes, plan.arena_bytes) == (["t"], 2048, 192)


def test_noise_and_overridable_weights_are_no_constants():
    text = """g (float[16] w) => (float[16] y) { a = Neg(w) b = RandomNormal<shape=[16]>() y = Add(a, b) }"""
    assert set(plan_of(text, weights={"w": np.ones(16, np.float32)}).blocks) == {"a", "b", "y"}


def test_four_bit_and_string_tensors():
    plan = plan_of("g (float[129] x, string[2] s) => (int4[129] y) { y = Cast<to=22>(x) }", alignment=1)
    assert (plan.blocks["y"][1], list(plan.outside)) == (65, ["s"])


def test_a_graph_with_no_nodes():
    model = parse("g (float[16] x) => (float[16] x) { }")
    plan = harness.plan_memory(harness.shape_engine(model))
    assert plan.arena_bytes == 64
    feeds = {"x": np.ones(16, np.float32)}
    assert_same_outputs(ArenaRunner(model, plan)(feeds), evaluate(model, feeds))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ranges": None}, "needs a size or a range for 'n'"),
        ({"point": {"n": 11}}, "outside its range"),
        ({"point": {"m": 1}}, "no dim 'm'"),
        ({"bounds": {"aa": 5}}, "did you mean 'a'"),
        ({"bounds": {"a": -1}}, "number of elements"),
        ({"alignment": 48}, "power of two"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(InputError, match=message):
        plan_of(CHAIN, **{"ranges": {"n": (1, 10)}, "weights": {"flat": [-1]}} | arguments)
