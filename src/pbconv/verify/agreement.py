"""Whether a result is the expected one, as far as rounding allows."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array

_TOLERANCES = {"float16": 2e-2, "bfloat16": 1e-1}
_TOLERANCE = 1e-3


class Difference(NamedTuple):
    size: float
    """For floats, a share of the largest expected magnitude. Else the share of unequal values."""
    text: str


def is_inexact(value: Array) -> bool:
    return dtypes.from_numpy(value.dtype).kind in ("float", "complex")


def allowance(expected: Array) -> float:
    """The largest `Difference.size` that rounding explains."""
    return _TOLERANCES.get(expected.dtype.name, _TOLERANCE) if is_inexact(expected) else 0


def difference(found: Array, expected: Array) -> Difference:
    if found.shape != expected.shape or found.dtype != expected.dtype:
        new, old = (f"{x.dtype}{shapes.show(x.shape)}" for x in (found, expected))
        return Difference(math.inf, f"is {new}, not {old}")
    if not is_inexact(expected):
        count = np.count_nonzero(found != expected)
        text = f"differs in {count:,} of {expected.size:,} values"
        return Difference(count / max(expected.size, 1), text)
    if expected.dtype.itemsize < 4:
        found, expected = found.astype(np.float32), expected.astype(np.float32)
    with np.errstate(all="ignore"):
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        is_same = (found == expected) | (np.isnan(found) & np.isnan(expected))
        gap = float(np.where(is_same, 0, np.abs(found - expected)).max(initial=0))
    text = f"differs by {gap:.3g}, and its largest is {largest:.3g}"
    if gap == 0:
        return Difference(0, text)
    return Difference(gap / largest if largest and math.isfinite(gap) else math.inf, text)
