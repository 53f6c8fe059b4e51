"""Plans by the shapes of their arguments."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from pbconv.base.dtypes import Array
from pbconv.kernel.facts import Fact
from pbconv.kernel.handles import Handle

Planned = TypeVar("Planned")
MOST_EXACT_PLANS = 4


class ShapeCache(Generic[Planned]):
    """The first few sets of shapes each get an exact plan. All later ones share a general plan,
    which is made again only when it must be more general still; so time and memory stay bounded.
    """

    def __init__(self, declared: Sequence[Fact], make: Callable[[list[Fact]], Planned]) -> None:
        self._declared = declared
        self._make = make
        self._handles = [
            index
            for index, fact in enumerate(declared)
            if fact.dtype and fact.dtype.kind == "handle" and not fact.constant
        ]
        self._exact: dict[Hashable, Planned] = {}
        self._seen: list[Fact] = []
        self._general: Planned | None = None
        self._lock = threading.Lock()

    def get(self, args: Sequence[Array]) -> Planned:
        key: Hashable = tuple([arg.shape for arg in args])
        if self._handles:
            contents = [_content(args[index]) for index in self._handles]
            key = (key, *[fact and fact.key() for fact in contents])
        found = self._exact.get(key)
        if found is None:
            with self._lock:
                return self._plan(key, args)
        return found

    def _plan(self, key: Hashable, args: Sequence[Array]) -> Planned:
        if key in self._exact:
            return self._exact[key]
        facts = [
            fact if fact.constant else Fact(fact.dtype, arg.shape, content=_content(arg))
            for fact, arg in zip(self._declared, args)
        ]
        widened = [old.either(new) for old, new in zip(self._seen or facts, facts)]
        if len(self._exact) < MOST_EXACT_PLANS:
            plan = self._exact[key] = self._make(facts)
        elif self._general is None or [f.key() for f in widened] != [f.key() for f in self._seen]:
            plan = self._general = self._make(widened)
        else:
            plan = self._general
        self._seen = widened
        return plan


def _content(value: Array) -> Fact | None:
    handle = value.item() if value.dtype == object and not value.ndim else None
    return handle.content() if isinstance(handle, Handle) else None
