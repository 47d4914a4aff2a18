"""Operators that fold axes away, and losses."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from harness.shapes.algebra import Expr
from harness.shapes.call import Call
from harness.shapes.rules import arithmetic
from harness.shapes.rules.table import rule
from harness.shapes.tensor import FLOAT_BITS, INT64, Dims, Tensor

_FOLDS = {"ReduceSum": "Add", "ReduceProd": "Mul", "ReduceMin": "Min", "ReduceMax": "Max"}


@rule(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare"
)
def reduction(call: Call) -> Tensor:
    x, listed = call.input(0), call.listed("axes", 1)
    if not listed and call.attribute("noop_with_empty_axes"):
        return call.like(0)
    keep = call.attribute("keepdims", 1)
    if x.dims is None and not listed and not keep:
        return Tensor(x.dtype, ())
    source = call.dims(0)
    if listed and any(isinstance(axis, Expr) for axis in listed):
        rank = len(source) if keep else len(source) - len(listed)
        return call.like(0, [1 if keep and source[axis] == 1 else call.fresh() for axis in range(rank)])
    axes = sorted({call.axis(axis, len(source)) for axis in listed or range(len(source))}) if source else []
    return Tensor(x.dtype, _reduced(source, axes, keep), _folded(call, x, axes))


def _reduced(dims: Dims, axes: Sequence[int], keep: bool) -> Dims:
    return tuple(1 if axis in axes else dim for axis, dim in enumerate(dims) if keep or axis not in axes)


def _folded(call: Call, x: Tensor, axes: list[int]) -> tuple[Any, ...] | None:
    op = _FOLDS.get(call.node.op_type)
    if (
        op is None
        or x.values is None
        or (x.dtype in FLOAT_BITS and op in ("Add", "Mul") and len(x.values) > 2)
    ):
        return None  # The order in which floats are added is the runtime's own.
    if not x.values:
        return (int(op == "Mul"),) if x.dims == (0,) and x.dtype == INT64 and op in ("Add", "Mul") else None
    array = np.moveaxis(x.array(), axes, range(len(axes)))
    columns = array.reshape(-1, int(np.prod(array.shape[len(axes) :]))).T
    values = tuple(reduce(partial(arithmetic.compute, call, op, x.dtype), column) for column in columns)
    return None if None in values else values


@rule("ArgMax ArgMin")
def arg_extreme(call: Call) -> Tensor:
    dims = call.dims(0)
    axis = call.axis(call.attribute("axis", 0), len(dims))
    return Tensor(INT64, _reduced(dims, [axis], call.attribute("keepdims", 1)))


@rule("Det")
def determinant(call: Call) -> Tensor:
    return call.like(0, call.dims(0)[:-2])


@rule("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(call: Call) -> Sequence[Tensor]:
    scores, labels = call.input(0).dims, call.input(1).dims
    if scores is not None and labels is not None:
        labels = tuple(map(call.same, (scores[0], *scores[2:]), call.dims(1, len(scores) - 1)))
    each = call.attribute("reduction", "mean") == "none"
    return Tensor(call.input(0).dtype, labels if each else ()), call.like(0)
