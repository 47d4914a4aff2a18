import json
import random

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import harness
from harness import InputError
from harness.analysis.export import SUFFIXES, VERSION_KEY, export, load_export
from harness.analysis.memory import storage
from harness.runtime.evaluation import evaluate, evaluator
from tests.analysis.arena import ArenaRunner, assert_same_outputs, check_no_overlap
from tests.analysis.light_models import light_model
from tests.analysis.random_graphs import RANGES, SQUEEZE_IF_ONE, random_feeds, random_graph
from tests.hard_cases import CASES, of_kind, parse

HEADS = """g (float[b,n,8] x) => (float[b,n,8] y, int64[3] dims) {
    dims = Shape(x)
    front = Slice(dims, zero, two)
    split = Concat<axis=0>(front, heads)
    again = Concat<axis=0>(front, heads)
    a = Reshape(x, split) c = Reshape(x, again)
    length = Gather(dims, one) real = Cast<to=1>(length) root = Sqrt(real)
    product = Mul(a, c) scaled = Div(product, root)
    y = Reshape(scaled, dims)
}"""
HEADS_RANGES = {"b": (1, 4), "n": (2, 9)}


def heads():
    return parse(HEADS, zero=[0], one=1, two=[2], heads=[2, 4])


def operators(model):
    return sorted(node.op_type for node in model.graph.all_nodes() if node.op_type != "Constant")


def fixed(model, point, ranges=None):
    return harness.transform(model, ["compute_graph"], ranges, point).model


def test_only_the_computing_nodes_are_left():
    result = harness.transform(heads(), ["compute_graph"], point={"b": 2, "n": 5})
    assert operators(result.model) == ["Div", "Mul", "Reshape", "Reshape", "Reshape"]
    assert result.applied == {"remove_shape_node": 7}
    assert result.model.graph.inputs[0].shape == [2, 5, 8]
    onnx.checker.check_model(ir.to_proto(result.model), full_check=True)
    feeds = {"x": np.random.default_rng(0).random((2, 5, 8), np.float32)}
    assert_same_outputs(evaluate(result.model, feeds), evaluate(heads(), feeds))


def test_the_pass_needs_a_point():
    with pytest.raises(InputError, match="no size for 'n'"):
        fixed(heads(), {"b": 1})


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_fixed_hard_cases_give_the_same_outputs(case):
    rng = np.random.default_rng(1)
    point = case.random_point(rng)
    model, feeds = fixed(case.model(), point, case.ranges), case.feeds(point, rng)
    assert "Shape" not in operators(model) or case.name == "nonzero_data_dependent"
    assert_same_outputs(evaluate(model, feeds), evaluate(case.model(), feeds))


@pytest.mark.parametrize("rows", [1, 3])
def test_a_branch_that_shapes_decide_is_taken(rows):
    model, feeds = parse(SQUEEZE_IF_ONE, zero=[0], one=[1]), {"x": np.ones((rows, 16), np.float32)}
    pinned = fixed(model, {"n": rows})
    assert "If" not in operators(pinned)
    assert_same_outputs(evaluate(pinned, feeds), evaluate(model, feeds))
    exported = export(model, point={"n": rows})
    assert_same_outputs(evaluate(exported.compute_graph, feeds), evaluate(model, feeds))


def test_an_old_file_that_lists_its_initializers_stays_valid():
    onnx.checker.check_model(ir.to_proto(fixed(light_model("densenet121"), {})))


def prove_export(model, ranges, cases, folder, fuse=False):
    """Saved and loaded, the compute graph gives the model's outputs in onnxruntime and inside its arena."""
    export(model, ranges, fuse=fuse).save(folder / "m")
    loaded = load_export(folder / "m")
    graph, plan = loaded.compute_graph, loaded.plan
    assert plan.ranges == loaded.engine.ranges == ranges
    check_no_overlap(graph, plan)
    plain = [node.name for node in graph.graph if node.name in plan.steps]
    assert plain == [step for step in plan.steps if step in plain]
    in_arena = ArenaRunner(graph, plan)
    with evaluator(model) as reference, evaluator(graph) as dynamic, evaluator(loaded.fused) as fused:
        for point, feeds in cases:
            expected, supplied = reference(feeds), feeds | loaded.shape_feeds(point)
            for found in (fused(feeds), dynamic(supplied), in_arena(supplied)):
                assert_same_outputs(found, expected)
            shapes = loaded.engine.at(point)
            for name in shapes.keys() & in_arena.arrays.keys():
                assert None in shapes[name] or shapes[name] == in_arena.arrays[name].shape
    return loaded


