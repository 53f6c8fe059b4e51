"""Tables and figures for people."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pbconv.base import shapes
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


def show_type(dtype: object, shape: shapes.Shape) -> str:
    return f"{dtype or '?'}{shapes.show(shape)}"


def abridged(items: Sequence[str], most: int) -> str:
    return ", ".join([*items[:most], "..."] if len(items) > most else items)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def amount(value: float, unit: str) -> str:
    """Three digits or so, with a decimal prefix: 14.2 MB."""
    for power, prefix in enumerate(("", "k", "M", "G", "T", "P")):
        if value < 999.5 * 1000**power:
            return f"{value / 1000**power:.3g} {prefix}{unit}"
    return f"over 1,000 P{unit}"
