"""Feeds from a user's .npz file."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError, suggest
from harness.graph.inputs import GraphInput
from harness.zoo.limits import MOST_FEED_BYTES


def read_array(path: Path, key: str | None, graph_input: GraphInput) -> NDArray[Any]:
    """The array called `key`; by default the one named after the input, or the only one."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            if key is None:
                key = next(iter(members)) if len(members) == 1 else graph_input.name
            if key not in members:
                raise InputError(f"it has no array {key!r}; {suggest(key, members)}")
            if members[key].file_size > MOST_FEED_BYTES:
                raise InputError(f"{key!r} is past the limit of {MOST_FEED_BYTES // 2**30} GiB for feeds")
            with archive.open(members[key]) as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
                file.read()  # Only at the end is the checksum compared.
        _require_fit(array, key, graph_input)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (
        OSError,
        EOFError,
        ValueError,
        RuntimeError,
        SyntaxError,
        TokenError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"{path}: cannot be read as an .npz file ({error})") from error
    return array


def resized(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """`array`, cut or repeated along its axes, since a variant is checked at several points."""
    # Cut first, so that no step is larger than both the array and the result.
    array = np.asarray(array[tuple(slice(size) for size in shape)])
    for axis, size in enumerate(shape):
        if size != array.shape[axis]:
            array = array.take(np.arange(size), axis, mode="wrap")
    return array


def _require_fit(array: NDArray[Any], key: str, graph_input: GraphInput) -> None:
    dims = array.shape if graph_input.dims is None else graph_input.dims
    pairs = zip(dims, array.shape, strict=False)
    if len(dims) != array.ndim or any(dim != size for dim, size in pairs if isinstance(dim, int) or not size):
        raise InputError(f"{key!r} has the shape {list(array.shape)}, but the input has {list(dims)}")
