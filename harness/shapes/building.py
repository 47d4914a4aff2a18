"""From a model to its engine."""

from collections.abc import Sequence
from numbers import Integral

import onnx_ir as ir

from harness.errors import InputError, suggest
from harness.graph.inputs import DEFAULT_RANGE, GraphInput, InputShapes, Ranges, free_dims, graph_inputs
from harness.shapes.algebra import Dim, Expr, negate
from harness.shapes.call import LARGEST_DIM, ShapeError
from harness.shapes.demands import narrowed
from harness.shapes.engine import Engine, Fork
from harness.shapes.findings import Demand
from harness.shapes.inference import Inference, UnsortedError
from harness.shapes.limits import MOST_FORKS, check_structure


def shape_engine(model: ir.Model, ranges: Ranges | None = None, inputs: InputShapes | None = None) -> Engine:
    """Infer every shape. `ranges` are inclusive; `inputs` names or overrides the inputs' dims."""
    check_structure(model)
    given = graph_inputs(model, inputs)
    declared = _complete(ranges or {}, free_dims(given))
    try:
        return _Builder(model, given, declared).build({}, [])
    except UnsortedError:
        _sort(model)  # onnxruntime takes nodes in any order.
        return _Builder(model, given, declared).build({}, [])


class _Builder:
    def __init__(self, model: ir.Model, inputs: list[GraphInput], ranges: dict[str, tuple[int, int]]) -> None:
        self._model, self._inputs, self._ranges = model, inputs, ranges
        self._forks_left = MOST_FORKS

    def build(self, decided: dict[Dim, int], demanded: list[Demand]) -> Engine:
        """The engine for the points at which each condition in `decided` has the value given."""
        engine, undecided = self._infer(decided, demanded)
        if undecided is None or not self._forks_left:
            return engine
        self._forks_left -= 1
        cases: dict[int, Engine] = {}
        for value, condition in ((1, undecided.condition), (0, negate(undecided.condition))):
            assert isinstance(condition, Expr)
            try:
                cases[value] = self.build(
                    decided | {undecided.condition: value}, [*demanded, Demand(condition, undecided.node)]
                )
            except ShapeError:
                if value == 0 and not cases:
                    raise
        if len(cases) == 1:  # The model runs in one case only, which makes that a demand.
            return cases.popitem()[1]
        engine.fork = Fork(undecided.condition, cases[1], cases[0])
        return engine

    def _infer(self, decided: dict[Dim, int], demanded: list[Demand]) -> tuple[Engine, Demand | None]:
        inference = Inference(self._model, self._ranges, decided)
        root = inference.run(self._inputs)
        # Knowing that an image is large enough for its windows rules out empty and negative dims.
        if tighter := narrowed(list(inference.findings.demands.values()), self._ranges):
            ranges = self._ranges | {name: limits for name, (limits, _) in tighter.items()}
            inference = Inference(self._model, ranges, decided)
            root = inference.run(self._inputs)
        findings = inference.findings
        demands = [*demanded, *(demand for _, demand in tighter.values()), *findings.demands.values()]
        checkable = [demand for demand in demands if demand.condition.known]
        tensors = {name: tensor for value, tensor in root.tensors.items() if (name := value.name)}
        engine = Engine(tensors, self._ranges, checkable, findings.unknowns, findings.blockers, root)
        return engine, next(iter(findings.undecided), None)


def _sort(model: ir.Model) -> None:
    try:
        for graph in (model.graph, *(function.graph for function in model.functions.values())):
            graph.sort()
    except ValueError as error:
        raise InputError(f"the model's nodes cannot be put in order: {error}") from error


def _complete(ranges: Ranges, dims: list[str]) -> dict[str, tuple[int, int]]:
    unranged = [dim for dim in dims if dim not in ranges]
    complete = dict.fromkeys(dims, DEFAULT_RANGE)
    for name, limits in ranges.items():
        if name not in complete and unranged:
            raise InputError(f"the model has no dim {name!r}; {suggest(name, unranged)}")
        pair = (
            isinstance(limits, Sequence) and len(limits) == 2 and all(isinstance(x, Integral) for x in limits)
        )
        if not pair or not 0 <= limits[0] <= limits[1] <= LARGEST_DIM:
            raise InputError(
                f"the range of {name!r} must be (low, high) with 0 <= low <= high, not {limits!r}"
            )
        if name in complete:
            complete[name] = int(limits[0]), int(limits[1])
    return complete
