"""Shape rules and costs for operators that the standard lacks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import onnx_ir as ir

from harness.errors import describe
from harness.shapes.algebra import Dim, Expr
from harness.shapes.call import BlockedError, Call, ShapeError
from harness.shapes.rules.table import Rule, outputs_of
from harness.shapes.tensor import Tensor


class Cost(NamedTuple):
    macs: Dim
    other: Dim  # Arithmetic that is no multiply-accumulate.


@dataclass(frozen=True)
class CustomOperator:
    rule: Rule
    macs: Callable[[Call], Dim] | None
    other: Callable[[Call], Dim] | None

    def infer(self, call: Call) -> Sequence[Tensor]:
        call.repeatable = False  # The rule may look at the node itself.
        try:
            outputs = [_checked(call, tensor) for tensor in outputs_of(self.rule(call))]
        except (ShapeError, BlockedError):
            raise
        except Exception as error:
            raise call.error(f"its registered shape rule failed: {describe(error)}") from error
        if len(outputs) < len(call.node.outputs):
            raise call.error(f"it has {len(call.node.outputs)} outputs, but its rule gives {len(outputs)}")
        return outputs


# By domain and name. To reach another process, update its table with a cloudpickled copy of this one.
CUSTOM_OPERATORS: dict[tuple[str, str], CustomOperator] = {}


def operator(
    name: str,
    domain: str = "",
    *,
    macs: Callable[[Call], Dim] | None = None,
    other: Callable[[Call], Dim] | None = None,
) -> Callable[[Rule], Rule]:
    """Register the decorated function, from a Call to its output Tensors, as an operator's shape rule.

    `macs` and `other` count its multiply-accumulates and its other arithmetic, from the same Call.
    """

    def register(rule: Rule) -> Rule:
        CUSTOM_OPERATORS["" if domain == "ai.onnx" else domain, name] = CustomOperator(rule, macs, other)
        return rule

    return register


def custom_cost(call: Call) -> Cost | None:
    """The registered cost of a node; None if there is none, or it needs the dims of an unknown input."""
    custom = CUSTOM_OPERATORS.get((call.node.domain, call.node.op_type))
    if custom is None or (custom.macs is None and custom.other is None):
        return None
    try:
        return Cost(*(0 if count is None else _dim(count(call)) for count in (custom.macs, custom.other)))
    except BlockedError:
        return None
    except Exception as error:
        raise call.error(f"its registered cost failed: {describe(error)}") from error


def _checked(call: Call, tensor: Tensor) -> Tensor:
    """The type and dims alone: a rule that hands back an input says nothing about the output's contents."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"it must return Tensors, such as call.like(0, dims), not {tensor!r}")
    dims = tensor.dims and tuple(call.fresh() if dim is None else call.size(_dim(dim)) for dim in tensor.dims)
    dtype = None if tensor.dtype is None else ir.DataType(tensor.dtype)
    return Tensor(dtype, None if dims is None else tuple(dims))


def _dim(value: object) -> Dim:
    if isinstance(value, Expr):
        return value
    if isinstance(value, Integral):
        return int(value)
    raise TypeError(f"{value!r} is not a whole number or a dim")
