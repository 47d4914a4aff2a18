"""Finding a pattern, written as a Python expression, among a graph's nodes.

    Mul(x, Sigmoid(x))     a call is a node, and a name is any value: the same one wherever it stands
    com.example.Op(x)      an operator of another domain
    Pow(x, 2)              a number is a constant with one element
    Softmax(x, axis=-1)    an attribute; a name binds it. Those left out must have their defaults
    Conv(x, ...)           any further inputs and attributes
    (d := Sub(x, m))       names a node's output
    Pow(d, 2) | Mul(d, d)  either

The two inputs of a commutative operator match in either order.
"""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
import onnx_ir as ir

from harness.errors import InputError, suggest
from harness.passes.fingerprints import default_attributes
from harness.passes.rules.rewriter import Rewriter

_COMMUTATIVE = ("Add", "Mul", "And", "Or", "Xor", "Equal", "Max", "Min", "Sum")
# Files hold numbers such as the root of 2 to six or seven digits.
_DIGITS = 2e-6


@dataclass(frozen=True)
class Found:
    names: dict[str, Any]
    nodes: tuple[ir.Node, ...] = ()


@dataclass(frozen=True)
class Name:
    name: str
    term: "Term | None" = None


@dataclass(frozen=True)
class Operation:
    domain: str
    op_type: str
    inputs: tuple["Term", ...]
    attributes: dict[str, Any]  # A Name, or the value that it must have.
    is_open: bool


@dataclass(frozen=True)
class Either:
    options: tuple["Term", ...]


Term = Name | Operation | Either | float


def parse(text: str) -> Term:
    try:
        return _term(ast.parse(f"({text}\n)", mode="eval").body)
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"cannot read the pattern {text!r}: {error}") from error


def roots(term: Term | None) -> list[Operation]:
    """The operations that a match can end in."""
    if isinstance(term, Either):
        return [root for option in term.options for root in roots(option)]
    if isinstance(term, Name) and term.term is not None:
        return roots(term.term)
    if isinstance(term, Operation):
        return [term]
    raise InputError("a pattern must end in an operator, as Relu(x) does")


def matches(term: Term, value: ir.Value | None, found: Found, rewriter: Rewriter) -> Iterator[Found]:
    """Every way in which `value` fits `term`, given what is `found` so far."""
    if value is None:
        return
    if isinstance(term, Operation):
        yield from _operation_matches(term, value, found, rewriter)
    elif isinstance(term, Either):
        for option in term.options:
            yield from matches(option, value, found, rewriter)
    elif isinstance(term, Name):
        if found.names.get(term.name, value) is value:
            found = Found({**found.names, term.name: value}, found.nodes)
            yield from [found] if term.term is None else matches(term.term, value, found, rewriter)
    elif (tensor := rewriter.tensor(value)) is not None and tensor.size == 1:
        array = tensor.numpy()
        is_float = tensor.dtype.is_floating_point()
        if _is_close(array.item(), array.dtype.type(term).item()) if is_float else array.item() == term:
            yield found


def _operation_matches(term: Operation, value: ir.Value, found: Found, rewriter: Rewriter) -> Iterator[Found]:
    node = value.producer()
    if node is None or node.op_type != term.op_type or node.domain != term.domain or value.index():
        return
    count = len(term.inputs)
    if len(node.inputs) < count or (not term.is_open and any(node.inputs[count:])):
        return
    if (names := _attributes_bound(term, node, found.names, rewriter)) is None:
        return
    found = Found(names, (*found.nodes, node))
    swaps = count == len(node.inputs) == 2 and node.op_type in _COMMUTATIVE and not node.domain
    for inputs in (node.inputs, node.inputs[::-1]) if swaps else (node.inputs,):
        if not _number_adds_dims(term, inputs, rewriter):
            yield from _all_match(term.inputs, inputs, found, rewriter)


def _all_match(
    terms: Sequence[Term], values: Sequence[ir.Value | None], found: Found, rewriter: Rewriter
) -> Iterator[Found]:
    if not terms:
        yield found
        return
    for further in matches(terms[0], values[0], found, rewriter):
        yield from _all_match(terms[1:], values[1:], further, rewriter)


def _number_adds_dims(term: Operation, inputs: Sequence[ir.Value | None], rewriter: Rewriter) -> bool:
    """Whether a constant that stands for a number could raise the rank of the result."""
    ranks: dict[bool, int] = {True: 0, False: 0}
    if any(isinstance(each, float) for each in term.inputs):
        for each, value in zip(term.inputs, inputs, strict=False):
            is_number = isinstance(each, float)
            ranks[is_number] = max(ranks[is_number], rewriter.facts.rank(value) or 0)
    return ranks[True] > ranks[False]


def _attributes_bound(
    term: Operation, node: ir.Node, names: dict[str, Any], rewriter: Rewriter
) -> dict[str, Any] | None:
    if not node.attributes and not term.attributes:
        return names
    if any(each.is_ref() for each in node.attributes.values()):
        return None
    defaults = {name: each.value for name, each in default_attributes(node, rewriter.opset(node)).items()}
    actual = {**defaults, **{name: each.value for name, each in node.attributes.items()}}
    wanted = term.attributes if term.is_open else {**dict.fromkeys(actual), **defaults, **term.attributes}
    names = dict(names)
    for name, expected in wanted.items():
        if isinstance(expected, Name):
            expected = names.setdefault(expected.name, actual.get(name))
        if not _is_close(actual.get(name), expected):
            return None
    return names


def _is_close(actual: Any, expected: Any) -> bool:
    if isinstance(actual, float) and isinstance(expected, int | float):
        return math.isclose(actual, expected, rel_tol=_DIGITS)
    if isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        return len(actual) == len(expected) and all(map(_is_close, actual, expected))
    return bool(actual == expected)


def _term(tree: ast.expr) -> Term:
    match tree:
        case ast.Name(name):
            return Name(name)
        case ast.NamedExpr(ast.Name(name), inner):
            return Name(name, _term(inner))
        case ast.BinOp(left, ast.BitOr(), right):
            return Either((_term(left), _term(right)))
        case ast.Call(function, arguments, keywords):
            domain, _, op_type = ast.unparse(function).rpartition(".")
            if not domain and not onnx.defs.has(op_type):
                known = {each.name for each in onnx.defs.get_all_schemas()}
                raise ValueError(f"there is no operator {op_type!r}; {suggest(op_type, known)}")
            given = [each for each in arguments if ast.unparse(each) != "..."]
            attributes = {
                str(each.arg): Name(each.value.id)
                if isinstance(each.value, ast.Name)
                else ast.literal_eval(each.value)
                for each in keywords
            }
            return Operation(
                domain, op_type, tuple(map(_term, given)), attributes, len(given) < len(arguments)
            )
        case ast.Constant(int() | float()) | ast.UnaryOp():
            return float(ast.literal_eval(tree))
    raise ValueError(f"{ast.unparse(tree)!r} is no operator, name or number")
