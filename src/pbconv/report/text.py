"""Tables for people."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pbconv.base.errors import printable

_WIDEST_COLUMN = 72


class Figure(str):
    """A cell that is aligned to the right, as an int is."""


def table(
    rows: Iterable[Sequence[object]], header: Sequence[str] = (), indent: str = ""
) -> list[str]:
    """Lines of aligned columns. None is an empty cell, and a very long cell juts out."""
    body = [[_cell(value) for value in row] for row in rows]
    lines = [list(header), *body] if header else body
    columns = [
        (
            max((len(cell) for cell in cells if len(cell) <= _WIDEST_COLUMN), default=0),
            any(isinstance(cell, Figure) for cell in cells),
        )
        for cells in zip(*lines)
    ]
    return [
        indent
        + "  ".join(
            cell.rjust(width) if to_right else cell.ljust(width)
            for cell, (width, to_right) in zip(line, columns)
        ).rstrip()
        for line in lines
    ]


def _cell(value: object) -> str:
    if isinstance(value, Figure):
        return value
    if type(value) is int:
        return Figure(f"{value:,}")
    return "" if value is None else printable(str(value))
