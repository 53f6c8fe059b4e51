"""How commands print. Results go to stdout, and everything else to stderr."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from pbconv.base.errors import printable
from pbconv.report.encoding import to_json
from pbconv.report.text import table

T = TypeVar("T")


def print_json(document: Any) -> None:
    """Print strict JSON. Arrays, dataclasses, bytes and non-finite floats are all welcome."""
    click.echo(to_json(document))


def print_lines(lines: Iterable[str]) -> None:
    """Print lines that may hold a model's text."""
    if text := "\n".join(map(printable, lines)):
        click.echo(text)


def print_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    print_lines(table(rows, header))


def note(message: str) -> None:
    """Tell the user something that is not the command's result."""
    click.echo(printable(message), err=True)


@contextmanager
def progress(items: Iterable[T], label: str, length: int | None = None) -> Iterator[Iterable[T]]:
    """Give `items` back, with a bar that follows them if stderr is a terminal."""
    hidden = not sys.stderr.isatty()
    with click.progressbar(items, length, label=label, hidden=hidden, file=sys.stderr) as bar:
        yield bar


def counting(items: Iterable[T], label: str, length: int | None = None) -> Iterator[T]:
    with progress(items, label, length) as bar:
        yield from bar
