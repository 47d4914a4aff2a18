"""Where a model, or a tokenizer, comes from."""

# ruff: noqa: RUF012  (pydantic copies defaults)

import hashlib
import re
from pathlib import PurePosixPath
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from harness.zoo.builders import BUILDERS
from harness.zoo.documents import Table
from harness.zoo.fields import Name, Names, require_choice, require_function_name

_KEYS_BY_KIND = {
    "path": [],
    "hub": ["file", "revision", "beside"],
    "url": ["beside"],
    "builder": ["args", "base", "cache"],
}


class Source(Table):
    path: Name | None = None
    hub: Name | None = None
    url: Name | None = None
    builder: Name | None = None
    model: Name | None = None  # Only as a `base`; reading the zoo puts that model's source in its place.

    file: Name | None = None
    revision: Name | None = None
    beside: Names = []
    args: dict[str, Any] = {}
    base: "Source | None" = None
    cache: bool = False

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError(f'say what kind of source this is, like {{ path = "{given}" }}')
        return given

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        given = [key for key, value in self if value]
        kinds = [key for key in given if key in _KEYS_BY_KIND or key == "model"]
        if len(kinds) != 1:
            raise ValueError(f"give exactly one of {', '.join(_KEYS_BY_KIND)}")
        if stray := [key for key in given if key not in [*kinds, *_KEYS_BY_KIND.get(kinds[0], [])]]:
            raise ValueError(f"{stray[0]!r} does not go with {kinds[0]!r}")
        if self.hub and not re.fullmatch(r"[\w.-]+(/[\w.-]+)?", self.hub):
            raise ValueError(f"{self.hub!r} is not a repository; write it like owner/name")
        if self.url and not (urlsplit(self.url).scheme in ("http", "https") and urlsplit(self.url).hostname):
            raise ValueError("a url starts with https:// or http://")
        if self.builder and ":" in self.builder:
            require_function_name(self.builder)
        elif self.builder:
            require_choice(self.builder, BUILDERS, "builder")
        for name in filter(None, [self.file, *self.beside]):
            require_inside(name)
        return self

    @property
    def chain(self) -> list["Source"]:
        """This source, its base, and so on."""
        return [self, *(self.base.chain if self.base else [])]

    @property
    def pin_key(self) -> str | None:
        """The name in the lock of what this source downloads, itself or as a base; None if nothing."""
        root = self.chain[-1]
        if root.hub:
            key = f"{root.hub}/{root.file}" + (f"@{root.revision}" if root.revision else "")
        elif root.url:
            # Its query may tell one file from another, but may also hold a token.
            query = urlsplit(root.url).query
            key = root.label + (f"?{hashlib.sha256(query.encode()).hexdigest()[:12]}" if query else "")
        else:
            return None
        return " + ".join([key, *sorted(root.beside)])

    @property
    def label(self) -> str:
        """For messages and tables, and so without a URL's password or query."""
        if self.url:
            parts = urlsplit(self.url)
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        if self.builder:
            return f"{self.builder}({self.base.label if self.base else ''})"
        return f"{self.hub}/{self.file}" if self.hub else self.path or self.model or ""


def require_inside(name: str) -> str:
    """`name` in its plainest form, if it is a file in or below a folder."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"{name!r} leads outside its folder")
    return str(path)
