"""What a loop carries from trip to trip, found by induction.

Each dim, small value or sequence length that the body changes is replaced by a symbol, and the body is
inferred again to see how it changes: by a fixed step, or to a fixed size. Either has a closed form in the
number of trips. Anything else is unknown.
"""

from collections.abc import Callable, Sequence

from harness.shapes.algebra import Dim, at_most, choice, is_known, symbols
from harness.shapes.call import LARGEST_DIM, Call
from harness.shapes.rules.sequences import shared_dims
from harness.shapes.scope import Scope
from harness.shapes.tensor import INT32, INT64, Items, Tensor

_MOST_VALUES_CARRIED = 8
# Which tensor, and which of its numbers.
Place = tuple[int, int]


class Carried:
    def __init__(self, call: Call, initial: Sequence[Tensor]) -> None:
        self._call = call
        self._symbols_before = len(call.scope.inference.born)
        self._initial = [_followed(tensor) for tensor in initial]
        self._changing: dict[Place, Dim] = {}
        self._steps: dict[Place, Dim] = {}
        self._settled: dict[Place, Dim] = {}

    def is_invariant(self, dim: Dim) -> bool:
        """Whether `dim` is the same on every trip, having no symbol that was made inside the loop."""
        born = self._call.scope.inference.born
        return is_known(dim) or all(born.get(name, -1) < self._symbols_before for name in symbols(dim))

    def solve(self, run_body: Callable[[Sequence[Tensor]], Scope], trip: Dim) -> Scope:
        """Find the closed forms, and give the body as it is on trip number `trip`."""
        inference = self._call.scope.inference
        while True:
            state = self._state(lambda place, _: self._changing[place])
            with inference.trial() as findings:
                body = run_body(state)
            outputs = body.outputs[1:]
            held = [self._holds(index, each, outputs[index]) for index, each in enumerate(state)]
            if all(held):
                break
            inference.count_revisit()
        if not self._changing:
            inference.keep(findings)
            return body
        for (index, position), before in self._changing.items():
            after = _numbers(outputs[index], self._initial[index])[position]
            if self.is_invariant(after - before):
                self._steps[index, position] = after - before
            elif self.is_invariant(after):
                self._settled[index, position] = after
        return run_body(self.after(trip))

    def _holds(self, index: int, before: Tensor, after: Tensor) -> bool:
        """Whether the body keeps what was assumed of a tensor. If not, assume less."""
        self._call.same_type((before, after))
        initial = self._initial[index]
        weaker = self._common_form(initial, before, after)
        if weaker != initial:
            self._initial[index] = weaker
            kept = len(_numbers(weaker, weaker))
            self._changing = {
                at: each for at, each in self._changing.items() if at[0] != index or at[1] < kept
            }
            return False
        pairs = enumerate(zip(_numbers(before, initial), _numbers(after, initial), strict=True))
        changed = [
            position for position, (a, b) in pairs if a != b and (index, position) not in self._changing
        ]
        for position in changed:
            self._changing[index, position] = self._any(index, position)
        return not changed

    def _common_form(self, initial: Tensor, before: Tensor, after: Tensor) -> Tensor:
        if initial.sequence and before.sequence and after.sequence:
            common = after.sequence.common
            common = common and tuple(
                dim if dim is not None and self.is_invariant(dim) else None for dim in common
            )
            if before.sequence.length != 0:
                common = shared_dims(initial.sequence.common, common)
            return initial._replace(sequence=Items(initial.sequence.length, common=common))
        if initial.dims is None or after.dims is None or len(after.dims) != len(initial.dims):
            return Tensor(initial.dtype)
        keeps_values = after.values is not None and after.dims == initial.dims
        return initial if keeps_values else initial._replace(values=None)

    def _any(self, index: int, position: int) -> Dim:
        tensor = self._initial[index]
        is_value = tensor.dims is not None and position >= len(tensor.dims)
        return self._call.fresh(least=-LARGEST_DIM if is_value else 0)

    def _state(self, number: Callable[[Place, Dim], Dim]) -> list[Tensor]:
        state = []
        for index, tensor in enumerate(self._initial):
            numbers = [
                number((index, position), first) if (index, position) in self._changing else first
                for position, first in enumerate(_numbers(tensor, tensor))
            ]
            state.append(_with_numbers(tensor, numbers))
        return state

    def after(self, trips: Dim) -> list[Tensor]:
        """The carried tensors once the body has run `trips` times."""

        def number(place: Place, first: Dim) -> Dim:
            if place in self._steps:
                return first + trips * self._steps[place]
            later = self._settled[place] if place in self._settled else self._any(*place)
            return choice(at_most(1, trips), later, first)

        return self._state(number)


def _followed(tensor: Tensor) -> Tensor:
    if tensor.sequence:
        return Tensor(tensor.dtype, sequence=Items(tensor.sequence.length, common=tensor.sequence.common))
    counter = tensor.dtype in (INT64, INT32) and len(tensor.values or ()) <= _MOST_VALUES_CARRIED
    return Tensor(tensor.dtype, tensor.dims, tensor.values if counter else None)


def _numbers(tensor: Tensor, form: Tensor) -> list[Dim]:
    """The numbers of `tensor` that are followed for a tensor like `form`."""
    if form.sequence and tensor.sequence:
        return [tensor.sequence.length]
    if form.dims is None:
        return []
    return [*(tensor.dims or ()), *((form.values and tensor.values) or ())]


def _with_numbers(form: Tensor, numbers: list[Dim]) -> Tensor:
    if form.sequence:
        return form._replace(sequence=form.sequence._replace(length=numbers[0]))
    if form.dims is None:
        return form
    rank = len(form.dims)
    return Tensor(form.dtype, tuple(numbers[:rank]), None if form.values is None else tuple(numbers[rank:]))
