"""Choosing cases by name."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from harness.errors import InputError, suggest
from harness.verdicts.records import Key


@dataclass(frozen=True)
class CaseFilter:
    """Each part is a name or a pattern such as `bert*`; None takes all."""

    model: str | None = None
    variant: str | None = None
    point: str | None = None
    setting: str | None = None

    def among(self, keys: Iterable[Key]) -> list[Key]:
        """Raises InputError for a part that matches nothing."""
        chosen = list(keys)
        for part in Key._fields:
            if (pattern := getattr(self, part)) is None:
                continue
            names = {getattr(key, part) for key in chosen}
            found = names & {pattern} or {name for name in names if fnmatchcase(name, pattern)}
            if not found:
                raise InputError(f"no case has the {part} {pattern!r}; {suggest(pattern, names)}")
            chosen = [key for key in chosen if getattr(key, part) in found]
        return chosen
