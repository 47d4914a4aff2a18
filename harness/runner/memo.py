"""Remembering finished steps: all of them for a resumed run, and reusable ones for later runs."""

import hashlib
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_json

from harness.files import replacing
from harness.runner.records import Failure
from harness.store.folder import CACHE, untracked

# Part of every key, so that records in another layout are simply not found.
_VERSION = 1

Record = TypeVar("Record")


def key_of(*parts: object) -> str:
    return hashlib.sha256(to_json([_VERSION, *parts])).hexdigest()


class Memo:
    def __init__(self, results: Path, journal: Path | None, fresh: bool = False) -> None:
        self._cache = untracked(results, CACHE)
        self._journal = journal
        self._fresh = fresh

    async def once(
        self,
        key: str,
        kind: type[Record],
        work: Callable[[], Awaitable[Record | Failure]],
        reusable: bool = True,
        still_valid: Callable[[Record], Awaitable[bool]] | None = None,
    ) -> tuple[Record | Failure, bool]:
        """The step's record, and whether this run made it."""
        if known := await self.recall(key, kind, reusable, still_valid):
            return known
        record = await work()
        self.remember(key, kind, record, reusable)
        return record, True

    async def recall(
        self,
        key: str,
        kind: type[Record],
        reusable: bool = True,
        still_valid: Callable[[Record], Awaitable[bool]] | None = None,
    ) -> tuple[Record | Failure, bool] | None:
        for folder in (self._journal, self._cache if reusable and not self._fresh else None):
            known = _read(folder / key, kind) if folder else None
            if known and (isinstance(known, Failure) or not still_valid or await still_valid(known)):
                return known, folder == self._journal
        return None

    def remember(self, key: str, kind: type[Record], record: Record | Failure, reusable: bool = True) -> None:
        """Later runs never reuse a failure."""
        if self._journal and not (isinstance(record, Failure) and record.transient):
            _write(self._journal / key, kind, record)
        if reusable and not isinstance(record, Failure):
            _write(self._cache / key, kind, record)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind | Failure, config=ConfigDict(ser_json_inf_nan="constants"))


def _write(path: Path, kind: Any, record: object) -> None:
    content = _adapter(kind).dump_json(record)
    with replacing(path) as draft:
        draft.write_bytes(hashlib.sha256(content).hexdigest().encode() + b"\n" + content)


def _read(path: Path, kind: type[Record]) -> Record | Failure | None:
    """None if it is missing or damaged: either way, the step is done again."""
    try:
        checksum, _, content = path.read_bytes().partition(b"\n")
        if checksum != hashlib.sha256(content).hexdigest().encode():
            return None
        record: Record | Failure = _adapter(cast(Any, kind)).validate_json(content)
    except (FileNotFoundError, ValidationError):
        return None
    path.touch()  # `harness gc` keeps what was used lately.
    return record
