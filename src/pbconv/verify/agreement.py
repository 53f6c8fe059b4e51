"""Whether a result is the expected one, as far as rounding allows."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array

_TOLERANCES = {"float16": 2e-2, "bfloat16": 1e-1}
_TOLERANCE = 1e-3
_USUAL_QUANTILE = 0.1


class Difference(NamedTuple):
    size: float
    """For floats, a share of the largest expected magnitude. Else the share of unequal values."""
    text: str


def is_inexact(value: Array) -> bool:
    return dtypes.from_numpy(value.dtype).kind in ("float", "complex")


def allowance(expected: Array) -> float:
    """The share of a value that rounding explains."""
    return _TOLERANCES.get(expected.dtype.name, _TOLERANCE) if is_inexact(expected) else 0


def largest(values: Array) -> float:
    """The largest finite magnitude."""
    values = _widened(values)
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def gaps(found: Array, expected: Array) -> Array:
    """How far apart two arrays of one type and shape are, value by value. Only floats are near."""
    if not is_inexact(expected):
        return np.where(found == expected, np.float32(0), np.float32(np.inf))
    found, expected = _widened(found), _widened(expected)
    with np.errstate(all="ignore"):
        is_same = (found == expected) | (np.isnan(found) & np.isnan(expected))
        apart = np.abs(found - expected)
        return np.where(is_same, 0, np.where(np.isnan(apart), np.inf, apart))


def mismatches(found: Array, expected: Array) -> Array:
    """Which values differ by more than rounding. For another type or shape, a scalar True.

    A float is measured against its own magnitude, but no less than the output's usual one. So a
    mask of -1e9, or boxes in pixels, do not hide an error in the scores beside them.
    """
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return np.array(True)
    apart = gaps(found, expected)
    if not is_inexact(expected):
        return np.asarray(apart > 0)
    sizes = np.nan_to_num(np.abs(_widened(expected)), posinf=0)
    wrong = apart > allowance(expected) * np.maximum(sizes, min(largest(expected), 1))
    if wrong.any() and sizes.any():
        usual = np.quantile(np.unique(sizes[sizes > 0]), _USUAL_QUANTILE, method="lower")
        wrong &= apart > allowance(expected) * usual
    return np.asarray(wrong)


def difference(found: Array, expected: Array) -> Difference:
    if found.shape != expected.shape or found.dtype != expected.dtype:
        new, old = (f"{x.dtype}{shapes.show(x.shape)}" for x in (found, expected))
        return Difference(math.inf, f"is {new}, not {old}")
    apart = gaps(found, expected)
    if not is_inexact(expected):
        count = np.count_nonzero(apart)
        text = f"differs in {count:,} of {expected.size:,} values"
        return Difference(count / max(expected.size, 1), text)
    gap, scale = float(apart.max(initial=0)), largest(expected)
    text = f"differs by {gap:.3g}, and its largest is {scale:.3g}"
    return Difference(gap / scale if scale else math.inf if gap else 0, text)


def _widened(values: Array) -> Array:
    return values.astype(np.float32) if values.dtype.itemsize < 4 else values
