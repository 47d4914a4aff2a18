import pickle
import random
import subprocess
import sys
from pathlib import Path

import pydantic_core
import pytest

from harness.errors import InputError
from harness.passes.checking import measures
from harness.runtime.settings import Settings
from harness.zoo import Job, load_job, load_zoo, schema, select
from harness.zoo.lock import Lock

ROOT = Path(__file__).parents[2]
MODEL = '[models.m]\nsource = { path = "m.onnx" }\n'
ZOO = """
[variants]
fused = ["fuse"]
small = { passes = ["int8"], metric = "cosine", budget = 0.1, options.int8 = { a = 1, b = 2 } }
ours = "our_passes:fold"

[models.text]
family = "bert"
source = { hub = "a/b", file = "model.onnx" }
dims = { batch = [1, 4], seq = [16, 384] }
points = [{ seq = [16, 32], batch = 1 }]
feeds = { mask = 1, x = { range = [0, 9] } }
variants = ["small"]
overrides.small = { budget = 0.2, options.int8 = { b = 3 } }

[models."net[v1.5]"]
source = { path = "models/net.onnx" }
inputs = { x = ["batch", 3, -1, "224"] }
gate = 0.05

[models.stack]
family = "rnn"
source = { builder = "rnn", args = { layers = 2 } }
grid = { cell = ["lstm", "gru"], bidirectional = [true, false] }
"""


def test_a_zoo_says_what_was_written(zoo_of):
    zoo = zoo_of(ZOO)
    assert list(zoo.variants) == ["original", "fused", "small", "ours"]
    assert zoo.families == ["bert", "net[v1.5]", "rnn"]
    assert zoo.models["text"].points == [{"batch": 1, "seq": 16}, {"batch": 1, "seq": 32}]
    assert zoo.models["text"].dims == {"batch": (1, 4), "seq": (16, 384)}
    assert zoo.models["net[v1.5]"].inputs == {"x": ["batch", 3, -1, 224]}
    assert [entry.gate for entry in zoo.models.values()][:2] == [0.02, 0.05]
    stack = zoo.models["stack-gru-not_bidirectional"]
    assert stack.source.args == {"layers": 2, "cell": "gru", "bidirectional": False}
    assert len(zoo.models) == 6


def test_a_bom_and_crlf_change_nothing(zoo_of):
    clean = zoo_of(ZOO)
    clean.path.write_bytes(b"\xef\xbb\xbf" + ZOO.replace("\n", "\r\n").encode())
    assert load_zoo(clean.path) == clean


