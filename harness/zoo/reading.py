"""From a zoo file to its models, refusing all that can be seen to be wrong without opening one."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.zoo.builders import BUILDERS
from harness.zoo.documents import blaming, read_document
from harness.zoo.fields import combinations, require_choice
from harness.zoo.limits import MOST_MODELS
from harness.zoo.schema import ORIGINAL, ModelEntry, ModelFields, ModelTable, Variant, Zoo, ZooFile
from harness.zoo.source_schema import Source

_MOST_BASES = 16


def load_zoo(path: str | os.PathLike[str]) -> Zoo:
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such zoo; name one with --zoo, or write one with `harness init`")
    written = read_document(ZooFile, path)
    with blaming(path, "operators"):
        for module in written.operators:
            if not all(map(str.isidentifier, module.split("."))) or module.endswith(".py"):
                raise ValueError(f"{module!r} is not a module; write it like package.module")
    variants = {name: Variant(name=name, **dict(table)) for name, table in written.variants.items()}
    if variants.get(ORIGINAL.name, ORIGINAL) != ORIGINAL:
        raise InputError(f"{path}: variants.original: this is the model as it is, and cannot be redefined")
    variants = {ORIGINAL.name: ORIGINAL} | variants

    models: dict[str, ModelEntry] = {}
    for name, table in written.models.items():
        _check_variants(table, variants, path, name)
        with blaming(path, "models", name):
            for entry in _expanded(name, table):
                if models.setdefault(entry.name, entry) is not entry:
                    raise ValueError(f"two models are called {entry.name!r}")
        if len(models) > MOST_MODELS:
            raise InputError(f"{path}: more models than the limit of {MOST_MODELS:,}")
    for name, entry in models.items():
        with blaming(path, "models", name, "source"):
            models[name] = entry.changed(source=_resolved(entry.source, models))
    _check_families(written.models, path)
    return Zoo(path, written.operators, variants, models)


def _check_variants(table: ModelTable, variants: Mapping[str, Variant], path: Path, model: str) -> None:
    with blaming(path, "models", model, "variants"):
        for name in table.variants:
            require_choice(name, variants, "variant")
    for name, tuning in table.overrides.items():
        with blaming(path, "models", model, "overrides", name):
            variant = variants[require_choice(name, variants, "variant")]
            for pass_name in tuning.options:
                require_choice(pass_name, variant.passes, "pass in `options`")


def _check_families(tables: Mapping[str, ModelTable], path: Path) -> None:
    """A family spelt in two ways would quietly leave models out of `--family`."""
    spellings: dict[str, str] = {}
    for name, table in tables.items():
        if (
            table.family
            and (first := spellings.setdefault(table.family.strip(" .").lower(), table.family))
            != table.family
        ):
            with blaming(path, "models", name, "family"):
                raise ValueError(f"{table.family!r} is spelt {first!r} above")


def _expanded(name: str, table: ModelTable) -> Iterator[ModelEntry]:
    if table.grid and not table.source.builder:
        raise ValueError("`grid` varies a builder's arguments, and this source is not a builder")
    if twice := table.grid.keys() & table.source.args.keys():
        raise ValueError(f"{min(twice)!r} is both in `args` and in `grid`")
    fields = {key: getattr(table, key) for key in ModelFields.model_fields}
    entry = ModelEntry(name=name, family=table.family or name, **fields)
    for args in combinations(table.grid):
        source = table.source.changed(args=dict(sorted((table.source.args | args).items())))
        full_name = "-".join([name, *(_name_part(key, value) for key, value in args.items())])
        yield entry.changed(name=full_name, source=source)


def _name_part(key: str, value: Any) -> str:
    if isinstance(value, bool):
        return key if value else f"not_{key}"
    part = "x".join(map(str, value)) if isinstance(value, list) else str(value)
    if not part.isprintable():
        raise ValueError(f"{value!r} cannot be part of a name: it has a control character")
    return part


def _resolved(source: Source, models: Mapping[str, ModelEntry], depth: int = 0) -> Source:
    """`source`, with each base that names a model replaced by that model's source."""
    if depth > _MOST_BASES:
        raise ValueError(f"its bases go round in a circle, or are more than {_MOST_BASES} deep")
    if source.model:
        if not depth:
            raise ValueError("`model` names a builder's `base`; a source is a path, hub, url or builder")
        return _resolved(models[require_choice(source.model, models, "model")].source, models, depth + 1)
    if source.hub and not source.file:
        raise ValueError('say which file of the repository it is, like file = "onnx/model.onnx"')
    if source.builder in BUILDERS:
        BUILDERS[source.builder].check_arguments(source.args, has_base=source.base is not None)
    return source.changed(base=_resolved(source.base, models, depth + 1)) if source.base else source
