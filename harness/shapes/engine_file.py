"""The `.se` file: a line with the format, its version and a checksum, then JSON. It holds data only."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

import onnx_ir as ir

from harness.errors import InputError, describe
from harness.files import replacing
from harness.shapes.algebra import Expr, Program, symbol
from harness.shapes.algebra.program import ON_DIMS, run
from harness.shapes.engine import Engine, Fork
from harness.shapes.findings import Blocker, Demand, Unknown
from harness.shapes.tensor import Tensor, small_size

VERSION = 1
_NAME = "harness-shape-engine"
_HEADER = re.compile(rf"{_NAME} (\d{{1,9}}) (\w+)\r?\n".encode())


def save_engine(engine: Engine, path: str | os.PathLike[str]) -> None:
    body = json.dumps(_document(engine), separators=(",", ":")).encode()
    with replacing(Path(path)) as draft:
        draft.write_bytes(f"{_NAME} {VERSION} {hashlib.sha256(body).hexdigest()}\n".encode() + body)


def _document(engine: Engine) -> dict[str, Any]:
    tensors, fork = engine.tensors, engine.fork
    program = Program(
        [
            *(each for tensor in tensors.values() for each in (*(tensor.dims or ()), *(tensor.values or ()))),
            *(demand.condition for demand in engine.conditions),
            *(unknown.at_most for unknown in engine.unknowns.values()),
            fork and fork.condition,
        ]
    )

    def slots(items: tuple[Any, ...] | None) -> list[int] | None:
        return None if items is None else [program.slot(each) for each in items]

    return {
        "ranges": engine.ranges,
        "symbols": [each.args for each in program.symbols],
        "constants": program.constants,
        "steps": program.steps,
        "tensors": {
            name: [each.dtype, slots(each.dims), slots(each.values)] for name, each in tensors.items()
        },
        "demands": [[program.slot(condition), *rest] for condition, *rest in engine.conditions],
        "unknowns": {name: [*rest, program.slot(most)] for name, (*rest, most) in engine.unknowns.items()},
        "blockers": engine.blockers,
        "fork": fork and [program.slot(fork.condition), _document(fork.then), _document(fork.otherwise)],
    }


def load_engine(path: str | os.PathLike[str]) -> Engine:
    """An engine that answers as the saved one did. It has no model."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    header = _HEADER.match(content)
    if header is None:
        raise InputError(f"{path}: not a shape engine file")
    if int(header[1]) != VERSION:
        age = "newer than" if int(header[1]) > VERSION else "unknown to"
        raise InputError(
            f"{path}: its version, {int(header[1])}, is {age} this harness, which reads {VERSION}"
        )
    body = content[header.end() :].rstrip()
    if hashlib.sha256(body).hexdigest().encode() != header[2]:
        raise InputError(f"{path}: damaged: the checksum does not match")
    try:
        return _engine(json.loads(body))
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path}: damaged: {describe(error)}") from error


def _engine(document: dict[str, Any]) -> Engine:
    ranges = {name: (int(low), int(high)) for name, (low, high) in document["ranges"].items()}
    start = [
        symbol(str(name), int(low), int(high), bool(known)) for name, low, high, known in document["symbols"]
    ]
    if any(isinstance(each, Expr) and each.known and each.args[0] not in ranges for each in start):
        raise ValueError("a symbol has no range")
    if not all(each is None or type(each) in (int, float) for each in document["constants"]):
        raise ValueError("a constant is not a number")
    slots = run(document["steps"], start + document["constants"], ON_DIMS)
    tensors = {name: _tensor(slots, *fields) for name, fields in document["tensors"].items()}
    # Rebuilding may simplify a demand to one that always holds.
    demands = [
        Demand(slots[at], node, by_model) for at, node, by_model in document["demands"] if slots[at] != 1
    ]
    unknowns = {
        name: Unknown(node, kind, slots[most]) for name, (node, kind, most) in document["unknowns"].items()
    }
    blockers = [Blocker(*map(str, fields)) for fields in document["blockers"]]
    if not all(isinstance(demand.condition, Expr) for demand in demands):
        raise ValueError("a demand is not a condition")
    engine = Engine(tensors, ranges, demands, unknowns, blockers)
    if document["fork"] is not None:
        slot, then, otherwise = document["fork"]
        engine.fork = Fork(slots[slot], _engine(then), _engine(otherwise))
    return engine


def _tensor(slots: list[Any], dtype: int | None, dims: list[int] | None, values: list[int] | None) -> Tensor:
    tensor = Tensor(
        None if dtype is None else ir.DataType(dtype),
        None if dims is None else tuple(slots[each] for each in dims),
        None if values is None else tuple(slots[each] for each in values),
    )
    if not all(isinstance(dim, int | Expr) for dim in tensor.dims or ()):
        raise ValueError("a dim is not a whole number")
    if values is not None and len(values) != small_size(tensor.dims):
        raise ValueError("a tensor's values do not fit its dims")
    return tensor
