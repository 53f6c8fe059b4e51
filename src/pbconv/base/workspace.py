"""Large arrays that reuse their memory: fresh pages cost as much as a pass over them.

A buffer is free again when no array refers to it any more, so nothing need be given back, and
whatever keeps an array keeps its values.
"""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Iterator, Sequence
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

Pool = list[tuple[int, int, Array]]
"""Each buffer's capacity, the offset at which it is aligned, and itself; the last used first."""


class _Local(threading.local):
    def __init__(self) -> None:
        self.pool: Pool = []


_local = _Local()
_spare_pools: list[Pool] = []


def _references(entry: tuple[int, int, Array]) -> int:
    return sys.getrefcount(entry[2])


_UNUSED = _references((0, 0, np.empty(0)))


def empty(shape: Sequence[int], dtype: np.dtype[Any] = _FLOAT32) -> Array:
    size = math.prod(shape) * dtype.itemsize
    if size < _LEAST_BYTES:
        return np.empty(shape, dtype)
    limits.check_tensor(shape, dtype.itemsize)
    if size > _MOST_BYTES // 4 or dtype.hasobject:
        return np.empty(shape, dtype)
    pool = _local.pool
    for index, entry in enumerate(pool):
        if entry[0] >= size and _references(entry) == _UNUSED:
            del pool[index]
            break
    else:
        entry = _grown(pool, size)
    pool.insert(0, entry)
    return np.ndarray(shape, dtype, entry[2], entry[1])


def _grown(pool: Pool, size: int) -> tuple[int, int, Array]:
    """A new buffer, which takes the place of one that is free but too small."""
    for index, entry in enumerate(pool):
        if _references(entry) == _UNUSED:
            del pool[index]
            break
    while len(pool) >= _MOST_BUFFERS or size + sum(entry[0] for entry in pool) > _MOST_BYTES:
        pool.pop()
    return _buffer(size)


def _buffer(size: int) -> tuple[int, int, Array]:
    buffer = np.empty(size + _ALIGNMENT, np.uint8)
    return size, -buffer.__array_interface__["data"][0] % _ALIGNMENT, buffer


def aligned_copy(values: Array) -> Array:
    """C-contiguous, starting on a cache line, and not part of any pool."""
    _, offset, buffer = _buffer(values.nbytes)
    copy: Array = np.ndarray(values.shape, values.dtype, buffer, offset)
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
