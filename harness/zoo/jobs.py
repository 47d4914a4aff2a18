"""Job files, and the cases that a job picks from a zoo."""

# ruff: noqa: RUF012  (pydantic copies defaults)

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr

from harness.errors import InputError, suggest
from harness.runtime.settings import Optimization, Settings
from harness.zoo.documents import Document, Table, blaming, read_document
from harness.zoo.fields import Names, Points, combinations, distinct, listed, require_choice, require_within
from harness.zoo.limits import MOST_CASES
from harness.zoo.schema import ORIGINAL, ModelEntry, Tuning, Variant, Zoo

_Level = Annotated[str, AfterValidator(lambda word: require_choice(word, get_args(Optimization), "level"))]
_Threads = Annotated[int, Field(ge=1, le=4096)]
_SomeNames = Annotated[Names, Field(min_length=1)]


class Choices(Table):
    """Which models, and how they are run. None leaves a choice to the level above."""

    families: _SomeNames = []
    models: _SomeNames = []
    variants: Names | None = None
    points: Points | None = None
    threads: Annotated[list[_Threads], BeforeValidator(listed)] | None = None
    optimization: Annotated[list[_Level], BeforeValidator(listed)] | None = None
    providers: Annotated[list[_SomeNames], BeforeValidator(listed)] | None = None


class Job(Choices, Document):
    name: str = "zoo"
    case_seconds: float = Field(default=3.0, gt=0)
    build_seconds: float = Field(default=900.0, gt=0)
    memory_gib: float | None = Field(default=None, gt=0)
    ship: Names = []
    groups: list[Choices] = []  # For each model, the first that matches it changes the job's choices.
    _path: Path = PrivateAttr(Path("the job"))


@dataclass(frozen=True)
class Selection:
    entry: ModelEntry
    variants: list[Variant]
    points: list[dict[str, int]]
    settings: list[Settings]


def load_job(path: str | os.PathLike[str]) -> Job:
    path = Path(path)
    if not path.exists():
        others = [str(each) for folder in (path.parent, Path("jobs")) for each in folder.glob("*.toml")]
        raise InputError(f"{path}: no such job; {suggest(str(path), set(others))}")
    job = read_document(Job, path)
    job._path = path
    return job if "name" in job.model_fields_set else job.changed(name=path.stem)


def select(zoo: Zoo, job: Job, families: Sequence[str] = (), models: Sequence[str] = ()) -> list[Selection]:
    """What `job` runs, in the zoo's order; `families` and `models` narrow it further."""
    with blaming(job._path):
        chosen = _checked_match(zoo, job)
    groups = []
    for index, group in enumerate(job.groups):
        with blaming(job._path, "groups", index):
            groups.append((_checked_match(zoo, group), group))
    with blaming(zoo.path):
        chosen &= matching(zoo, families, models)
    if not chosen:
        cause = f"{job._path} has none of the models asked for" if zoo.models else "it has no models"
        raise InputError(f"{zoo.path}: nothing to run: {cause}")

    selections = []
    cases = 0
    for entry in (entry for name, entry in zoo.models.items() if name in chosen):
        group = next((group for names, group in groups if entry.name in names), Choices())
        choices = job.changed(**{key: value for key, value in group if value is not None})
        try:
            selection = _selection(zoo, entry, choices)
        except ValueError as error:
            raise InputError(f"{job._path}: for the model {entry.name!r}: {error}") from error
        cases += len(selection.variants) * len(selection.points) * len(selection.settings)
        if cases > MOST_CASES:
            raise InputError(f"{job._path}: more cases than the limit of {MOST_CASES:,}")
        selections.append(selection)
    return selections


def matching(zoo: Zoo, families: Iterable[str], models: Iterable[str]) -> set[str]:
    """The models in any of `families` or matching any of `models`; with neither, all of them."""
    names: set[str] = set()
    for family in families:
        require_choice(family, zoo.families, "family")
        names.update(name for name, entry in zoo.models.items() if entry.family == family)
    for pattern in models:
        # A name comes first: `net[v2]` may be one.
        found = [] if pattern in zoo.models else [name for name in zoo.models if fnmatchcase(name, pattern)]
        names.update(found or [require_choice(pattern, zoo.models, "model")])
    return names or set(zoo.models)


def _checked_match(zoo: Zoo, choices: Choices) -> set[str]:
    for name in choices.variants or ():
        require_choice(name, zoo.variants, "variant")
    return matching(zoo, choices.families, choices.models)


def _selection(zoo: Zoo, entry: ModelEntry, choices: Choices) -> Selection:
    names = entry.variants if choices.variants is None else choices.variants
    variants = [
        zoo.variants[name].tuned(entry.overrides.get(name, Tuning()))
        for name in distinct([ORIGINAL.name, *names])
    ]
    require_within(choices.points or (), entry.dims)
    return Selection(entry, variants, choices.points or entry.points or [{}], _settings(choices))


def _settings(choices: Choices) -> list[Settings]:
    axes: dict[str, Any] = {
        "threads": choices.threads,
        "optimization": choices.optimization,
        "providers": choices.providers and [tuple(chain) for chain in choices.providers],
    }
    grid = combinations({key: distinct(values) for key, values in axes.items() if values is not None})
    return [Settings(**each) for each in grid]
