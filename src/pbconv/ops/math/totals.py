"""Adding up many floats accurately, however they lie in memory.

NumPy adds in pairs only along the axis that it walks innermost. Along any other it adds one value
at a time, and its error grows with their number: a float32 sum of ones stops at 2**24.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array

FEW_TERMS = 2**9
"""So many terms may be added one at a time."""
LONG_RUN = 2**12
"""Beyond this, what can only be done step by step is done in double precision."""
_LARGE = 2**14


def wide_type(x: Array) -> np.dtype[Any]:
    """The type in which a long run over `x` is computed."""
    if x.dtype.kind in "biu":
        return x.dtype
    return np.dtype(np.complex128 if x.dtype.kind == "c" else np.float64)


def total(x: Array, axes: Sequence[int], keep_dims: bool = False) -> Any:
    """The sum over distinct axes, in the type of `x`."""
    if x.size <= FEW_TERMS or x.dtype.kind not in "fc" or not axes:
        return x.sum(tuple(axes), x.dtype, keepdims=keep_dims)
    if x.size < _LARGE and x.flags.c_contiguous and x.shape[axes[0]] == x.size:
        return x.sum(tuple(axes), keepdims=keep_dims)  # One row, which is added in pairs.
    chosen = tuple(sorted(axis % x.ndim for axis in axes))
    has_few_terms = math.prod([x.shape[axis] for axis in chosen]) <= FEW_TERMS
    is_one_run = chosen[-1] - chosen[0] < len(chosen)
    if has_few_terms and (x.size < _LARGE or not is_one_run or not x.flags.c_contiguous):
        return x.sum(chosen, keepdims=keep_dims)
    sums = _of_contiguous(x, chosen) if x.flags.c_contiguous else _of_strided(x, chosen)
    return sums if keep_dims else sums.squeeze(chosen)


def add_at(target: Array, places: Any, values: Any) -> None:
    """`np.add.at`, where any number of the values may fall in one place."""
    wide = wide_type(target)
    first = places[0] if isinstance(places, tuple) and places else places
    if np.size(first) <= LONG_RUN or wide == target.dtype:
        np.add.at(target, places, np.asarray(values, target.dtype))
        return
    sums = target.astype(wide)
    np.add.at(sums, places, np.asarray(values, wide))
    target[...] = sums


def _of_strided(x: Array, axes: tuple[int, ...]) -> Any:
    order = sorted(range(x.ndim), key=lambda axis: -x.strides[axis])
    stored = x.transpose(order)
    if not stored.flags.c_contiguous:
        return x.sum(axes, wide_type(x), keepdims=True).astype(x.dtype)
    sums = _of_contiguous(stored, [place for place, axis in enumerate(order) if axis in axes])
    return sums.transpose(np.argsort(order))


def _of_contiguous(x: Array, axes: Sequence[int]) -> Array:
    """One run of neighbouring axes after another, keeping the dimensions."""
    remaining = list(axes)
    while remaining:
        first = last = remaining.pop()
        while remaining and remaining[-1] == first - 1:
            first = remaining.pop()
        before, after = x.shape[:first], x.shape[last + 1 :]
        sums = _of_rows(x.reshape(math.prod(before), -1, math.prod(after)))
        x = sums.reshape(before + (1,) * (last + 1 - first) + after)
    return x


def _of_rows(x: Array) -> Any:
    """Over the middle of three axes.

    NumPy is also slow where the last axis is short. Adding groups of rows, then the groups, cures
    that too.
    """
    batch, count, width = x.shape
    if width == 1:
        if count > LONG_RUN or x.dtype.kind == "c":  # Pairs are then more accurate than BLAS.
            return x.reshape(batch, count).sum(1)
        return x.reshape(batch, count) @ np.ones(count, x.dtype)
    if count <= FEW_TERMS:
        return x.sum(1)
    group = max(math.isqrt(count), count // FEW_TERMS)
    whole = count - count % group
    partial = x[:, :whole].reshape(batch, -1, group * width).sum(1).reshape(batch, group, width)
    partial[:, : count - whole] += x[:, whole:]
    return _of_rows(partial)
