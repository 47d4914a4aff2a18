"""Plain aligned columns. A row is one line however narrow the terminal, so that a log can be searched."""

from collections.abc import Sequence

import typer
from rich.cells import cell_len, set_cell_size

from harness.report.units import printable


def print_columns(
    names: Sequence[str], rows: Sequence[Sequence[str]], colours: Sequence[str | None] = ()
) -> None:
    """A column that is empty in every row is left out."""
    table = [[printable(cell) for cell in row] for row in (names, *rows)]
    widths = {
        index: max(map(cell_len, column))
        for index, column in enumerate(zip(*table, strict=True))
        if any(column[1:])
    }
    for number, row in enumerate(table if rows else ()):
        line = "  ".join(set_cell_size(row[index], width) for index, width in widths.items()).rstrip()
        typer.secho(line, bold=number == 0, fg=colours[number - 1] if number and colours else None)
