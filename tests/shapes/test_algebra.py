"""The algebra against plain integers."""

import itertools
import math
import operator
import pickle
import random

import numpy as np
import pytest

from harness.shapes import algebra as a
from harness.shapes.algebra import reals

RANGES = {"x": (1, 9), "y": (0, 5), "z": (-3, 4)}
POINTS = [
    dict(zip(RANGES, sizes, strict=True))
    for sizes in itertools.product(*(range(low, high + 1) for low, high in RANGES.values()))
]
COLUMNS = {name: np.array([point[name] for point in POINTS]) for name in RANGES}
h, w = a.symbol("h", 1, 2**31 - 1), a.symbol("w", 1, 2**31 - 1)

OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (a.minimum, np.minimum),
    (a.maximum, np.maximum),
    (a.at_most, lambda p, q: 1 * (p <= q)),
    (a.equal, lambda p, q: 1 * (p == q)),
]
DIVISIONS = [
    (operator.floordiv, operator.floordiv),
    (operator.mod, operator.mod),
    (a.ceil_divide, lambda p, q: np.ceil(p / q).astype(int)),
    (a.truncating_divide, lambda p, q: np.trunc(p / q).astype(int)),
]


def random_dim(rng, depth):
    """A dim, and its values at all points as numpy works them out."""
    if depth == 0:
        name, number = rng.choice([*RANGES, None]), rng.randint(-4, 8)
        return (
            (a.symbol(name, *RANGES[name]), COLUMNS[name]) if name else (number, np.full(len(POINTS), number))
        )
    (p, ps), (q, qs) = random_dim(rng, depth - 1), random_dim(rng, rng.randrange(depth))
    kind = rng.random()
    if kind < 0.15:
        r, rs = random_dim(rng, rng.randrange(depth))
        test, tests = rng.choice(OPERATIONS[-2:])
        return a.choice(test(p, r), p, q), np.where(tests(ps, rs), ps, qs)
    if kind < 0.2:
        join, joins = rng.choice([(a.both, np.logical_and), (a.either, np.logical_or)])
        return join(a.at_most(p, 3), a.negate(a.at_most(q, p))), 1 * joins(ps <= 3, qs > ps)
    if kind < 0.5 and not (qs.all() and rng.random() < 0.5):
        q = rng.choice([2, 2, 3, 4, 6, -2])
        qs = np.full(len(POINTS), q)
    ours, theirs = rng.choice(DIVISIONS if kind < 0.5 else OPERATIONS)
    return ours(p, q), theirs(ps, qs)


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_keep_their_values_bounds_and_order(seed):
    rng = random.Random(seed)
    for _ in range(250):
        (dim, values), (other, others) = random_dim(rng, 4), random_dim(rng, 2)
        program = a.Program([dim])
        assert (program.on_arrays(COLUMNS)[program.roots[0]] == values).all(), dim
        index = rng.randrange(len(POINTS))
        assert a.evaluate(dim, POINTS[index]) == a.substitute(dim, POINTS[index]) == values[index], dim
        assert a.bounds(dim)[0] <= values.min() <= values.max() <= a.bounds(dim)[1], dim
        assert not a.provably_at_most(dim, other) or (values <= others).all(), (dim, other)
        assert not a.provably_at_most(int(values.min()) + 1, dim), dim
        assert not a.provably_at_most(dim, int(values.max()) - 1), dim


@pytest.mark.parametrize(
    ("dim", "text"),
    [
        (((h - 1) // 2 + 1 - 1) // 2 + 1, "(h + 3) // 4"),
        ((h * w * 12) // (4 * w), "3*h"),
        ((h * h + 3 * h + 2) // (h + 1), "h + 2"),
        (h + (7 - h % 7) % 7, "7*((h + 6) // 7)"),
        (a.maximum(a.maximum(h - 1, 0) - 2, 0), "max(h - 3, 0)"),
        (a.maximum(h, a.minimum(h, 512)), "h"),
        (a.minimum(h * w, w), "w"),
        (a.equal(a.minimum(h, 512), h), "h <= 512"),
        (a.choice(a.at_most(h, w), h, w), "min(h, w)"),
        (a.at_most(3, (h + 1) // 2), "h >= 5"),
        (a.maximum(a.maximum(h // 2, 1) // 2, 1), "max(h // 4, 1)"),
    ],
)
def test_simplifies(dim, text):
    assert str(dim) == text


def test_equal_structure_is_the_same_object():
    assert (h + w) * (h - w) is h * h - w * w
    assert all(pickle.loads(pickle.dumps(dim)) is dim for dim in (h, h // 2, a.minimum(h, 3) * w + 1))


def test_a_dim_is_neither_true_nor_false():
    with pytest.raises(TypeError, match="depends on the point"):
        bool(h - 1)


@pytest.mark.parametrize("rounding", ["floor", "ceil", "trunc", "round"])
@pytest.mark.parametrize("op", ["real_multiply", "real_divide", "real_add"])
def test_floats_round_as_float32_does(op, rounding):
    function = {"real_multiply": np.multiply, "real_divide": np.divide, "real_add": np.add}[op]
    for low, constant in itertools.product((-50, 2**23 - 150, 2**24 - 150), (0.7, 0.5, 1.5, 3, 1 / 3, 1, -2)):
        sizes = np.arange(low, low + 301)
        real = reals.apply("real_cast", 32, a.symbol("n", low, low + 300))
        dim = reals.to_integer(rounding, reals.apply(op, 32, real, float(np.float32(constant))))
        expected = getattr(np, rounding)(function(sizes.astype(np.float32), np.float32(constant)))
        program = a.Program([dim])
        assert (program.on_arrays({"n": sizes})[program.roots[0]] == expected.astype(int)).all(), dim


def test_depth_is_no_obstacle():
    dim, size = h, 1000
    for index in range(1500):
        dim, size = (dim * 3 + index) // 2 % 1009, (size * 3 + index) // 2 % 1009
    assert a.evaluate(dim, {"h": 1000}) == size
    assert len(str(dim)) <= 2000


def test_a_large_product_is_not_multiplied_out():
    names = [f"s{index}" for index in range(40)]
    dim = a.product(a.symbol(name, 1, 9) + 1 for name in names)
    assert a.evaluate(dim, dict.fromkeys(names, 2)) == math.prod([3] * 40)
