"""Bringing the lock up to date."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress

from harness.errors import InputError
from harness.zoo.documents import blaming
from harness.zoo.jobs import matching
from harness.zoo.lock import Lock, Pin
from harness.zoo.schema import Zoo
from harness.zoo.source_schema import Source
from harness.zoo.sources.downloading import download_root


@dataclass(frozen=True)
class Outcome:
    source: str
    change: Literal["pinned", "updated", "unchanged", "failed"]
    detail: str


def update_pins(zoo: Zoo, families: Sequence[str], models: Sequence[str], *, keep: bool) -> Iterator[Outcome]:
    """Pin what these models download as it is today. With `keep`, only what has no pin yet."""
    with blaming(zoo.path):
        chosen = matching(zoo, families, models)
    lock = Lock(zoo)
    entries = {entry.source.pin_key: entry for name, entry in zoo.models.items() if name in chosen}
    for entry in (entry for key, entry in entries.items() if key):
        label, old = entry.source.chain[-1].label, lock.pin(entry)
        try:
            new = old if old and keep else _pin_now(entry.source)
        except InputError as error:
            yield Outcome(label, "failed", str(error))
            continue
        # A new commit with the same bytes is no reason to touch the lock.
        if old and old.sha256 == new.sha256:
            yield Outcome(label, "unchanged", old.label)
            continue
        lock.record(entry, new)
        lock.save()
        yield Outcome(
            label, "updated" if old else "pinned", f"{old.label} -> {new.label}" if old else new.label
        )
    lock.save(tidy=True)


def _pin_now(source: Source) -> Pin:
    console = Console(stderr=True)
    with Progress(
        BarColumn(), DownloadColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)
        return download_root(
            source, None, lambda done, total: bar.update(task, completed=done, total=total or None)
        )[1]
