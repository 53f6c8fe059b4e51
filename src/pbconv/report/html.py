"""HTML for notebooks. Whatever a model says stays text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

from pbconv.base.errors import printable

_MOST_ROWS = 40
_LONGEST_CELL = 200


def html_table(caption: str, rows: Sequence[Sequence[str]]) -> str:
    shown = [*rows[:_MOST_ROWS]]
    if len(rows) > _MOST_ROWS:
        shown.append([f"and {len(rows) - _MOST_ROWS:,} more"])
    cells = ("".join(f'<td style="text-align: left">{_code(c)}</td>' for c in row) for row in shown)
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    return f"<table><caption>{_code(caption)}</caption>{body}</table>"


def html_lines(lines: Iterable[str]) -> str:
    text = "\n".join(escape(printable(line)) for line in lines)
    return f"<pre>{text}</pre>"


def _code(text: str) -> str:
    """Within this tag, a notebook does not take dollar signs for mathematics."""
    return f"<code>{escape(printable(text[:_LONGEST_CELL]))}</code>"
