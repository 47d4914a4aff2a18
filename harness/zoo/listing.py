"""A selection of models, as `harness zoo` prints it."""

from collections.abc import Sequence
from typing import Any

from harness.zoo.cache.recipes import awaits_export
from harness.zoo.jobs import Selection
from harness.zoo.lock import Lock
from harness.zoo.schema import Zoo


def records(zoo: Zoo, selections: Sequence[Selection]) -> list[dict[str, Any]]:
    lock = Lock(zoo)
    return [
        {
            "model": each.entry.name,
            "family": each.entry.family,
            "variants": [variant.name for variant in each.variants],
            "points": each.points,
            "settings": [settings.label for settings in each.settings],
            "source": each.entry.source.label,
            "pin": pin.label if (pin := lock.pin(each.entry)) else None,
            "needs_export": each.entry.needs_export,
        }
        for each in selections
    ]


def table(rows: Sequence[dict[str, Any]]) -> str:
    cells = [["model", "family", "cases", "variants", "source"]]
    for row in rows:
        cases = len(row["variants"]) * len(row["points"]) * len(row["settings"])
        cells.append([row["model"], row["family"], str(cases), ", ".join(row["variants"][1:]), row["source"]])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def families(selections: Sequence[Selection]) -> list[str]:
    return list(dict.fromkeys(each.entry.family for each in selections))


def missing_extras(zoo: Zoo, selections: Sequence[Selection]) -> list[str]:
    """The package's extras that these models need, given what the cache holds."""
    lock = Lock(zoo)
    return (
        ["export"]
        if any(awaits_export(each.entry.source, lock.pin(each.entry)) for each in selections)
        else []
    )
