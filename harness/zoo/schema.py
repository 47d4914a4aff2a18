"""What a zoo says."""

# ruff: noqa: RUF012  (pydantic copies defaults)

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from harness.passes.registry import BUILT_IN
from harness.zoo.builders import BUILDERS
from harness.zoo.documents import Document, Table
from harness.zoo.fields import (
    Dim,
    Name,
    Names,
    Points,
    Range,
    listed,
    require_choice,
    require_function_name,
    require_within,
)
from harness.zoo.source_schema import Source

# Named again here, since the check imports onnxruntime.
METRICS = ("relative_l2", "cosine", "top1")


def _pass_name(text: str) -> str:
    return require_function_name(text) if ":" in text else require_choice(text, BUILT_IN, "pass")


Passes = Annotated[list[Annotated[str, AfterValidator(_pass_name)]], BeforeValidator(listed)]
Metric = Annotated[str, AfterValidator(lambda word: require_choice(word, METRICS, "metric"))]


class Tuning(Table):
    """What a variant says besides its passes, and what a model may say in its place."""

    options: dict[str, dict[str, Any]] = {}  # By the name of a pass.
    metric: Metric | None = None
    budget: float | None = Field(default=None, gt=0)


class VariantTable(Tuning):
    passes: Passes

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {"passes": given} if isinstance(given, list | str) else given

    @model_validator(mode="after")
    def _options_are_for_its_passes(self) -> Self:
        for name in self.options:
            require_choice(name, self.passes, "pass in `options`")
        return self


class Variant(VariantTable):
    name: str

    def tuned(self, tuning: Tuning) -> "Variant":
        options = {
            name: self.options.get(name, {}) | tuning.options.get(name, {})
            for name in self.options | tuning.options
        }
        return Variant(
            name=self.name,
            passes=self.passes,
            options=options,
            metric=tuning.metric or self.metric,
            budget=tuning.budget or self.budget,
        )


ORIGINAL = Variant(name="original", passes=[])


def _tokenizer(source: Source) -> Source:
    if source.builder or source.model:
        raise ValueError("a tokenizer comes from a path, a hub or a url")
    return source.changed(file=source.file or "tokenizer.json") if source.hub else source


def _value_range(given: Any) -> Any:
    if not isinstance(given, list) or len(given) != 2 or any(type(end) not in (int, float) for end in given):
        raise ValueError(f"a range is [low, high], not {given!r:.80}")
    if given[0] > given[1]:
        raise ValueError(f"the range {given} runs backwards; write [low, high]")
    return given


class Feed(Table):
    """The values of one input."""

    range: Annotated[list[int | float], BeforeValidator(_value_range)] | None = None
    constant: Any = None
    size_of: Name | None = None
    file: Name | None = None
    tokenizer: Annotated[Source, AfterValidator(_tokenizer)] | None = None

    key: str | None = None  # The array in `file`.
    text: Name | None = None  # A file of sentences for `tokenizer`.

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        if isinstance(given, list):
            raise ValueError(
                "a list could be a range or a constant; write { range = ... } or { constant = ... }"
            )
        return {"constant": given} if isinstance(given, int | float) else given

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        kinds = ("range", "constant", "size_of", "file", "tokenizer")
        if sum(getattr(self, kind) is not None for kind in kinds) != 1:
            raise ValueError(f"give exactly one of {', '.join(kinds)}")
        if (self.key is not None and not self.file) or (self.text and not self.tokenizer):
            raise ValueError("`key` goes with `file`, and `text` with `tokenizer`")
        return self


def _gate(share: float) -> float:
    if not 0 < share < 1:
        raise ValueError(f"a gate is a share between 0 and 1, such as 0.02 for 2%, not {share:g}")
    return share


class ModelFields(Table):
    source: Source
    inputs: dict[str, list[Dim]] = {}
    dims: dict[str, Range] = {}
    points: Points = []
    feeds: dict[str, Feed] = {}
    variants: Names = []
    overrides: dict[str, Tuning] = {}  # By the name of a variant.
    gate: Annotated[float, AfterValidator(_gate)] = 0.02
    runnable: bool = True
    bounds: dict[str, Annotated[int, Field(ge=0)]] = {}

    @model_validator(mode="after")
    def _points_are_within_dims(self) -> Self:
        require_within(self.points, self.dims)
        return self


class ModelTable(ModelFields):
    """An entry as it is written, which may stand for a grid of models."""

    family: Name | None = None
    grid: dict[str, Annotated[list[Any], BeforeValidator(listed)]] = {}


class ModelEntry(ModelFields):
    name: str
    family: str

    @property
    def needs_export(self) -> bool:
        """Whether building it takes the `export` extra."""
        builders = (BUILDERS.get(source.builder or "") for source in self.source.chain)
        return any(builder and builder.needs_export for builder in builders)

    def feed_files(self, folder: Path) -> list[Path]:
        """The files that its feeds are read from, relative to `folder`, the zoo's."""
        names = (
            name
            for feed in self.feeds.values()
            for name in (feed.file, feed.text, feed.tokenizer.path if feed.tokenizer else None)
        )
        return [Path(name) for name in dict.fromkeys(names) if name]


class ZooFile(Document):
    operators: Names = []
    variants: dict[Name, VariantTable] = {}
    models: dict[Name, ModelTable] = {}


@dataclass(frozen=True)
class Zoo:
    path: Path
    operators: list[str]
    variants: dict[str, Variant]
    models: dict[str, ModelEntry]

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    @property
    def families(self) -> list[str]:
        return list(dict.fromkeys(entry.family for entry in self.models.values()))
