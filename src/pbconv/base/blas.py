"""The BLAS library under NumPy: how many threads it uses, and what it is good at."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

_WITH_SMALL_KERNEL = ("SkylakeX", "Cooperlake", "SapphireRapids")

_lock = threading.Lock()
_bounds: list[int] = []
_found: list[int] = []
_own_bound: ContextVar[int | None] = ContextVar("bound", default=None)


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _host_settings() -> list[int]:
    return _found if _bounds else [library.get_num_threads() or 1 for library in _libraries()]


def usable_cores() -> int:
    """As many as the host program lets BLAS use, within this thread's own bound."""
    with _lock:
        cores = min(_host_settings(), default=os.cpu_count() or 1)
    return min(cores, _own_bound.get() or cores)


def has_small_kernel() -> bool:
    """Whether it multiplies small matrices without packing them first."""
    return any(getattr(found, "architecture", "") in _WITH_SMALL_KERNEL for found in _libraries())


@contextmanager
def bounded(threads: int) -> Iterator[None]:
    """The setting is process-wide: the least bound holds, and the last to leave restores it."""

    def apply() -> None:
        for library, found in zip(_libraries(), _found):
            library.set_num_threads(min([found, *_bounds]))

    with _lock:
        _found[:] = _host_settings()
        _bounds.append(threads)
        apply()
    token = _own_bound.set(threads)
    try:
        yield
    finally:
        _own_bound.reset(token)
        with _lock:
            _bounds.remove(threads)
            apply()
