"""Reading TOML into validated tables, with messages that name the file, the entry and the key."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from harness.errors import InputError, suggest
from harness.zoo.limits import MOST_FILE_BYTES

FORMAT_VERSION = 1
_MOST_PROBLEMS_SHOWN = 10


class Table(BaseModel):
    """A TOML table whose keys are all known."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        """The table that a shorter way of writing it stands for."""
        return given

    @model_validator(mode="before")
    @classmethod
    def _know_every_key(cls, given: Any) -> Any:
        table = cls.from_shorthand(given)
        for key in table if isinstance(table, dict) else ():
            if key in cls.model_fields:
                continue
            if isinstance(table[key], dict) and "source" in table[key]:
                raise ValueError(f'unknown key {key!r}; a name with a dot needs quotes: [models."a.b"]')
            raise ValueError(f"unknown key {key!r}; {suggest(key, cls.model_fields)}")
        return table

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class Document(Table):
    """A whole file."""

    version: int = Field(default=FORMAT_VERSION, ge=1)


SomeDocument = TypeVar("SomeDocument", bound=Document)


def read_document(kind: type[SomeDocument], path: Path) -> SomeDocument:
    table = _read_toml(path)
    version = table.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path}: format version {version} is newer than this harness reads; upgrade it")
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        problems = [_problem(path, each) for each in error.errors()[:_MOST_PROBLEMS_SHOWN]]
        raise InputError("\n".join(problems)) from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_FILE_BYTES + 1)
        if len(data) > MOST_FILE_BYTES:
            raise ValueError(f"larger than the limit of {MOST_FILE_BYTES // 2**20} MiB")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def blaming(path: Path, *keys: str | int) -> Iterator[None]:
    """Report a ValueError in the block as a fault at these keys of this file."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{_place(path, keys)}: {error}") from error


def _problem(path: Path, error: Any) -> str:
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        cause = "this key is required"
    else:
        wanted = re.sub(r"a valid dictionary.*", "a table", error["msg"].removeprefix("Input "))
        cause = f"{wanted}, not {error['input']!r:.80}"
    return f"{_place(path, error['loc'])}: {cause}"


def _place(path: Path, keys: Sequence[str | int]) -> str:
    """Such as `modelzoo.toml: models."v1.5".points[0]`."""
    dotted = "".join(f"[{key}]" if isinstance(key, int) else f".{as_written(key)}" for key in keys)
    return f"{path}: {dotted[1:]}" if keys else str(path)


def as_written(key: str) -> str:
    """A key, in quotes if TOML needs them."""
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)
