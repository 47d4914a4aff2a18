"""A model's feeds at any point."""

import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from harness.errors import InputError, suggest
from harness.graph.inputs import GraphInput, InputShapes, Point, Ranges, free_dims, graph_inputs
from harness.zoo.feeds.inferred import Array, Inference
from harness.zoo.feeds.recorded import read_array, resized
from harness.zoo.feeds.sizes import completed
from harness.zoo.feeds.text import Text
from harness.zoo.feeds.uses import uses_of
from harness.zoo.fields import require_within
from harness.zoo.limits import MOST_FEED_BYTES
from harness.zoo.schema import Feed


class Feeder:
    """`inputs` and `feeds` are those of a zoo entry; the files they name are relative to `folder`."""

    def __init__(
        self,
        model: ir.Model,
        inputs: InputShapes | None = None,
        feeds: Mapping[str, Feed | Any] | None = None,
        folder: Path | None = None,
    ) -> None:
        folder = folder or Path()
        self._model = model
        self._feeds = {name: Feed.model_validate(feed) for name, feed in (feeds or {}).items()}
        by_name = {each.name: each for each in graph_inputs(model, inputs)}
        for name in self._feeds:
            if name not in by_name:
                raise InputError(f"feeds: the model has no input {name!r}; {suggest(name, by_name)}")
        self._recorded = {
            name: read_array(folder / feed.file, feed.key, by_name[name])
            for name, feed in self._feeds.items()
            if feed.file
        }
        self._texts = {name: Text(feed, folder) for name, feed in self._feeds.items() if feed.tokenizer}
        self._inputs = [
            self._with_rank(each)
            for each in by_name.values()
            if each.name in self._feeds or not isinstance(each.value.type, ir.OptionalType)
        ]
        self._uses = {each.name: uses_of(each.value, model) for each in self._inputs}

    def complete(self, point: Point, ranges: Ranges | None = None) -> dict[str, int]:
        """`point` with a size for every free dim: that of a recorded feed, or else a usual one."""
        ranges = ranges or {}
        names = free_dims(self._inputs)
        for dim in [*point, *ranges]:
            if dim not in names:
                raise InputError(f"the model's inputs have no free dim {dim!r}; {suggest(dim, names)}")
        recorded = {
            dim: size
            for each in self._inputs
            if each.name in self._recorded
            for dim, size in zip(each.dims or (), self._recorded[each.name].shape, strict=True)
            if isinstance(dim, str)
        }
        sizes = completed(self._inputs, point, ranges, recorded)
        with _about("point"):
            require_within([sizes], ranges)
        self._shapes(sizes)
        return sizes

    def __call__(self, point: Point, seed: int = 0) -> dict[str, Array]:
        shapes = self._shapes(point)
        feeds = {}
        for each in self._inputs:
            # A stream of its own, so that adding an input leaves the others' values alone.
            rng = np.random.default_rng([seed, zlib.crc32(each.name.encode())])
            inference = Inference(self._model, each, self._uses[each.name], shapes, self._inputs)
            with _about(f"the feed of {each.name!r}"):
                values = self._values(each, inference, point, rng)
                feeds[each.name] = _as_tensor(values, shapes[each.value], _element_type(each))
        return feeds

    def _with_rank(self, each: GraphInput) -> GraphInput:
        if each.dims is not None:
            return each
        if each.name in self._recorded:
            return replace(each, dims=self._recorded[each.name].shape)
        _element_type(each)
        raise InputError(f"the model gives input {each.name!r} no shape; give it one under `inputs`")

    def _shapes(self, point: Point) -> dict[ir.Value, tuple[int, ...]]:
        if missing := [dim for dim in free_dims(self._inputs) if dim not in point]:
            raise InputError(f"the point gives no size for {', '.join(missing)}")
        shapes = {
            each.value: tuple(point[dim] if isinstance(dim, str) else dim for dim in each.dims or ())
            for each in self._inputs
        }
        size = sum(
            math.prod(shapes[each.value]) * _element_type(each).numpy().itemsize for each in self._inputs
        )
        if size > MOST_FEED_BYTES:
            limit = f"{MOST_FEED_BYTES // 2**30} GiB"
            raise InputError(f"the feeds at {dict(point)} take {size:,} bytes, past the limit of {limit}")
        return shapes

    def _values(self, each: GraphInput, inference: Inference, point: Point, rng: np.random.Generator) -> Any:
        feed, dtype, shape = self._feeds.get(each.name), _element_type(each), inference.shape
        if feed is None:
            return inference.values(dtype, rng)
        if feed.range and (dtype.is_integer() or dtype == ir.DataType.BOOL):
            return rng.integers(math.ceil(feed.range[0]), math.floor(feed.range[1]), shape, endpoint=True)
        if feed.range:
            return rng.uniform(feed.range[0], feed.range[1], shape)
        if feed.size_of:
            if feed.size_of not in point:
                raise InputError(f"there is no dim {feed.size_of!r}; {suggest(feed.size_of, point)}")
            return point[feed.size_of]
        if feed.file:
            return resized(self._recorded[each.name], shape)
        if feed.tokenizer:
            return self._tokens(each, inference, rng)
        return feed.constant

    def _tokens(self, each: GraphInput, inference: Inference, rng: np.random.Generator) -> Array:
        if not inference.shape:
            raise InputError("a scalar cannot hold a sentence")
        tokens = self._texts[each.name].tokens(inference.shape, rng)
        _, last = inference.index_range() or (0, 0)
        if last and tokens.max(initial=0) > last:
            raise InputError(f"token {tokens.max()} is past the model's last, {last}; is this its tokenizer?")
        return tokens


def _element_type(each: GraphInput) -> ir.DataType:
    kind = each.value.type.elem_type if isinstance(each.value.type, ir.OptionalType) else each.value.type
    if not isinstance(kind, ir.TensorType) or kind.dtype == ir.DataType.UNDEFINED:
        raise InputError(f"input {each.name!r} is {kind or 'of no type'}, and only tensors can be fed")
    return kind.dtype


def _as_tensor(values: Any, shape: tuple[int, ...], dtype: ir.DataType) -> Array:
    given = np.asarray(values)
    if (given.dtype.kind in "USO") != (dtype == ir.DataType.STRING):
        raise InputError(f"values of type {given.dtype} do not fit an input of type {dtype.name}")
    with np.errstate(invalid="ignore", over="ignore"):
        tensor = given.astype(dtype.numpy(), copy=False)
    if dtype.is_floating_point():
        fits = tensor is given or np.array_equal(np.isfinite(tensor), np.isfinite(given))
    else:
        fits = np.array_equal(tensor, given)
    if not fits:
        raise InputError(f"its values do not fit an input of type {dtype.name}")
    try:
        return np.broadcast_to(tensor, shape).copy()
    except ValueError:
        raise InputError(f"its shape is {list(given.shape)}, but the input's is {list(shape)}") from None


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{subject}: {error}") from error
