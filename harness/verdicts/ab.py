"""The latency verdict for any two model files."""

import filecmp
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.graph.inputs import GraphInput, InputShapes, Point, free_dims, graph_inputs
from harness.graph.loading import external_files, load
from harness.runtime.settings import Settings
from harness.store.status import Status
from harness.timing import Subject, Timer, TimerFailure, write_feeds
from harness.timing.environments import python_with
from harness.verdicts.explaining import explain_slowdown
from harness.verdicts.measuring import Budget, measure
from harness.verdicts.records import OperatorChange
from harness.verdicts.statistics import DEFAULT_GATE, IDENTICAL, Latency, Verdict
from harness.zoo.feeds import Feeder


@dataclass(frozen=True)
class Conditions:
    point: Point = field(default_factory=dict)
    inputs: InputShapes = field(default_factory=dict)
    feeds: Path | None = None  # An .npz file with an array for each input.
    settings: Settings = field(default_factory=Settings)
    runtimes: tuple[str | None, str | None] = (None, None)  # Versions of onnxruntime; None: this one.


@dataclass(frozen=True)
class Duel(Latency):
    gate: float
    point: dict[str, int]
    base_ms: float | None = None
    head_ms: float | None = None
    structure: str | None = None
    operators: list[OperatorChange] = field(default_factory=list)


def ab(
    a: Path,
    b: Path,
    conditions: Conditions = Conditions(),
    gate: float = DEFAULT_GATE,
    seconds: float | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> Duel:
    """B against A. Raises TimerFailure if one of them crashes, hangs or runs out of memory."""
    if not 0 < gate < 1:
        raise InputError(f"a gate is a share between 0 and 1, such as 0.02 for 2%, not {gate:g}")
    with subjects(a, b, conditions, say) as (base, head, point), Timer() as timer:
        if base.python == head.python and _equal_bytes(a, b):
            return Duel(**asdict(IDENTICAL), gate=gate, point=point)
        try:
            measured = measure(timer, base, head, gate, budget=Budget(seconds))
        except TimerFailure as error:
            cause = f"{a if error.side == 'a' else b}: {error.cause}"
            if error.status == Status.FAILED:
                raise InputError(cause) from None
            raise TimerFailure(error.side, error.status, cause) from None
        slower = measured.latency.verdict == Verdict.SLOWER
        operators, structure = (
            explain_slowdown(timer, base, head, measured.milliseconds) if slower else ([], None)
        )
    base_ms, head_ms = measured.milliseconds
    found: dict[str, Any] = {
        "base_ms": base_ms,
        "head_ms": head_ms,
        "structure": structure,
        "operators": operators,
    }
    return Duel(**asdict(measured.latency) | found, gate=gate, point=point)


@contextmanager
def subjects(
    a: Path, b: Path, conditions: Conditions, say: Callable[[str], None]
) -> Iterator[tuple[Subject, Subject, dict[str, int]]]:
    """Two files with feeds at one point, which is that of A. Where B's inputs are A's, so are its feeds."""
    point, feeds = _feeds(a, conditions, conditions.point)
    their_feeds = feeds
    if not all(_fits(feeds.get(each.name), each) for each in graph_inputs(load(b))):
        known = free_dims(graph_inputs(load(b), conditions.inputs))
        _, their_feeds = _feeds(b, conditions, {dim: size for dim, size in point.items() if dim in known})
        ours, theirs = ([list(array.shape) for array in each.values()] for each in (feeds, their_feeds))
        say(f"the inputs differ, so each model gets its own: of shapes {ours} for A and {theirs} for B")
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        base, head = (
            Subject(
                path, write_feeds(arrays, Path(folder, name)), conditions.settings, python_with(version, say)
            )
            for path, arrays, name, version in zip(
                (a, b), (feeds, their_feeds), ("a.npz", "b.npz"), conditions.runtimes, strict=True
            )
        )
        yield base, head, point


def _feeds(path: Path, conditions: Conditions, point: Point) -> tuple[dict[str, int], dict[str, Any]]:
    model = load(path)
    try:
        recorded = {
            each.name: {"file": str(conditions.feeds)} for each in graph_inputs(model) if conditions.feeds
        }
        feeder = Feeder(model, conditions.inputs, recorded)
        sizes = feeder.complete(point)
        return sizes, feeder(sizes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _fits(array: Any, wanted: GraphInput) -> bool:
    dtype = wanted.value.dtype
    if array is None or dtype is None or not (array.dtype == dtype.numpy() or dtype.is_string()):
        return False
    dims = array.shape if wanted.dims is None else wanted.dims
    sizes = zip(dims, array.shape, strict=False)
    return len(dims) == array.ndim and all(isinstance(dim, str) or dim == size for dim, size in sizes)


def _equal_bytes(a: Path, b: Path) -> bool:
    return filecmp.cmp(a, b, shallow=False) and all(
        filecmp.cmp(a.parent / name, b.parent / name, shallow=False) for name in external_files(load(a))
    )
