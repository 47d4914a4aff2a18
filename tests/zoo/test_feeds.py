import random

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from harness.errors import InputError
from harness.runtime.evaluation import evaluator
from harness.zoo.feeds import Feeder
from tests.hard_cases import CASES, parse

TABLE = np.zeros((7, 3), np.float32)
PLAIN = "g (float[batch, seq] x, int64[batch] n) => (float[batch, seq] y) { y = Identity(x) }"
LOOKUP = "g (int64[batch, seq] ids) => (float y) { y = Gather(table, ids) }"


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_hard_cases_run(case):
    model, rng = case.model(), np.random.default_rng(0)
    feeder = Feeder(model)
    with evaluator(model) as run:
        for seed, point in enumerate([feeder.complete({}, case.ranges), case.random_point(rng)]):
            assert all(np.isfinite(output).all() for output in run(feeder(point, seed)).values())


@pytest.mark.parametrize(
    ("graph", "low", "high"),
    [
        ("(int64[n] i) => (y) { y = Gather(table, i) }", 0, 6),
        ("(int32[n] i) => (y) { y = Gather<axis=-1>(table, i) }", 0, 2),
        ("(int64[n] i) => (y, z) { y = Gather(table, i) z = Gather<axis=1>(table, i) }", 0, 2),
        ("(float[n] i) => (y) { c = Cast<to=7>(i) y = Gather(table, c) }", 0, 6),
        ("(int64[n] i) => (y) { t = Transpose(table) f = Flatten(i) y = Gather(t, f) }", 0, 2),
        ("(int64[n] i) => (y) { k = Constant<value_int=2>() j = Add(k, i) y = Gather(table, j) }", 0, 4),
        ("(int64[n] i) => (y) { k = Constant<value_int=1>() j = Sub(i, k) y = Gather(table, j) }", 1, 7),
        ("(int64[n] i) => (y) { k = Constant<value_int=5>() j = Mul(i, k) y = Gather(table, j) }", 0, 1),
        ("(int64[n] i, float[5, 2] x) => (y) { r = Relu(x) y = Gather(r, i) }", 0, 4),
        ("(int64[n] i, float[5, 2] x) => (y) { r = Concat<axis=1>(x, x) y = Gather(r, i) }", 0, 0),
        ("(int64[n, 2] i) => (y) { y = GatherND(table, i) }", 0, 2),
        ("(int64[n] i, float[n, 4] x) => (y) { y = SoftmaxCrossEntropyLoss(x, i) }", 0, 3),
        (
            "(int64[n] i) => (y) { s = Constant<value_float=1.0>() q = QuantizeLinear(table, s) "
            "t = DequantizeLinear(q, s) y = Gather(t, i) }",
            0,
            6,
        ),
        (
            "(int64[n] i, bool c) => (y) { y = If(c) <then_branch = a () => (float[?, ?] p) "
            "{ p = Gather(table, i) }, else_branch = b () => (float[?, ?] q) { q = Identity(table) }> }",
            0,
            6,
        ),
        (
            "(int64[n] i) => (y) { y = Scan(i) <num_scan_inputs = 1, "
            "body = b (int64 j) => (float[3] p) { p = Gather(table, j) }> }",
            0,
            6,
        ),
    ],
)
def test_indices_cover_their_table_and_stay_inside_it(graph, low, high):
    model = parse("g " + graph, table=TABLE)
    feeds = Feeder(model)({"n": 200})
    assert (feeds["i"].min(), feeds["i"].max()) == (low, high)
    with evaluator(model) as run:
        run(feeds)


def test_indices_are_followed_through_functions():
    header = '<domain: "own", opset_import: ["" : 21]>'
    model = parse(
        f"""g (int64[n] i) => (float y) {{ j = own.Same(i) y = own.Look<along = 1>(table, j) }}
        {header} Same (a) => (b) {{ b = Identity(a) }}
        {header} Look <along> (t, a) => (b) {{ b = Gather<axis: int = @along>(t, a) }}""",
        table=TABLE,
    )
    assert set(Feeder(model)({"n": 200})["i"]) == {0, 1, 2}


