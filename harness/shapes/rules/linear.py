"""Matrix products, Einsum and recurrent layers."""

from collections import Counter
from collections.abc import Sequence

from harness.shapes.algebra import Dim
from harness.shapes.call import Call
from harness.shapes.rules.broadcasting import broadcast, broadcast_dim, broadcast_onto
from harness.shapes.rules.table import rule
from harness.shapes.tensor import FLOAT, INT32, Dims, Tensor


def _product_dims(call: Call, a: Dims, b: Dims) -> Dims:
    if not a or not b:
        raise call.error("it cannot multiply a scalar")
    call.same(a[-1], b[-2] if len(b) > 1 else b[0], "inner dims")
    return (*broadcast(call, (a[:-2], b[:-2])), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


@rule("MatMul", microsoft="GemmFastGelu")
def matmul(call: Call) -> Tensor:
    return Tensor(call.same_type(call.inputs), _product_dims(call, call.dims(0), call.dims(1)))


@rule("MatMulInteger", microsoft="MatMulInteger16")
def integer_matmul(call: Call) -> Tensor:
    return Tensor(INT32, _product_dims(call, call.dims(0), call.dims(1)))


@rule("QLinearMatMul")
def quantized_matmul(call: Call) -> Tensor:
    return call.like(7, _product_dims(call, call.dims(0), call.dims(3)))


@rule(microsoft="DynamicQuantizeMatMul MatMulIntegerToFloat")
def scaled_matmul(call: Call) -> Tensor:
    return call.like(2, _product_dims(call, call.dims(0), call.dims(1)))


@rule(microsoft="FusedMatMul FusedMatMulActivation TransposeMatMul")
def fused_matmul(call: Call) -> Tensor:
    operands = []
    for index, side in enumerate("AB"):
        dims = call.dims(index)
        if call.attribute(f"transBatch{side}") and len(dims) > 2:
            dims = (*dims[1:-1], dims[0], dims[-1])
        if call.attribute(f"trans{side}") and len(dims) > 1:
            dims = (*dims[:-2], dims[-1], dims[-2])
        operands.append(dims)
    return call.like(0, _product_dims(call, *operands))


@rule(microsoft="MatMulNBits MatMulBnb4")
def packed_matmul(call: Call) -> Tensor:
    weight = (call.attributes["K"], call.attributes["N"])
    return call.like(
        0, _product_dims(call, call.dims(0), weight if call.attribute("transB", 1) else weight[::-1])
    )


def _gemm_dims(call: Call, second: int, bias: int) -> Dims:
    b = call.dims(second, 2)
    if not call.node.domain and call.opset >= 29:
        a = call.dims(0)
    elif len(given := call.input(0).dims or ()) == 1:  # onnxruntime takes a vector as a row.
        a = (1, *given)
    else:
        a = call.dims(0, 2)
    if call.attribute("transA"):
        a = (*a[:-2], *a[-2:][::-1])
    dims = _product_dims(call, a, b[::-1] if call.attribute("transB") else b)
    if call.has(bias):
        broadcast_onto(call, call.input(bias).dims, dims)
    return dims


@rule("Gemm", microsoft="FusedGemm")
def gemm(call: Call) -> Tensor:
    return call.like(0, _gemm_dims(call, second=1, bias=2))


@rule(microsoft="QGemm")
def quantized_gemm(call: Call) -> Tensor:
    return Tensor(call.input(8).dtype if call.has(8) else FLOAT, _gemm_dims(call, second=3, bias=6))


@rule(microsoft="CDist")
def distances(call: Call) -> Tensor:
    return call.like(0, _product_dims(call, call.dims(0, 2), call.dims(1, 2)[::-1]))


@rule("Einsum")
def einsum(call: Call) -> Tensor:
    left, arrow, right = "".join(call.attributes["equation"].split()).replace("...", ".").partition("->")
    terms = left.split(",")
    if len(terms) != len(call.inputs):
        raise call.error(f"its equation has {len(terms)} operands, but it has {len(call.inputs)} inputs")
    sizes: dict[str, Dim] = {}
    batch: Dims = ()
    for index, term in enumerate(terms):
        before, dots, after = term.partition(".")
        dims = call.dims(index, None if dots else len(term))
        end = len(dims) - len(after)
        batch = broadcast(call, (batch, dims[len(before) : end]))
        for letter, dim in zip(before + after, dims[: len(before)] + dims[end:], strict=True):
            sizes[letter] = broadcast_dim(call, sizes.get(letter, 1), dim)
    if not arrow:
        right = "." + "".join(
            sorted(letter for letter, n in Counter(left).items() if n == 1 and letter in sizes)
        )
    dims = tuple(dim for letter in right for dim in (batch if letter == "." else (sizes[letter],)))
    return Tensor(call.same_type(call.inputs), dims)


@rule("GRU LSTM RNN", microsoft="DynamicQuantizeLSTM")
def recurrent(call: Call) -> Sequence[Tensor]:
    batch_first, quantized = call.attribute("layout", 0), bool(call.node.domain)
    steps, batch, width = call.dims(0, 3)
    if batch_first:
        steps, batch = batch, steps
    call.same(width, call.dims(1, 3)[1 if quantized else 2], "input widths")
    hidden = call.attribute("hidden_size") or call.dims(2, 3)[1 if quantized else 2]
    directions = 2 if call.attribute("direction") == "bidirectional" else 1
    for index, axis in ((4, 0), (5, int(not batch_first)), (6, int(not batch_first))):
        if call.has(index) and (given := call.input(index).dims):
            batch = call.same(batch, given[axis], "batch sizes")
    state = call.like(0, (batch, directions, hidden) if batch_first else (directions, batch, hidden))
    each_step = (batch, steps, directions, hidden) if batch_first else (steps, directions, batch, hidden)
    return call.like(0, each_step), state, state
