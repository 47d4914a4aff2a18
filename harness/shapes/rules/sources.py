"""Operators that make tensors from attributes, shapes or counts."""

import onnx_ir as ir

from harness.shapes.algebra import (
    Dim,
    Expr,
    bounds,
    ceil_divide,
    equal,
    is_known,
    maximum,
    negate,
    product,
    provably_at_most,
    reals,
)
from harness.shapes.call import BlockedError, Call
from harness.shapes.rules import arithmetic
from harness.shapes.rules.elementwise import element_type
from harness.shapes.rules.table import rule
from harness.shapes.tensor import (
    FLOAT,
    FLOAT_BITS,
    INT32,
    INT64,
    MOST_COMPUTED,
    MOST_VALUES,
    Tensor,
    from_constant,
    small_size,
)

_CONSTANT_TYPES = {"int": INT64, "float": FLOAT, "string": ir.DataType.STRING}


@rule("Constant")
def constant(call: Call) -> Tensor:
    ((name, value),) = call.attributes.items()
    kind = name.removeprefix("value_").removesuffix("s")
    if kind not in _CONSTANT_TYPES:
        raise BlockedError("sparse constants are not read")
    values = tuple(value) if name.endswith("s") else (value,)
    dims = (len(values),) if name.endswith("s") else ()
    if kind == "string" or len(values) > MOST_VALUES:
        return Tensor(_CONSTANT_TYPES[kind], dims)
    if kind == "float":
        values = tuple(reals.apply("real_cast", 32, each) for each in values)
    return Tensor(_CONSTANT_TYPES[kind], dims, values)


@rule("Shape")
def shape(call: Call) -> Tensor:
    dims = call.input(0).dims
    if dims is None:
        return Tensor(INT64, (call.fresh(kind="unresolved"),))
    dims = dims[call.attribute("start") : call.attribute("end")]
    return Tensor(INT64, (len(dims),), dims)


@rule("Size")
def size(call: Call) -> Tensor:
    dims = call.input(0).dims
    return Tensor(INT64, (), None if dims is None else (product(dims),))


@rule("ConstantOfShape")
def constant_of_shape(call: Call) -> Tensor:
    dims = tuple(map(call.size, call.integers(0)))
    fill = (
        from_constant(call.attributes["value"]) if "value" in call.attributes else Tensor(FLOAT, (), (0.0,))
    )
    count = small_size(dims)
    if fill.values is None or count is not None:
        return Tensor(fill.dtype, dims, fill.values and fill.values * (count or 0))
    whole = float(fill.values[0]).is_integer() and all(bounds(dim)[0] > 0 for dim in dims)
    return Tensor(fill.dtype, dims, span=(int(fill.values[0]),) * 2 if whole else None)


@rule("RandomNormal RandomUniform")
def random(call: Call) -> Tensor:
    return Tensor(element_type(call, "dtype", FLOAT), tuple(call.attributes["shape"]))


@rule("Multinomial")
def multinomial(call: Call) -> Tensor:
    return Tensor(element_type(call, "dtype", INT32), (call.dims(0, 2)[0], call.attribute("sample_size", 1)))


@rule("Range", microsoft="Range")
def range_(call: Call) -> Tensor:
    dtype = call.same_type(call.inputs)
    if dtype is None or not dtype.is_integer():
        return Tensor(dtype, (_real_count(call, dtype),))
    (start,), (limit,) = call.integers(0), call.integers(1)
    (step,) = call.integers(2) if call.has(2) else (1,)
    call.require(negate(equal(step, 0)), "its step is 0")
    count = maximum(ceil_divide(limit - start, step), 0)
    if not is_known(count) and isinstance(count, Expr) and count.op == "max":
        count = call.scope.inference.size_for(call, count)
    if isinstance(count, int) and count <= MOST_COMPUTED:
        return Tensor(dtype, (count,), tuple(start + index * step for index in range(count)))
    last = start + (count - 1) * step
    span = (
        (start, last) if provably_at_most(0, step) else (last, start) if provably_at_most(step, 0) else None
    )
    return Tensor(dtype, (count,), span=span)


def _real_count(call: Call, dtype: ir.DataType | None) -> Dim:
    operands = [call.input(index).values for index in range(2)] + [
        call.input(2).values if call.has(2) else (1.0,)
    ]
    known = [values[0] for values in operands if values]
    if dtype not in FLOAT_BITS or len(known) < 3:
        return call.fresh()
    start, limit, step = known
    length = reals.apply("real_subtract", 64, limit, start)
    count = reals.to_integer("ceil", reals.apply("real_divide", 64, length, step), call.assume_within)
    return maximum(count, 0)


@rule("OneHot")
def one_hot(call: Call) -> Tensor:
    dims, depth = call.dims(0), call.input(1)
    count = depth.values and arithmetic.cast(call, depth.values[0], depth.dtype, INT64)
    axis = call.axis(call.attribute("axis", -1), len(dims) + 1)
    return call.like(
        2, (*dims[:axis], call.size(count) if isinstance(count, int | Expr) else call.fresh(), *dims[axis:])
    )


@rule("BlackmanWindow HammingWindow HannWindow")
def window(call: Call) -> Tensor:
    return Tensor(element_type(call, "output_datatype", FLOAT), (call.size(call.integers(0)[0]),))


@rule("MelWeightMatrix")
def mel_weight_matrix(call: Call) -> Tensor:
    bins, length = call.size(call.integers(0)[0]), call.size(call.integers(1)[0])
    return Tensor(element_type(call, "output_datatype", FLOAT), (length // 2 + 1, bins))
