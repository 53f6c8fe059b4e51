"""Prepared weights, made once for all the plans that need them, and freed with the last of those.

It assumes that a constant's memory is never written to. That holds for a variable's too, since an
assignment replaces its value whole.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from pbconv.base.dtypes import Array

Made = TypeVar("Made")
LEAST_SHARED_VALUES = 2**13

# An entry keeps the arrays that its key has the addresses of, so that no others can take those.
_entries: dict[Hashable, tuple[weakref.ref[Any], tuple[Any, ...]]] = {}


def shared(make: Callable[..., Made], *args: Any) -> Made:
    """`make(*args)`, or its earlier result for the same arrays, if that is still in use."""
    found: Made | None = recall(make, *args)
    return remember(make(*args), make, *args) if found is None else found


def recall(*parts: Any) -> Any:
    entry = _entries.get(_key(parts))
    return entry and entry[0]()


def remember(value: Made, *parts: Any) -> Made:
    """Gives what to use in the place of `value`."""
    kept: Any = value
    if isinstance(value, np.ndarray):
        if any(isinstance(part, np.ndarray) and np.may_share_memory(value, part) for part in parts):
            return value
        # Views keep only the owner of their memory alive.
        kept = _owner(value)
    if value is not None:
        key, forget = _key(parts), _entries.pop
        _entries[key] = (weakref.ref(kept, lambda _: forget(key, None)), parts)
    return kept  # type: ignore[no-any-return]


def _owner(array: Array) -> Array:
    """With the same values."""
    base = array.base
    if isinstance(base, np.ndarray) and base.flags.owndata and _identity(base) == _identity(array):
        return base
    return array if array.flags.owndata else array.copy()


def _key(parts: tuple[Any, ...]) -> Hashable:
    return tuple(_identity(part) if isinstance(part, np.ndarray) else part for part in parts)


def _identity(array: Array) -> Hashable:
    """Each plan computes its own small arrays, so those count by their values."""
    if array.size < LEAST_SHARED_VALUES:
        return array.dtype, array.shape, array.tobytes()
    return array.dtype, array.shape, array.strides, array.__array_interface__["data"][0]
