"""The sum of the tensors that a run holds."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.limits import Limits


class LiveTensors:
    """Counts memory from the step that makes it until nothing refers to it.

    So a view costs nothing, and what a list or a caller's frame holds still counts. Feeds,
    constants and variables are read-only, by which they are left out.
    """

    def __init__(self, limits: Limits, most_bytes: int) -> None:
        self._limits = limits
        self._most_bytes = most_bytes
        self._total = 0
        self._sizes: dict[int, int] = {}
        self._freed: list[int] = []
        self._lock = threading.Lock()

    def add(self, values: Iterable[object]) -> None:
        """Count a step's outputs, and raise if the sum is past the limit."""
        with self._lock:
            while self._freed:
                self._total -= self._sizes.pop(self._freed.pop())
            for value in values:
                if isinstance(value, np.ndarray) and value.flags.writeable:
                    self._count(_owner(value))
            if self._total > self._most_bytes:
                what = f"the tensors that the run holds take {self._total:,} bytes"
                raise self._limits.exceeded("live_bytes", what)

    def _count(self, owner: Array) -> None:
        if id(owner) not in self._sizes:
            size = self._sizes[id(owner)] = _size(owner)
            self._total += size
            weakref.finalize(owner, self._freed.append, id(owner))


def _owner(value: Array) -> Array:
    while isinstance(value.base, np.ndarray):
        value = value.base
    return value


def _size(value: Array) -> int:
    if not value.dtype.hasobject:
        return value.nbytes
    return value.nbytes + sum(len(item) for item in value.ravel() if isinstance(item, bytes))
