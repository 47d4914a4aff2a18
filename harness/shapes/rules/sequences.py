"""Sequences of tensors, and optional values, which are taken as what they hold."""

from collections.abc import Sequence
from functools import reduce

from harness.shapes.algebra import Dim, Expr, at_most, ceil_divide, choice, equal, is_known, total
from harness.shapes.call import BlockedError, Call
from harness.shapes.rules.elementwise import element_type
from harness.shapes.rules.layout import joined_dims
from harness.shapes.rules.slicing import pieces
from harness.shapes.rules.table import rule
from harness.shapes.tensor import BOOL, FLOAT, INT64, MOST_VALUES, UNKNOWN, Items, Tensor

Shared = tuple[Dim | None, ...] | None


def shared_dims(a: Shared, b: Shared) -> Shared:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def _listing(tensors: Sequence[Tensor]) -> Items:
    shapes: list[Shared] = [tensor.dims for tensor in tensors]
    return Items(len(tensors), tuple(tensors), reduce(shared_dims, shapes) if shapes else None)


def either_sequence(condition: Dim, a: Items, b: Items) -> Items:
    common = b.common if a.length == 0 else a.common if b.length == 0 else shared_dims(a.common, b.common)
    return a if a == b else Items(choice(condition, a.length, b.length), common=common)


def _items(call: Call, index: int = 0) -> Items:
    items = call.input(index).sequence
    if items is None:
        raise BlockedError
    return items


def _any_item(call: Call, index: int) -> Tensor:
    common = _items(call, index).common
    dims = common and tuple(call.fresh(kind="unresolved") if dim is None else dim for dim in common)
    return Tensor(call.input(index).dtype, dims)  # type: ignore[arg-type]


def _position(call: Call, index: int, default: int) -> int | None:
    values = call.input(index).values if call.has(index) else (default,)
    return values[0] if values and isinstance(values[0], int) else None


@rule("SequenceEmpty")
def empty(call: Call) -> Tensor:
    return Tensor(element_type(call, "dtype", FLOAT), sequence=_listing(()))


@rule("SequenceConstruct")
def construct(call: Call) -> Tensor:
    return Tensor(call.same_type(call.inputs), sequence=_listing([each or UNKNOWN for each in call.inputs]))


@rule("SequenceLength")
def length(call: Call) -> Tensor:
    return Tensor(INT64, (), (_items(call).length,))


@rule("SequenceAt")
def item_at(call: Call) -> Tensor:
    items, position = _items(call), _position(call, 1, 0)
    if position is not None:
        needed = position + 1 if position >= 0 else -position
        call.require(at_most(needed, items.length), "there is no item {} among {}", position, items.length)
    return _any_item(call, 0) if items.each is None or position is None else items.each[position]


@rule("SequenceInsert")
def insert(call: Call) -> Tensor:
    items, new = _items(call), call.input(1)
    position = _position(call, 2, MOST_VALUES)
    if items.each is not None and position is not None and len(items.each) < MOST_VALUES:
        return Tensor(new.dtype, sequence=_listing((*items.each[:position], new, *items.each[position:])))
    common = new.dims if items.length == 0 else shared_dims(items.common, new.dims)
    return Tensor(new.dtype, sequence=Items(items.length + 1, common=common))


@rule("SequenceErase")
def erase(call: Call) -> Tensor:
    items, position = _items(call), _position(call, 1, -1)
    if items.each is None or position is None:
        return Tensor(call.input(0).dtype, sequence=Items(call.size(items.length - 1), common=items.common))
    kept = list(items.each)
    del kept[position]
    return Tensor(call.input(0).dtype, sequence=_listing(kept))


