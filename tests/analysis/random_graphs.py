"""Seeded graphs over x[b, n, 16], full of views, broadcasts, captures and sizes that shrink as n grows."""

import random

import numpy as np

from tests.hard_cases import parse

RANGES = {"b": (1, 3), "n": (1, 11)}

# How torch exports `x.squeeze(0)`.
SQUEEZE_IF_ONE = """g (float[n,16] x) => (float[?] y) {
    rows = Shape<end=1>(x) single = Equal(rows, one)
    squeezed = If(single) <then_branch = yes () => (float[] a) { a = Squeeze(x, zero) },
                           else_branch = no () => (float[] b) { b = Identity(x) }>
    negated = Neg(squeezed) flat = Neg(one) y = Reshape(negated, flat)
}"""


class _Writer:
    def __init__(self, rng):
        self.rng, self.count = rng, 0

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def block(self, values, length, depth):
        """Text that adds to `values`, all of which are [b, n, 16]."""
        lines = []
        for _ in range(length):
            a, b = self.rng.choice(values[-3:]), self.rng.choice(values)
            out, t, u, v = (self.name() for _ in range(4))
            choices = [
                f"{out} = {self.rng.choice(['Relu', 'Tanh', 'Softmax', 'Identity'])}({a})",
                f"{out} = {self.rng.choice(['Add', 'Sub', 'Max'])}({a}, {b})",
                f"{out} = Sum({a}, {b}, {a})",
                f"{out} = MatMul({a}, w)",
                f"{t} = ReduceMean({a}, one) {out} = Sub({t}, {b})",
                f"{t} = Flatten({a}) {u} = Sigmoid({t}) {v} = Shape({b}) {out} = Reshape({u}, {v})",
                f"{t} = Shape({a}) {u} = Flatten({b}) {out} = Reshape({u}, {t})",
                f"{t} = Transpose<perm=[0,2,1]>({a}) {u} = MatMul({b}, {t}) "
                f"{v} = Softmax({u}) {out} = MatMul({v}, {a})",
                f"{t} = Cast<to=11>({a}) {u} = Neg({t}) {out} = Cast<to=1>({u})",
                f"{t} = Concat<axis=2>({a}, {b}) "
                f"{u}, {v} = Split<axis=2, num_outputs=2>({t}) {out} = Tanh({v})",
                # n * (12 - n) rows: largest in the middle of the range.
                f"{t} = Tile({a}, rest) {u} = Abs({t}) {v} = ReduceMax({u}, one) {out} = Add({v}, {b})",
            ]
            kind = self.rng.randrange(len(choices) + 3 * (depth < 2))
            nested = (self.branches, self.loop, self.scan)
            lines.append(
                choices[kind] if kind < len(choices) else nested[kind % 3](out, a, b, values, depth + 1)
            )
            values.append(out)
        return "\n".join(lines)

    def body(self, values, depth):
        values = list(values)
        return self.block(values, self.rng.randint(1, 3), depth), values[-1]

    def branches(self, out, a, b, values, depth):
        (first, x), (second, y) = self.body(values, depth), self.body(values, depth)
        return f"""{out} = If(flag) <then_branch = yes () => (float[b,n,16] {x}) {{ {first} }},
                                     else_branch = no () => (float[b,n,16] {y}) {{ {second} }}>"""

    def loop(self, out, a, b, values, depth):
        i, going, goes_on, p, q, swapped, other = (self.name() for _ in range(7))
        text, result = self.body([*values, q, p], depth)
        return f"""{out}, {other} = Loop(three, yes, {a}, {b}) <body = trip
            (int64 {i}, bool {going}, float[b,n,16] {p}, float[b,n,16] {q})
            => (bool {goes_on}, float[b,n,16] {result}, float[b,n,16] {swapped})
            {{ {goes_on} = Identity({going}) {swapped} = Identity({p}) {text} }}>"""

    def scan(self, out, a, b, values, depth):
        state, row, mixed, after, shown, stacked = (self.name() for _ in range(6))
        text, result = self.body([*values, mixed], depth)
        return f"""{out}, {stacked} = Scan({a}, {b}) <num_scan_inputs = 1, body = step
            (float[b,n,16] {state}, float[n,16] {row}) => (float[b,n,16] {after}, float[n,16] {shown})
            {{ {mixed} = Add({state}, {row}) {text} {after} = Tanh({result}) {shown} = Neg({row}) }}>"""


def random_graph(seed):
    rng = random.Random(seed)
    values = ["x"]
    text = _Writer(rng).block(values, rng.randint(3, 12), 0)
    outputs = ", ".join(
        f"float[b,n,16] {name}" for name in dict.fromkeys([values[-1], rng.choice(values[1:])])
    )
    return parse(
        f"""random (float[b,n,16] x, bool flag) => ({outputs}) {{
            rows = Shape<start=1, end=2>(x)
            left = Sub(twelve, rows)
            rest = Concat<axis=0>(one, left, one)
            {text}
        }}""",
        w=np.random.default_rng(seed).standard_normal((16, 16), np.float32) / 4,
        one=[1],
        twelve=[12],
        three=3,
        yes=True,
    )


def random_feeds(point, rng):
    x = rng.standard_normal((point["b"], point["n"], 16), np.float32)
    return {"x": x, "flag": np.array(rng.random() < 0.5)}