@pytest.mark.parametrize(
    "graph",
    [
        "(float[n] x) => (y) { y = Log(x) }",
        "(float[n] x) => (y) { y = Acos(x) }",
        "(float[n] x) => (y) { e = Constant<value_float=0.5>() y = Pow(x, e) }",
        "(int64[n] a, int64[n] b) => (y) { y = Div(a, b) }",
        "(float[n, 3] x, int64[3] s) => (y) { y = Reshape(x, s) }",
        "(float[n, 3] x, int64[2] s) => (y) { y = Expand(x, s) }",
        "(float[n, 3] x, int64[1] k) => (y, z) { y, z = TopK(x, k) }",
        "(float[n, 3] x, int64[2] a, int64[2] b, int64[2] c, int64[2] d) => (y) { y = Slice(x, a, b, c, d) }",
        "(float[n, 3] x, int64[2] a) => (y) { y = ReduceL2(x, a) }",
        "(float[3, n] x, int64[n] l) => (y) { y = ReverseSequence(x, l) }",
        "(string[n] s, float16[n] h, uint8[n] u, bool[n] b) => (y) { y = Where(b, h, h) }",
    ],
)
def test_operands_get_values_that_their_operator_takes(graph):
    model = parse("g " + graph)
    with evaluator(model) as run:
        output = run(Feeder(model)({"n": 50}))["y"]
    assert output.size and np.isfinite(output).all()


def test_plain_data_has_both_signs():
    model = parse("g (float[n] x) => (y) { e = Constant<value_float=2.0>() p = Pow(x, e) y = Sqrt(p) }")
    assert Feeder(model)({"n": 50})["x"].min() < 0


def test_masks_lengths_positions_and_scalars():
    model = parse(
        """g (float[b, frames, 2] audio, int64[b, words] text, int64[b] text_lengths, int64[b] audio_len,
              int64[b, words] attention_mask, int64[b, words] position_ids, int64[b, words] token_type_ids,
              int64[b, words] input_3, bool[b, words] key_padding_mask, float[1] speed) => (y) {
            one = Constant<value_float=1.0>()
            seen = Cast<to=1>(input_3)
            y = Sub(one, seen)
            places = Gather(table, position_ids)
        }""",
        table=TABLE,
    )
    feeds = {
        name: array.tolist() for name, array in Feeder(model)({"b": 1, "frames": 20, "words": 9}).items()
    }
    assert (feeds["text_lengths"], feeds["audio_len"], feeds["speed"]) == ([9], [20], [1])
    assert feeds["attention_mask"] == feeds["input_3"] == [[1] * 9]
    assert feeds["token_type_ids"] == feeds["key_padding_mask"] == [[0] * 9]
    assert feeds["position_ids"] == [[0, 1, 2, 3, 4, 5, 6, 0, 1]]


def test_recurrent_lengths_differ_and_the_first_is_full():
    lengths = Feeder(CASES["lstm_bidirectional_lengths"].model())({"seq": 9, "batch": 40})["lengths"]
    assert (lengths[0], lengths.min(), lengths.max()) == (9, 5, 9)


def test_feeds_depend_on_the_seed_and_not_on_other_inputs():
    point = {"batch": 2, "seq": 3}
    alone = Feeder(parse(PLAIN.replace(", int64[batch] n", "")))
    assert np.array_equal(alone(point, 1)["x"], Feeder(parse(PLAIN))(point, 1)["x"])
    assert not np.array_equal(alone(point, 1)["x"], alone(point, 2)["x"])


@pytest.mark.parametrize(
    ("inputs", "ranges", "point"),
    [
        ("float[?, 3, ?, ?] x", {}, {"x_dim0": 1, "x_dim2": 224, "x_dim3": 224}),
        ("float[n, h, w, 3] x", {"h": (256, 512), "n": (2, 4)}, {"n": 2, "h": 256, "w": 224}),
        ("float[seq, batch, 8] x", {"seq": (1, 9)}, {"seq": 9, "batch": 1}),
        ("float[n, samples] x", {}, {"n": 1, "samples": 16000}),
        ('float[n, s] x, float[n, "2*s + 1"] z', {}, {"n": 1, "s": 64, "2*s + 1": 129}),
        (
            "int64[1, seq] x, float[1, 2, past_seq, 4] k, int64[1, total_seq] mask",
            {},
            {"seq": 1, "past_seq": 64, "total_seq": 65},
        ),
    ],
)
def test_missing_dims_get_usual_sizes(inputs, ranges, point):
    assert Feeder(parse(f"g ({inputs}) => (y) {{ y = Identity(x) }}")).complete({}, ranges) == point


@pytest.mark.parametrize(
    ("point", "ranges", "message"),
    [
        ({"bacth": 1}, {}, "did you mean 'batch'"),
        ({}, {"sq": (1, 2)}, "did you mean 'seq'"),
        ({"seq": 3}, {"seq": (1, 2)}, "outside its range"),
        ({"seq": 2**30, "batch": 2**30}, {}, "limit of 2 GiB"),
    ],
)
def test_a_bad_point(point, ranges, message):
    with pytest.raises(InputError, match=message):
        Feeder(parse(PLAIN)).complete(point, ranges)


def test_an_input_needs_a_rank_and_must_be_a_tensor():
    model = parse("g (float[] x) => (y) { y = Identity(x) }")
    with pytest.raises(InputError, match="under `inputs`"):
        Feeder(model)
    assert Feeder(model, {"x": ["n", 2]})({"n": 3})["x"].shape == (3, 2)
    with pytest.raises(InputError, match="only tensors"):
        Feeder(parse("g (seq(float[2]) x) => (y) { y = Identity(x) }")).complete({})