def test_the_dynamic_form_takes_each_shape_tensor_once(tmp_path):
    points = [{"b": 1, "n": 2}, {"b": 4, "n": 9}]
    cases = [(point, {"x": np.ones((point["b"], point["n"], 8), np.float32)}) for point in points]
    loaded = prove_export(heads(), HEADS_RANGES, cases, tmp_path)
    assert operators(loaded.compute_graph) == ["Div", "Mul", "Reshape", "Reshape", "Reshape"]
    assert sorted(loaded.shape_inputs) == ["again", "dims", "root"]
    with pytest.raises(InputError, match="outside its range"):
        loaded.shape_feeds({"b": 5, "n": 2})


@pytest.mark.parametrize("case", [*of_kind("shape"), CASES["grouped_conv_bn"]], ids=lambda case: case.name)
def test_exported_hard_cases(case, tmp_path):
    rng = np.random.default_rng(2)
    points = [case.random_point(rng) for _ in range(2)]
    prove_export(case.model(), case.ranges, [(p, case.feeds(p, rng)) for p in points], tmp_path, fuse=True)


@pytest.mark.parametrize("seed", range(100, 112))
def test_random_graphs_fixed_and_exported(seed, tmp_path):
    rng, model = np.random.default_rng(seed), random_graph(seed)
    cases = [(point, random_feeds(point, rng)) for point in ({"b": 3, "n": 6}, {"b": 1, "n": 11})]
    prove_export(model, RANGES, cases, tmp_path)
    point, feeds = cases[0]
    pinned = fixed(model, point)
    assert "Shape" not in operators(pinned)
    assert_same_outputs(evaluate(pinned, feeds), evaluate(model, feeds))


@pytest.fixture
def stem(tmp_path):
    export(heads(), HEADS_RANGES).save(tmp_path / "m")
    return tmp_path / "m"


def test_an_export_has_the_same_bytes_each_time(stem, tmp_path):
    for path, suffix in zip(export(heads(), HEADS_RANGES).save(tmp_path / "again"), SUFFIXES, strict=True):
        assert path.read_bytes() == stem.with_suffix(suffix).read_bytes()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damage_is_refused(stem, suffix):
    path, rng = stem.with_suffix(suffix), random.Random(0)
    sound, plan = path.read_bytes(), load_export(stem).plan
    refused = 0
    for _ in range(60):
        at = rng.randrange(len(sound))
        tail = rng.choice([b"", sound[at + 1 :], rng.randbytes(1) + sound[at + 1 :], b"7" + sound[at:]])
        path.write_bytes(sound[:at] + tail)
        try:
            assert load_export(stem).plan == plan  # JSON survives the loss of a space.
        except InputError as error:
            assert path.name in str(error)
            refused += 1
    assert refused > 50


def test_files_of_two_exports_do_not_mix(stem, tmp_path):
    export(heads(), {"b": (1, 8), "n": (2, 9)}).engine.save(stem.with_suffix(".se"))
    with pytest.raises(InputError, match="not exported together"):
        load_export(stem)


def test_newer_formats_are_refused(stem):
    exported = load_export(stem)
    exported.compute_graph.metadata_props[VERSION_KEY] = "2"
    exported.save(stem)
    with pytest.raises(InputError, match=r"m\.cg: .*version 2"):
        load_export(stem)
    path = stem.with_suffix(".cm")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="version 2"):
        storage.load_plan(path)


def test_a_plan_loads_back_equal_also_when_an_editor_has_reformatted_it(tmp_path):
    plan, path = harness.plan_memory(harness.shape_engine(heads(), HEADS_RANGES)), tmp_path / "m.cm"
    storage.save_plan(plan, path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), encoding="utf-8-sig", newline="\r\n")
    assert storage.load_plan(path) == plan
