"""The lock file, which holds each download still until its user updates it.

Only downloads are pinned. A file in the repository or a builder's output changes with the commit, and
that change is the very thing to measure; nor are built models bit-equal from one machine to another.
"""

# ruff: noqa: RUF012  (pydantic copies defaults)

import hashlib
from typing import Annotated

import tomli_w
from filelock import FileLock
from pydantic import AfterValidator, Field

from harness.files import cache_folder, replacing
from harness.zoo.documents import FORMAT_VERSION, Document, Table, read_document
from harness.zoo.schema import ModelEntry, Zoo
from harness.zoo.source_schema import require_inside

COMMIT_PATTERN = r"^[0-9a-f]{40}([0-9a-f]{24})?$"
_HEADER = "# Written by harness. Commit it; `harness lock` updates it.\n"

_Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Pin(Table):
    revision: Annotated[str, Field(pattern=COMMIT_PATTERN)] | None = None
    # By file: the model, its external data and whatever the source asks for beside it.
    sha256: dict[Annotated[str, AfterValidator(require_inside)], _Sha256] = Field(min_length=1)

    @property
    def label(self) -> str:
        """The start of its commit or, without one, of each file's hash."""
        return "+".join(text[:8] for text in ([self.revision] if self.revision else self.sha256.values()))


class _LockFile(Document):
    pins: dict[str, Pin] = {}


class Lock:
    """Pins go by source, so a renamed model keeps its pin, and models made from one download share it."""

    def __init__(self, zoo: Zoo) -> None:
        self.path = zoo.path.with_suffix(".lock")
        self._keys = {entry.source.pin_key for entry in zoo.models.values()}
        self._pins = self._read()
        self._recorded: dict[str, Pin] = {}

    def pin(self, entry: ModelEntry) -> Pin | None:
        return self._pins.get(entry.source.pin_key or "")

    def record(self, entry: ModelEntry, pin: Pin | None) -> None:
        if (key := entry.source.pin_key) and pin and pin != self._pins.get(key):
            self._pins[key] = self._recorded[key] = pin

    def save(self, *, tidy: bool = False) -> None:
        """Write what was recorded, if anything. `tidy` also drops the pins that no model uses."""
        if not self._recorded and not (tidy and self._pins.keys() - self._keys):
            return
        name = hashlib.sha256(bytes(self.path.resolve())).hexdigest()
        with FileLock(cache_folder() / "locks" / name):
            # Read again, since another run may have pinned other models meanwhile.
            pins = self._read() | self._recorded
            self._pins = {key: pins[key] for key in sorted(pins) if key in self._keys or not tidy}
            tables = {key: pin.model_dump(exclude_none=True) for key, pin in self._pins.items()}
            with replacing(self.path) as draft:
                text = tomli_w.dumps({"version": FORMAT_VERSION, "pins": tables})
                draft.write_text(_HEADER + text, encoding="utf-8")
        self._recorded = {}

    def _read(self) -> dict[str, Pin]:
        return dict(read_document(_LockFile, self.path).pins) if self.path.exists() else {}