def test_selections_travel_between_processes(zoo_of):
    selections = select(zoo_of(ZOO), Job())
    copies = pickle.loads(pickle.dumps(selections))
    assert copies == selections
    assert pydantic_core.to_json(copies) == pydantic_core.to_json(selections)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[model.m]\nsource = { path = "m" }', "unknown key 'model'; did you mean 'models'"),
        (MODEL + "dim = {}", "models.m: unknown key 'dim'; did you mean 'dims'"),
        ('[models.m]\nsource = { pth = "m" }', "models.m.source: unknown key 'pth'; did you mean 'path'"),
        ("[models.m]", "models.m.source: this key is required"),
        ('[models.m]\nsource = "m.onnx"', 'like { path = "m.onnx" }'),
        ('[models.v1.5]\nsource = { path = "m" }', "a name with a dot needs quotes"),
        ('[models."a\\u001b"]\nsource = { path = "m" }', "control character"),
        (MODEL + "dims = { b = [4, 1] }", "models.m.dims.b: the range [4, 1] runs backwards"),
        (MODEL + "dims = { b = [1, 2, 4] }", "models.m.dims.b: a range is [low, high]"),
        (MODEL + "dims = { b = [1, 4] }\npoints = [{ b = 5 }]", "models.m: b = 5 is outside its range"),
        (MODEL + "dims = { batch = [1, 4] }\npoints = [{ bach = 1 }]", "did you mean 'batch'"),
        (MODEL + 'points = [{ b = "1" }]', "models.m.points[0].b: should be a valid integer, not '1'"),
        (MODEL + 'family = "a"\n[models.n]\nsource.path = "n"\nfamily = "A "', "'A ' is spelt 'a' above"),
        (MODEL + "gate = 2", "such as 0.02 for 2%"),
        (MODEL + "gate = nan", "models.m.gate"),
        (MODEL + "feeds.x = [0, 9]", "a range or a constant"),
        (MODEL + "feeds.x = { range = [0, inf] }", "models.m.feeds.x.range"),
        (MODEL + "feeds.x = { range = [0, 1], constant = 0 }", "exactly one of"),
        (MODEL + "grid = { a = [1] }", "not a builder"),
        ('variants.fused = ["fuse"]\n' + MODEL + 'variants = ["fuesd"]', "did you mean 'fused'"),
        ('variants.v = ["fuze"]', "variants.v.passes[0]: unknown pass 'fuze'; did you mean 'fuse'"),
        ('variants.v = ["passes.py:f"]', "package.module:function"),
        ('variants.original = ["fuse"]', "cannot be redefined"),
        ('variants.v = { passes = ["int8"], metric = "cosin" }', "did you mean 'cosine'"),
        ('variants.v = { passes = ["int8"], options.in8 = {} }', "did you mean 'int8'"),
        ('variants.v = ["int8"]\n' + MODEL + "overrides.v.options.fuse = {}", "models.m.overrides.v"),
        ('operators = ["ops.py"]', "not a module"),
        ('[models.m]\nsource = { path = "m", url = "http://127.0.0.1/m" }', "exactly one of"),
        ('[models.m]\nsource = { path = "m", revision = "v1" }', "'revision' does not go with 'path'"),
        ('[models.m]\nsource = { hub = "a/b" }', "which file"),
        ('[models.m]\nsource = { hub = "a/b", file = "../m" }', "outside its folder"),
        ('[models.m]\nsource = { url = "m.onnx" }', "starts with https://"),
        ('[models.m]\nsource = { builder = "rnn", args = { layer = 2 } }', "did you mean 'layers'"),
        ('[models.m]\nsource = { builder = "classic" }', "'network' is required"),
        ('[models.m]\nsource = { builder = "quantize_static" }', "needs a `base`"),
        ('[models.m]\nsource = { builder = "a:b", base = { model = "m" } }', "in a circle"),
        ('[models.m]\nsource = { builder = "rnn" }\ngrid = { layers = [1, 1] }', "two models are called"),
        ('[models.m]\nsource = { builder = "rnn" }\ngrid = { layers = [] }', "has no values"),
        ("version = 2\nnovelty = 1", "newer than this harness"),
        ("[models.m", "Expected"),
        pytest.param("a = " + "[" * 5000, "", id="deep"),
        pytest.param("#" * 5_000_000, "limit of 4 MiB", id="large"),
    ],
)
def test_a_fault_names_the_file_the_entry_and_the_cause(zoo_of, text, message):
    with pytest.raises(InputError, match=r"modelzoo\.toml: ") as raised:
        zoo_of(text)
    assert message in str(raised.value)


def test_dims_with_like_names_need_no_range(zoo_of):
    zoo = zoo_of(MODEL + "dims = { input_dim0 = [1, 4] }\npoints = { input_dim1 = 9 }")
    assert zoo.models["m"].points == [{"input_dim1": 9}]


def test_limits(zoo_of):
    def grids(count, keys):
        grid = "".join(f"grid.k{key} = {list(range(10))}\n" for key in range(keys))
        return "".join(f'[models.m{index}]\nsource.builder = "a:b"\n{grid}' for index in range(count))

    with pytest.raises(InputError, match="a grid of 1,000,000,000,000 is past the limit"):
        zoo_of(grids(1, 12))
    with pytest.raises(InputError, match="limit of 10,000"):
        zoo_of(grids(500, 3))
    with pytest.raises(InputError, match="limit of 100,000"):
        select(zoo_of(grids(1, 3)), Job(points=[{"seq": list(range(200))}]))


def test_a_models_overrides_apply_to_it_alone(zoo_of):
    text, net, *_ = select(zoo_of(ZOO), Job(variants=["small", "original"]))
    assert [variant.name for variant in text.variants] == ["original", "small"]
    small = text.variants[1]
    assert (small.metric, small.budget, small.options) == ("cosine", 0.2, {"int8": {"a": 1, "b": 3}})
    assert (net.variants[1].budget, net.points, net.settings) == (0.1, [{}], [Settings()])


