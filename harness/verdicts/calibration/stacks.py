"""Models made of equal blocks, so that more blocks are a slowdown of known size."""

from pathlib import Path

import numpy as np
import onnx

from harness.timing import Subject, write_feeds

# Each kind: the shape that flows through it, a block from {x} to {y}, and the shapes of its weights.
# Blocks share weights: more of them must add work alone, and not push the model out of a cache.
_KINDS: dict[str, tuple[list[int], str, dict[str, list[int]]]] = {
    "dense": ([24, 256], "{y}m = MatMul({x}, w)\n {y} = Tanh({y}m)", {"w": [256, 256]}),
    "conv": (
        [1, 32, 20, 20],
        "{y}c = Conv<pads=[1,1,1,1]>({x}, w)\n {y} = Tanh({y}c)",
        {"w": [32, 32, 3, 3]},
    ),
    "attention": (
        [64, 64],
        """{y}q = MatMul({x}, w)
        {y}s = Gemm<transB=1, alpha=0.125>({y}q, {x})
        {y}p = Softmax({y}s)
        {y}v = Gemm({y}p, {x}, {x})
        {y} = LayerNormalization({y}v, scale)""",
        {"w": [64, 64], "scale": [64]},
    ),
    "lstm": (
        [24, 1, 64],
        "{y}h = LSTM<hidden_size=64>({x}, w, r, b)\n {y} = Squeeze({y}h, axis)",
        {"w": [1, 256, 64], "r": [1, 256, 64], "b": [1, 512]},
    ),
}
KINDS = tuple(_KINDS)


def write_stack(kind: str, blocks: int, path: Path) -> Subject:
    """Write the model and its feeds. The file holds its own name, so no two files are equal."""
    shape, block, weights = _KINDS[kind]
    body = "\n".join(block.format(x=f"h{index}", y=f"h{index + 1}") for index in range(blocks))
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 17]>
        stack (float{shape} h0) => (float{shape} h{blocks}) <int64[1] axis = {{1}}> {{ {body} }}"""
    )
    random = np.random.default_rng(0)
    for name, dims in weights.items():
        # Large enough that values never fade into denormals, which are slow.
        spread = 2 / np.sqrt(np.prod(dims[1:]) if kind == "conv" else dims[-1])
        array = random.normal(0, spread, dims).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    model.doc_string = path.name
    onnx.save(model, path)
    feeds = {"h0": random.standard_normal(shape).astype(np.float32)}
    return Subject(path, write_feeds(feeds, path.with_suffix(".npz")))
