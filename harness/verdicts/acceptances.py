"""The file of accepted changes, which users commit beside their zoo."""

from collections.abc import Sequence
from pathlib import Path

import tomli_w
from pydantic import Field

from harness.files import replacing
from harness.store.figures import FIGURES
from harness.verdicts.differences import figure_change
from harness.verdicts.records import Key, Row
from harness.zoo.documents import FORMAT_VERSION, Document, Table, read_document

_HEADER = (
    f"# Changes that `harness compare` no longer reports. Commit this file.\nversion = {FORMAT_VERSION}\n"
)
REMOVED = "removed"


class Acceptance(Table):
    """It names content, never a commit, so that it survives a squash or a rebase."""

    model: str
    variant: str
    point: str
    setting: str
    status: str  # A case's status, or REMOVED.
    artifact: str | None = None
    feeds: str | None = None
    onnxruntime: str | None = None
    # Where the artifact alone does not tell the accepted result from its baseline.
    figures: dict[str, float] = Field(default_factory=dict)
    since: str = ""  # The accepted run. The same bytes in an earlier one were not what was meant.
    reason: str = Field(min_length=1)

    @property
    def key(self) -> Key:
        return Key(self.model, self.variant, self.point, self.setting)

    def covers(self, run: str, row: Row | None) -> bool:
        """Whether this is a run's result for the case. None: the case has gone from the run."""
        if run < self.since or self.status != (row["status"] if row else REMOVED):
            return False
        if row is None:
            return True
        named = {name: getattr(self, name) for name in ("artifact", "feeds", "onnxruntime")}
        figures = [figure for figure in FIGURES if figure.name in self.figures]
        return (
            self.artifact == row["artifact"]
            and all(value in (None, row[name]) for name, value in named.items())
            and not any(figure_change(each, self.figures[each.name], row[each.name]) for each in figures)
        )


class _File(Document):
    accepted: list[Acceptance] = Field(default_factory=list)


def acceptances_path(zoo: Path) -> Path:
    return zoo.with_suffix(".accepted.toml")


def read_acceptances(path: Path) -> list[Acceptance]:
    return read_document(_File, path).accepted if path.exists() else []


def add_acceptances(path: Path, new: Sequence[Acceptance]) -> None:
    """Append, which keeps the user's comments and makes a plain diff."""
    text = path.read_text(encoding="utf-8-sig") if path.exists() else _HEADER
    for each in new:
        fields = each.model_dump(exclude_none=True, exclude={"figures"})
        figures = ", ".join(f"{name} = {value!r}" for name, value in each.figures.items())
        text = f"{text.rstrip()}\n\n[[accepted]]\n{tomli_w.dumps(fields)}"
        text += f"figures = {{ {figures} }}\n" if figures else ""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
        read_acceptances(draft)  # What was typed by hand, such as an inline array, may not take an addition.
