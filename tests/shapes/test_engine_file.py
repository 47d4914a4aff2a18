import hashlib
import json
import random

import numpy as np
import pytest

from harness.errors import InputError
from harness.shapes import load_engine, shape_engine
from tests.hard_cases import CASES, of_kind, parse


@pytest.fixture
def path(tmp_path):
    shape_engine(CASES["div_truncates"].model()).save(tmp_path / "model.se")
    return tmp_path / "model.se"


@pytest.mark.parametrize("case", of_kind("shape"), ids=lambda case: case.name)
def test_a_loaded_engine_answers_as_the_saved_one(case, tmp_path):
    engine, point = shape_engine(case.model()), case.random_point(np.random.default_rng(0))
    engine.save(tmp_path / "model.se")
    loaded = load_engine(tmp_path / "model.se")
    assert loaded.at(point) == engine.at(point)
    assert (loaded.demands, loaded.unknowns.keys()) == (engine.demands, engine.unknowns.keys())
    for name in engine.tensors:
        assert np.array_equal(loaded.values_at(name, point), engine.values_at(name, point))
    with pytest.raises(InputError, match="made from a model"):
        _ = loaded.model


def test_ranks_that_depend_on_the_point_are_saved(tmp_path):
    shape_engine(parse("g (float[a,b] x) => (float y) { y = Squeeze(x) }")).save(tmp_path / "model.se")
    loaded = load_engine(tmp_path / "model.se")
    assert [loaded.at({"a": a, "b": b})["y"] for a, b in ((1, 1), (1, 3), (2, 3))] == [(), (3,), (2, 3)]


def test_a_newer_version_is_refused(path):
    path.write_bytes(path.read_bytes().replace(b"engine 1 ", b"engine 2 "))
    with pytest.raises(InputError, match=r"model\.se.*newer"):
        load_engine(path)


def test_damage_is_always_seen(path):
    rng, whole = random.Random(0), path.read_bytes()
    for _ in range(300):
        at = rng.randrange(len(whole))
        flipped = bytes([whole[at] ^ rng.randrange(1, 256)])
        path.write_bytes(whole[:at] + rng.choice([b"", whole[at + 1 :], flipped + whole[at + 1 :]]))
        with pytest.raises(InputError, match=r"model\.se"):
            load_engine(path)


def mutated(item, rng):
    if not isinstance(item, list | dict) or not item or rng.random() < 0.15:
        return rng.choice([None, -1, 0, 3, 10**6, 0.5, "__import__", [], {}, [0], "real_cast", "is_zero"])
    key = rng.choice(list(item) if isinstance(item, dict) else range(len(item)))
    item[key] = mutated(item[key], rng)
    return item


def test_nonsense_with_a_good_checksum_does_not_crash(path):
    rng, body, refused = random.Random(0), path.read_bytes().split(b"\n", 1)[1], 0
    for _ in range(1000):
        text = json.dumps(mutated(json.loads(body), rng))
        path.write_text(f"harness-shape-engine 1 {hashlib.sha256(text.encode()).hexdigest()}\n{text}")
        try:
            load_engine(path).at({"batch": 2, "seq": 3})
        except InputError:
            refused += 1
    assert refused > 500
