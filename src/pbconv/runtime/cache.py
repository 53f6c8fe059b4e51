"""Plans by the shapes of their arguments."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from pbconv.base.dtypes import Array
from pbconv.kernel.facts import Fact
from pbconv.kernel.handles import Handle

Planned = TypeVar("Planned")
MOST_EXACT_PLANS = 4
_RECENT_RUNS = 12
_LEAST_RECENT_USES = 3


class ShapeCache(Generic[Planned]):
    """A few sets of shapes get an exact plan: those with a new batch size, and those that come
    often. All others share a general plan, which is made again only when it must be more general
    still. So a new length seldom waits for planning, and time and memory stay bounded.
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
        self._recent: deque[Hashable] = deque(maxlen=_RECENT_RUNS)
        self._batch_sizes: set[Hashable] = set()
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
        is_covered = [fact.key() for fact in widened] == [fact.key() for fact in self._seen]
        if not is_covered:
            self._seen, self._general = widened, None
        if len(self._exact) < MOST_EXACT_PLANS and self._deserves_plan(key, facts):
            plan = self._exact[key] = self._make(facts)
            return plan
        if self._general is None:
            self._general = self._make(widened)
        return self._general

    def _deserves_plan(self, key: Hashable, facts: Sequence[Fact]) -> bool:
        """A new batch size does at once, since only an exact plan can split its batch."""
        sizes = next((fact.shape[:1] for fact in facts if fact.shape), ())
        self._recent.append(key)
        if self._recent.count(key) >= _LEAST_RECENT_USES or sizes not in self._batch_sizes:
            self._batch_sizes.add(sizes)
            return True
        return False


def _content(value: Array) -> Fact | None:
    handle = value.item() if value.dtype == object and not value.ndim else None
    return handle.content() if isinstance(handle, Handle) else None