def fed(feeds, folder=None):
    return Feeder(parse(PLAIN), feeds=feeds, folder=folder)({"batch": 50, "seq": 2})


def test_the_zoo_can_give_the_values():
    feeds = fed({"x": {"range": [5, 6]}, "n": {"range": [2, 4]}})
    assert 5 <= feeds["x"].min() < feeds["x"].max() <= 6
    assert set(feeds["n"]) == {2, 3, 4}
    feeds = fed({"x": {"constant": [0.5, 2]}, "n": {"size_of": "seq"}})
    assert (feeds["x"][49].tolist(), feeds["x"].dtype, set(feeds["n"])) == ([0.5, 2], np.float32, {2})
    assert not fed({"n": 0})["n"].any()


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"xx": 1}, "did you mean 'x'"),
        ({"n": 0.5}, "'n': its values do not fit"),
        ({"x": 1e300}, "'x': its values do not fit"),
        ({"x": {"constant": [1, 2, 3]}}, r"its shape is \[3\]"),
        ({"x": {"constant": "one"}}, "do not fit"),
        ({"n": {"size_of": "sq"}}, "did you mean 'seq'"),
        ({"n": {"file": "absent.npz"}}, r"absent\.npz"),
    ],
)
def test_values_that_do_not_fit(feeds, message):
    with pytest.raises(InputError, match=message):
        fed(feeds)


def test_a_recorded_feed_sets_the_point_and_stretches_to_others(tmp_path):
    np.savez(tmp_path / "f.npz", x=[[1.0, 2.0, 3.0]], wrong=[1.0])
    feeder = Feeder(parse(PLAIN), feeds={"x": {"file": "f.npz"}}, folder=tmp_path)
    assert feeder(feeder.complete({}))["x"].tolist() == [[1, 2, 3]]
    assert feeder({"batch": 2, "seq": 2})["x"].tolist() == [[1, 2], [1, 2]]
    with pytest.raises(InputError, match=r"f\.npz: 'wrong' has the shape \[1\]"):
        fed({"x": {"file": "f.npz", "key": "wrong"}}, tmp_path)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_a_damaged_npz_is_refused_or_still_right(tmp_path, write):
    path, rng = tmp_path / "f.npz", random.Random(0)
    write(path, n=np.arange(600))
    whole = path.read_bytes()
    for _ in range(200):
        data = bytearray(whole)
        data[rng.randrange(-100, 200)] = rng.randrange(256)
        path.write_bytes(data)
        try:
            values = fed({"n": {"file": "f.npz"}}, tmp_path)["n"]
        except InputError:
            continue
        assert values.tolist() == list(range(50))


@pytest.fixture
def tokenizer_json():
    words = ["[UNK]", "[CLS]", "[SEP]", "the", "cat", "sat", "."]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.enable_padding(length=5)
    tokenizer.enable_truncation(5)
    return tokenizer.to_str().encode()


def test_text_fills_each_row_between_the_special_tokens(tmp_path, tokenizer_json):
    (tmp_path / "t.json").write_bytes(tokenizer_json)
    (tmp_path / "s.txt").write_text("the cat sat.\n\n")
    feeds = {"ids": {"tokenizer": {"path": "t.json"}, "text": "s.txt"}}
    feeder = Feeder(parse(LOOKUP, table=TABLE), feeds=feeds, folder=tmp_path)
    assert feeder({"batch": 2, "seq": 8})["ids"].tolist() == [[1, 3, 4, 5, 6, 3, 4, 2]] * 2
    assert feeder({"batch": 1, "seq": 1})["ids"].tolist() == [[1]]
    with pytest.raises(InputError, match="is this its tokenizer"):
        Feeder(parse(LOOKUP, table=TABLE[:4]), feeds=feeds, folder=tmp_path)({"batch": 1, "seq": 8})
    (tmp_path / "s.txt").write_text("")
    with pytest.raises(InputError, match="too little text"):
        Feeder(parse(LOOKUP, table=TABLE), feeds=feeds, folder=tmp_path)({"batch": 1, "seq": 8})


def test_a_hubs_tokenizer_is_downloaded_once(hub, tokenizer_json):
    def tokens():
        feeder = Feeder(parse(LOOKUP, table=TABLE), feeds={"ids": {"tokenizer": {"hub": "a/b"}}})
        return feeder({"batch": 2, "seq": 2000})["ids"]

    hub.push({"tokenizer.json": tokenizer_json})
    first = tokens()
    hub.is_up = False
    assert np.array_equal(tokens(), first)
    assert 3 in first and not np.array_equal(*first)
