"""How work below the command line tells a user what it does. The library is silent."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, TypeVar

Item = TypeVar("Item")


class Listener(NamedTuple):
    note: Callable[[str], None]
    progress: Callable[[Iterable[Any], str, int | None], Iterable[Any]]


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def without_repeats() -> Iterator[None]:
    """Each note is given only once."""
    listener = _listener.get()
    token = _listener.set(listener and listener._replace(note=cache(listener.note)))
    try:
        yield
    finally:
        _listener.reset(token)


def note(message: str) -> None:
    if listener := _listener.get():
        listener.note(message)


def progress(items: Iterable[Item], label: str, length: int | None = None) -> Iterable[Item]:
    """The items, while a bar counts them. `length` is for items that have no `len`."""
    listener = _listener.get()
    return listener.progress(items, label, length) if listener else items
