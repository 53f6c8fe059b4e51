"""The BLAS library under NumPy: how many threads it uses, and what it is good at.

threadpoolctl finds the libraries, but what its setters do changes with its version: MKL's count is
the process's or the thread's, and from 3.8 only one thread may set OpenBLAS's, which locks out the
host program. So the functions of those two are called directly.

An OpenMP build of OpenBLAS is bounded through OpenMP alone. Version 0.3.34 hangs if both that and
its own setter are used, as they would be by a host with a threadpoolctl before 3.7.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import product
from typing import Any

_WITH_SMALL_KERNEL = ("SkylakeX", "Cooperlake", "SapphireRapids")

_lock = threading.Lock()
_own_bound: ContextVar[int | None] = ContextVar("bound", default=None)


class _Count:
    """A library's number of threads, where each calling thread has its own, as with OpenMP."""

    def __init__(self, get: Callable[[], int | None], put: Callable[[int], Any]) -> None:
        self._get, self._put = get, put

    def allowed(self) -> int:
        """By the host program."""
        return self._get() or 1

    def bound(self, threads: int, undo: ExitStack) -> None:
        before = self.allowed()
        self._put(min(threads, before))
        undo.callback(self._put, before)


class _MklCount(_Count):
    def bound(self, threads: int, undo: ExitStack) -> None:
        # It gives the thread's former setting, which is 0 if that followed the process's.
        undo.callback(self._put, self._put(min(threads, self.allowed())))


class _SharedCount(_Count):
    """One number for the process: the least bound holds, and the last to leave restores it."""

    def __init__(self, get: Callable[[], int | None], put: Callable[[int], Any]) -> None:
        super().__init__(get, put)
        self._bounds: list[int] = []
        self._hosts = self._ours = 0

    def allowed(self) -> int:
        with _lock:
            return self._host_setting()

    def bound(self, threads: int, undo: ExitStack) -> None:
        self._change(self._bounds.append, threads)
        undo.callback(self._change, self._bounds.remove, threads)

    def _host_setting(self) -> int:
        """The host may have changed it while a bound held."""
        now = self._get() or 1
        return self._hosts if self._bounds and now == self._ours else now

    def _change(self, edit: Callable[[int], None], threads: int) -> None:
        with _lock:
            self._hosts = self._host_setting()
            edit(threads)
            self._ours = min([self._hosts, *self._bounds])
            self._put(self._ours)


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _count_of(library: Any) -> _Count:
    code = library.dynlib
    if library.internal_api == "mkl" and hasattr(code, "MKL_Set_Num_Threads_Local"):
        return _MklCount(code.MKL_Get_Max_Threads, code.MKL_Set_Num_Threads_Local)
    if library.internal_api == "openblas":
        if library.threading_layer == "openmp" and hasattr(code, "omp_set_num_threads"):
            return _Count(code.omp_get_max_threads, code.omp_set_num_threads)
        for prefix, suffix in product(("", "scipy_"), ("", "64_", "_64")):
            if put := getattr(code, f"{prefix}openblas_set_num_threads{suffix}", None):
                return _SharedCount(getattr(code, f"{prefix}openblas_get_num_threads{suffix}"), put)
    return _SharedCount(library.get_num_threads, library.set_num_threads)


@cache
def _found_counts() -> list[_Count]:
    return list(map(_count_of, _libraries()))


def _counts() -> list[_Count]:
    with _lock:  # Threads that came at once would otherwise each make their own.
        return _found_counts()


def usable_cores() -> int:
    """As many as the host program lets BLAS use, within this thread's own bound."""
    cores = min([count.allowed() for count in _counts()], default=os.cpu_count() or 1)
    return min(cores, _own_bound.get() or cores)


def has_small_kernel() -> bool:
    """Whether it multiplies small matrices without packing them first."""
    return any(getattr(found, "architecture", "") in _WITH_SMALL_KERNEL for found in _libraries())


@contextmanager
def bounded(threads: int) -> Iterator[None]:
    """Bound the products that this thread makes. A thread that it starts must do so itself."""
    with ExitStack() as undo:
        for count in _counts():
            count.bound(threads, undo)
        undo.callback(_own_bound.reset, _own_bound.set(min(threads, _own_bound.get() or threads)))
        yield