@rule("SplitToSequence")
def split_to_sequence(call: Call) -> Tensor:
    x, dims = call.input(0), call.dims(0)
    axis = call.axis(call.attribute("axis", 0), len(dims))
    before, whole, after = dims[:axis], dims[axis], dims[axis + 1 :]
    # The specification ignores `keepdims` beside a size, but onnxruntime does not.
    if not call.attribute("keepdims", 1) and not (call.has(1) and call.dims(1)):
        if call.has(1) and call.input(1).values != (1,):
            raise BlockedError("onnxruntime and the specification differ on parts of this size")
        each = (
            (Tensor(x.dtype, before + after),) * whole
            if isinstance(whole, int) and whole <= MOST_VALUES
            else None
        )
        return Tensor(x.dtype, sequence=Items(whole, each, before + after))
    if call.has(1) and call.dims(1):
        sizes = tuple(map(call.size, call.integers(1)))
        call.same(whole, total(sizes), "the axis and the sum of the parts,")
        return Tensor(x.dtype, sequence=_listing(pieces(x, dims, axis, sizes)))
    size = call.size(call.integers(1)[0]) if call.has(1) else 1
    count = ceil_divide(whole, size)
    if isinstance(count, int) and 0 < count <= MOST_VALUES:
        sizes = (*[size] * (count - 1), whole - size * (count - 1))
        return Tensor(x.dtype, sequence=_listing(pieces(x, dims, axis, sizes)))
    even = equal(whole % size, 0) == 1
    return Tensor(
        x.dtype, sequence=Items(count, None, (*before, size if even else None, *after), (axis, whole))
    )


@rule("ConcatFromSequence")
def concat_from_sequence(call: Call) -> Tensor:
    items, stack = _items(call), call.attribute("new_axis", 0)
    call.require(at_most(1, items.length), "the sequence is empty")
    shapes = [tensor.dims for tensor in items.each or () if tensor.dims is not None]
    if shapes and len(shapes) == items.length:
        axis = call.axis(call.attributes["axis"], len(shapes[0]) + stack)
        shapes = [(*dims[:axis], 1, *dims[axis:]) for dims in shapes] if stack else shapes
        return call.like(0, joined_dims(call, shapes, axis))
    if items.common is None:
        raise BlockedError("the ranks of the sequence's tensors are not known")
    dims = list(items.common)
    axis = call.axis(call.attributes["axis"], len(dims) + stack)
    if stack:
        dims.insert(axis, items.length)
    elif items.joined is not None and items.joined[0] == axis:
        dims[axis] = items.joined[1]
    elif (each := dims[axis]) is not None:
        dims[axis] = each * items.length
    return call.like(0, [call.fresh(kind="unresolved") if dim is None else dim for dim in dims])


@rule("SequenceMap")
def sequence_map(call: Call) -> Sequence[Tensor]:
    inference, graph, count = call.scope.inference, call.attributes["body"], _items(call).length
    inputs = [call.input(index) for index in range(len(call.inputs))]
    typical = [_any_item(call, index) if each.sequence else each for index, each in enumerate(inputs)]
    body = inference.enter(call, graph, typical, at_most(1, count))
    body.runs = count
    call.scope.bodies[call.node] = [body]
    if count != 0 and not isinstance(count, Expr) and all(not x.sequence or x.sequence.each for x in inputs):
        with inference.trial():
            rows = [
                [x.sequence.each[i] if x.sequence and x.sequence.each else x for x in inputs]
                for i in range(count)
            ]
            results = [inference.enter(call, graph, row).outputs for row in rows]
        return [Tensor(column[0].dtype, sequence=_listing(column)) for column in zip(*results, strict=True)]
    return [Tensor(x.dtype, sequence=Items(count, common=_known_dims(x))) for x in body.outputs]


def _known_dims(tensor: Tensor) -> Shared:
    return None if tensor.dims is None else tuple(dim if is_known(dim) else None for dim in tensor.dims)


@rule("Optional OptionalGetElement")
def optional(call: Call) -> Tensor:
    return call.input(0) if call.has(0) else UNKNOWN


@rule("OptionalHasElement")
def has_element(call: Call) -> Tensor:
    return Tensor(BOOL, ())
