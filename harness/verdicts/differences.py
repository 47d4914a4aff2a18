"""What differs between two rows of a case, short of timing them."""

from collections.abc import Mapping

from harness.store.figures import FIGURES, Figure
from harness.store.status import Status
from harness.verdicts.records import FigureChange, Row, StatusChange

# Two runs' processes are not alike enough: this figure is taken from the side-by-side timing.
PEAK_MEMORY = "peak_rss_bytes"
_TIMED_CONTENT = ("artifact", "feeds", "onnxruntime", "setting")


def status_rank(row: Row) -> int:
    """Higher is worse: checked, only timed, only analysed, failed."""
    return 3 if row["failed"] else {Status.OK: 0, Status.UNVERIFIABLE: 1}.get(row["status"], 2)


def status_change(base: Row, head: Row) -> StatusChange | None:
    if status_rank(head) < status_rank(base):
        return StatusChange.FIXED
    if status_rank(head) == status_rank(base):
        return StatusChange.STILL_FAILING if head["failed"] else None
    kinds = {Status.WRONG: StatusChange.WRONG, Status.UNVERIFIABLE: StatusChange.NO_LONGER_CHECKED}
    return kinds.get(head["status"], StatusChange.NEWLY_FAILING)


def timed_content(row: Row) -> tuple[str, ...]:
    """Two rows that agree in this are `identical`."""
    return tuple(row[name] for name in _TIMED_CONTENT)


def figure_changes(base: Row, head: Row) -> list[FigureChange]:
    alike = base["machine"] == head["machine"]
    # Any harmless change of the order of operations moves rounding, and the check has already bounded it.
    only_rounding = head["lossy"] is False and not base["lossy"]
    left_out = (PEAK_MEMORY, "error") if only_rounding else (PEAK_MEMORY,)
    gated = [each for each in FIGURES if each.name not in left_out and (alike or not each.depends_on_machine)]
    changes = (figure_change(figure, base[figure.name], head[figure.name]) for figure in gated)
    return [change for change in changes if change]


def figure_change(figure: Figure, base: float | None, head: float | None) -> FigureChange | None:
    if base is None or base != base:  # Not known then, or NaN.
        return None
    if head is None or head != head:
        return FigureChange(figure.name, float(base), None, worse=True)
    if head == base or abs(head - base) <= max(figure.relative * abs(base), figure.absolute):
        return None
    return FigureChange(
        figure.name, float(base), float(head), worse=(head > base) == (figure.better == "lower")
    )


def causes(base: Row, head: Row, rewrites: tuple[Mapping[str, int], Mapping[str, int]]) -> list[str]:
    """Which of the model file, a pass, the feeds, the settings, onnxruntime and the machine changed."""

    def differs(name: str) -> bool:
        return base[name] is not None and head[name] is not None and base[name] != head[name]

    found = []
    if differs("source"):
        found.append("the model file changed")
    if differs("passes"):
        found.append(f"the passes changed from {_passes(base)} to {_passes(head)}")
    elif differs("artifact") and not differs("source"):
        found.append(f"a pass changed: {_passes(head)} made another model from the same file")
    before, after = rewrites
    if differs("artifact"):
        moved = [rule for rule in sorted({*before, *after}) if before.get(rule) != after.get(rule)]
        found += [
            f"rule {rule} applied {after.get(rule, 0)} times, not {before.get(rule, 0)}" for rule in moved
        ]
    if differs("feeds"):
        found.append("the feeds changed")
    for name, what in (("setting", "the settings"), ("onnxruntime", "onnxruntime")):
        if differs(name):
            found.append(f"{what} changed from {base[name]} to {head[name]}")
    if differs("machine"):
        found.append(f"the machine changed from {base['cpu']} to {head['cpu']}")
    return found


def _passes(row: Row) -> str:
    return ", ".join(row["passes"]) or "none"
