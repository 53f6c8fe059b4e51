"""Large arrays that reuse their memory: fresh pages cost as much as a pass over them.

A buffer is free again when no array refers to it any more, so nothing need be given back, and
whatever keeps an array keeps its values. Each use of a buffer is one array, of which all others
are views, so a weak reference to that array tells.
"""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pbconv.base import limits
from pbconv.base.dtypes import Array

_FLOAT32 = np.dtype(np.float32)
_LEAST_BYTES = 2**16
_MOST_BYTES = 2**28
_MOST_BUFFERS = 32
_ALIGNMENT = 64


class _Buffer:
    __slots__ = ("memory", "size", "user")

    def __init__(self, size: int) -> None:
        self.size = size
        # Were it an array, NumPy would make views refer to it, and not to the user.
        self.memory = _aligned(size).data
        self.user: Callable[[], Array | None] = lambda: None


Pool = list[_Buffer]
"""The last used first."""


class _Local(threading.local):
    def __init__(self) -> None:
        self.pool: Pool = []


_local = _Local()
_spare_pools: list[Pool] = []


def empty(shape: Sequence[int], dtype: np.dtype[Any] = _FLOAT32) -> Array:
    size = math.prod(shape) * dtype.itemsize
    if size < _LEAST_BYTES:
        return np.empty(shape, dtype)
    limits.check_tensor(shape, dtype.itemsize)
    if size > _MOST_BYTES // 4 or dtype.hasobject:
        return np.empty(shape, dtype)
    pool = _local.pool
    for index, buffer in enumerate(pool):
        if buffer.size >= size and buffer.user() is None:
            del pool[index]
            break
    else:
        buffer = _grown(pool, size)
    pool.insert(0, buffer)
    user = np.frombuffer(buffer.memory, dtype, size // dtype.itemsize)
    buffer.user = weakref.ref(user)
    return user.reshape(shape)


def _grown(pool: Pool, size: int) -> _Buffer:
    """A new buffer, which takes the place of one that is free but too small."""
    for index, buffer in enumerate(pool):
        if buffer.user() is None:
            del pool[index]
            break
    while len(pool) >= _MOST_BUFFERS or size + sum(held.size for held in pool) > _MOST_BYTES:
        pool.pop()
    return _Buffer(size)


def _aligned(size: int) -> Array:
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    offset = -memory.__array_interface__["data"][0] % _ALIGNMENT
    return memory[offset : offset + size]


def aligned_copy(values: Array) -> Array:
    """C-contiguous, starting on a cache line, and not part of any pool."""
    copy: Array = np.ndarray(values.shape, values.dtype, _aligned(values.nbytes))
    copy[...] = values
    return copy


@contextmanager
def borrowed() -> Iterator[None]:
    """Let a short-lived thread use the buffers that an earlier one left."""
    try:
        _local.pool = _spare_pools.pop()
    except IndexError:
        _local.pool = []
    try:
        yield
    finally:
        _spare_pools.append(_local.pool)
