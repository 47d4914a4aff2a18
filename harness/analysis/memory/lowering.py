"""From nodes and tensors to tasks and buffers: what is in the arena, and what may share bytes."""

from harness.analysis.causes import why_unknown
from harness.analysis.memory.sizes import Sizer
from harness.analysis.memory.tasks import Routine, Task
from harness.analysis.operators import CASTS, ELEMENT_WISE, RESHAPES, VARIADIC, microsoft, standard
from harness.analysis.sites import Body, Operand, Site
from harness.shapes import Engine

# These may write over their first input only. Each has read an element, or its whole row, before writing it.
_OVERWRITE_FIRST = (
    CASTS
    | VARIADIC
    | standard("BatchNormalization Dropout LayerNormalization LogSoftmax RMSNormalization Softmax")
    | microsoft("QLinearSoftmax")
)


class Lowering:
    def __init__(self, engine: Engine, sizer: Sizer, alignment: int, in_place: bool) -> None:
        self._engine, self._sizer, self._alignment, self._in_place = engine, sizer, alignment, in_place
        self.sizes: list[int] = []
        self.buffer_of: dict[Operand, int] = {}
        self.views: dict[Operand, Operand] = {}
        self.task_of: dict[Site, Task] = {}
        self.outside: dict[str, str] = {}
        self.constants: list[Operand] = []

    def routine(self, body: Body) -> Routine:
        inputs = self._allocate(body.inputs)
        tasks: list[Task] = []
        position: dict[Site | None, int] = {}
        # A loop copies its body's outputs over its inputs, which must not be the same bytes.
        looped = set(body.outputs) if body.name else set()
        for site in body.sites:
            if site.outputs and site.outputs[0].is_fixed:
                self.constants += [operand for operand in site.outputs if operand.name]
                continue
            reads = site.reads
            task = self.task_of[site] = Task(site.label, self._buffers(reads), [])
            task.needs = [*{position[each.producer]: None for each in reads if each.producer in position}]
            if self._is_view(site) and not (site.outputs[0] in looped and task.reads[0] in inputs):
                self.views[site.outputs[0]] = site.input(0)
                self.buffer_of[site.outputs[0]] = self.buffer_of[site.input(0)]
            else:
                task.writes = self._allocate(site.outputs)
                task.may_overwrite = self._overwritable(site) if self._in_place and task.writes else ()
            task.bodies = [self.routine(inner) for inner in site.bodies if self._may_run(inner)]
            position[site] = len(tasks)
            tasks.append(task)
        return Routine(body.name, inputs, tasks, self._buffers(body.outputs))

    def _may_run(self, body: Body) -> bool:
        return body.runs is None or self._sizer.narrow(body.runs) != 0

    def _buffers(self, operands: list[Operand]) -> list[int]:
        return [*{self.buffer_of[operand]: None for operand in operands if operand in self.buffer_of}]

    def _allocate(self, operands: list[Operand]) -> list[int]:
        buffers = []
        for operand in operands:
            if not operand.name:  # An optional output that is left out.
                continue
            size = operand.bytes_for(self._sizer.elements(operand))
            if size is None:
                self.outside[operand.name] = self._why_outside(operand)
                continue
            self.buffer_of[operand] = len(self.sizes)
            buffers.append(len(self.sizes))
            self.sizes.append(-(-size // self._alignment) * self._alignment)
        return buffers

    def _why_outside(self, operand: Operand) -> str:
        tensor = operand.tensor
        if tensor.sequence is not None:
            return "it is a sequence"
        if tensor.dims is None:
            return "its shape is unknown"
        if operand.bits is None:
            return "its elements have no known size"
        return (
            f"its size {why_unknown(self._engine, *map(self._sizer.narrow, tensor.dims))}, and has no bound"
        )

    def _is_view(self, site: Site) -> bool:
        return self._in_place and site.op in RESHAPES and site.inputs[0] in self.buffer_of

    def _overwritable(self, site: Site) -> list[int]:
        result = site.outputs[0]
        count = len(site.inputs) if site.op in ELEMENT_WISE else 1 if site.op in _OVERWRITE_FIRST else 0
        if site.op in VARIADIC and len(site.inputs) == 2:
            count = 2
        if not count or result not in self.buffer_of:
            return []
        allowed: dict[int, bool] = {}
        for position, operand in enumerate(site.inputs):
            if operand in self.buffer_of:
                # One buffer may come in twice, under two shapes; every use of it must allow this.
                fits = (
                    position < count
                    and operand.bits == result.bits
                    and self._sizer.always_equal(operand, result)
                )
                buffer = self.buffer_of[operand]
                allowed[buffer] = fits and allowed.get(buffer, True)
        return [buffer for buffer, fits in allowed.items() if fits]
