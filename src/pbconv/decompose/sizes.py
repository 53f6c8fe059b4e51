"""Arithmetic on sizes, each of which is an int or, where it is dynamic, an int32 scalar."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from pbconv.base import dtypes
from pbconv.kernel.inputs import partial_ints
from pbconv.rewrite.builder import Builder, Value


def larger(b: Builder, x: Any, y: Any) -> Any:
    return b.Maximum(x, y) if isinstance(x, Value) or isinstance(y, Value) else max(x, y)


def smaller(b: Builder, x: Any, y: Any) -> Any:
    return b.Minimum(x, y) if isinstance(x, Value) or isinstance(y, Value) else min(x, y)


def clamped(b: Builder, places: Any, size: Any) -> Any:
    """The nearest indices into an axis of `size` elements."""
    return larger(b, smaller(b, places, size - 1), 0)


def items_of(vector: Value) -> list[Any]:
    known = partial_ints(vector.fact) or (None,) * vector.dim(0)
    return [
        vector.take(place).astype(dtypes.INT32) if item is None else item
        for place, item in enumerate(known)
    ]


def broadcast_sizes(b: Builder, *shapes: Sequence[Any]) -> list[Any]:
    """Of shapes that are assumed to broadcast."""

    def joint(sizes: list[Any]) -> Any:
        dynamic = [size for size in sizes if isinstance(size, Value)]
        fixed = [size for size in sizes if not isinstance(size, Value) and size != 1]
        if fixed or not dynamic:
            return fixed[0] if fixed else 1
        return reduce(lambda x, y: b.where(b.Equal(x, 1), y, x), dynamic)

    axes = range(-max(map(len, shapes)), 0)
    return [joint([shape[axis] for shape in shapes if len(shape) >= -axis]) for axis in axes]