def test_a_job_makes_a_grid_and_its_first_matching_group_counts(zoo_of, tmp_path):
    path = tmp_path / "sweep.toml"
    path.write_text("""
        families = "bert"
        models = ["stack-gru-*", "net[v1.5]"]
        threads = [1, 2]
        groups = [
            { models = "stack-*-bidirectional", optimization = ["off", "all"], points = { seq = 3 } },
            { families = "rnn", providers = [["A", "B"], "B"], threads = 4, variants = ["fused"] },
        ]
    """)
    job = load_job(path)
    text, net, both_ways, one_way = select(zoo_of(ZOO), job)
    assert (job.name, net.entry.name) == ("sweep", "net[v1.5]")
    assert text.settings == [Settings(1), Settings(2)]
    assert both_ways.settings == [Settings(1, "off"), Settings(1), Settings(2, "off"), Settings(2)]
    assert (both_ways.points, len(both_ways.variants)) == ([{"seq": 3}], 1)
    assert one_way.settings == [Settings(4, providers=("A", "B")), Settings(4, providers=("B",))]
    assert [each.entry.name for each in select(zoo_of(ZOO), job, ["bert"])] == ["text"]
    with pytest.raises(InputError, match="nothing to run"):
        select(zoo_of(ZOO), job, models=["stack-lstm-*"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("thread = 2", "did you mean 'threads'"),
        ("threads = 0", "threads[0]"),
        ("threads = []", "'threads' has no values"),
        ('optimization = "of"', "did you mean 'off'"),
        ('models = ["txet"]', "unknown model 'txet'; did you mean 'text'"),
        ("models = []", "models"),
        ('groups = [{ families = "rn" }]', "groups[0]: unknown family 'rn'"),
        ('variants = ["fuse"]', "did you mean 'fused'"),
        ("points = { seq = 1 }", "for the model 'text': seq = 1 is outside its range"),
    ],
)
def test_a_fault_in_a_job_names_the_job(zoo_of, tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(InputError, match=r"job\.toml: ") as raised:
        select(zoo_of(ZOO), load_job(tmp_path / "job.toml"))
    assert message in str(raised.value)


@pytest.mark.parametrize("damaged", ["modelzoo.toml", "modelzoo.lock", "jobs/rnn-sweep.toml"])
def test_damage_gives_an_input_error_at_worst(tmp_path, damaged):
    (tmp_path / "jobs").mkdir()
    for name in ["modelzoo.toml", "modelzoo.lock", "jobs/rnn-sweep.toml"]:
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    lines = (ROOT / damaged).read_bytes().splitlines()
    values = [b"1", b"-1", b"[]", b"{}", b'""', b"true", b"[[1]]", b"[{}]", b"1e99", b"1979-05-27", b"\xff"]
    rng = random.Random(0)
    refused = 0
    for _ in range(120):
        changed, at = list(lines), rng.randrange(len(lines))
        start, *rest = lines[at].split(b"= ")
        kept = [start, *rest[: rng.randrange(len(rest) or 1)]]
        changed[at] = rng.choice(
            [b"= ".join([*kept, rng.choice(values)]) + b"}" * (len(kept) - 1)] * 3 + [b""]
        )
        (tmp_path / damaged).write_bytes(b"\n".join(changed))
        try:
            zoo = load_zoo(tmp_path / "modelzoo.toml")
            select(zoo, load_job(tmp_path / "jobs/rnn-sweep.toml"))
            Lock(zoo)
        except InputError:
            refused += 1
    assert refused > 30


def test_the_shipped_zoo_and_jobs():
    zoo = load_zoo(ROOT / "modelzoo.toml")
    jobs = {path.stem: select(zoo, load_job(path)) for path in (ROOT / "jobs").glob("*.toml")}
    assert zoo.families == ["bert", "resnet", "gpt2", "rnn", "speech", "classic"]
    assert {each.entry.family for each in jobs["nightly"]} == set(zoo.families)
    assert not any(each.entry.needs_export for each in jobs["quick"] + jobs["rnn-sweep"])
    lock = Lock(zoo)
    assert all(lock.pin(entry) for entry in zoo.models.values() if entry.source.pin_key)


def test_the_metrics_are_those_of_the_check():
    assert set(schema.METRICS) == set(measures.METRICS)


def test_listing_a_zoo_loads_nothing_heavy():
    code = "import sys, harness.zoo.listing; print({'numpy', 'onnx', 'polars', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
