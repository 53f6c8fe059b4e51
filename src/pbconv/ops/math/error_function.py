"""Erf and Erfc in plain NumPy: GELU needs them, so they must not need SciPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same

# A minimax fit of erf(x) = tanh(x * P(x * x)), highest power first. Its relative error in float32
# is under 3e-7, and it keeps rising, so large inputs need no clipping.
_FIT = np.array(
    [
        *(1.41852114e-07, -5.66847368e-06, 8.76373153e-05, -6.19784626e-04),
        *(-1.91830841e-04, 1.02769056e-01, 1.12837927),
    ],
    np.float32,
)
_BLOCK = 2**15  # Values at a time: each pass finds the last one's result still in the cache.
_KNOTS_PER_UNIT = 128
_REACH = 28  # From here on, both functions are constant in float64.
_TERMS = {4: 7, 8: 12}  # Of the Taylor series, by item size.


@op("Erf", shape=same, widen=True, elementwise=True)
def erf(x: Array) -> Array:
    if x.itemsize == 4:
        return _in_blocks(_fitted_erf, x)
    return _in_blocks(lambda part: _from_nearest_knot(part, complement=False), x)


@op("Erfc", shape=same, widen=True, elementwise=True)
def erfc(x: Array) -> Array:
    return _in_blocks(lambda part: _from_nearest_knot(part, complement=True), x)


def _in_blocks(function: Callable[[Array], Array], x: Array) -> Array:
    flat = x.reshape(-1)
    result = np.empty_like(flat)
    for start in range(0, flat.size, _BLOCK):
        result[start : start + _BLOCK] = function(flat[start : start + _BLOCK])
    return result.reshape(x.shape)


def _fitted_erf(x: Array) -> Array:
    square = x * x
    total: Array = square * _FIT[0]
    for coefficient in _FIT[1:-1]:
        total += coefficient
        total *= square
    total += _FIT[-1]
    total *= x
    np.tanh(total, out=total)
    return total


def _from_nearest_knot(x: Array, complement: bool) -> Array:
    scaled = np.clip(x, -_REACH, _REACH).astype(np.float64) * _KNOTS_PER_UNIT
    knot = np.rint(scaled)
    offset = (scaled - knot) / _KNOTS_PER_UNIT
    index = knot.astype(np.intp) + _REACH * _KNOTS_PER_UNIT
    total = np.zeros_like(offset)
    for row in reversed(_taylor_series(complement)[: _TERMS[x.itemsize]]):
        total *= offset
        total += row.take(index, mode="clip")  # The index of a NaN is anything.
    return total


@cache
def _taylor_series(complement: bool) -> list[Array]:
    """The coefficients of each power of the distance from each knot."""
    knots = np.arange(-_REACH * _KNOTS_PER_UNIT, _REACH * _KNOTS_PER_UNIT + 1) / _KNOTS_PER_UNIT
    rows = [np.array(list(map(math.erfc if complement else math.erf, knots.tolist())))]
    # The derivative g is a Gaussian, and g' = -2 x g gives each of its terms from the last two.
    previous = np.zeros_like(knots)
    term = (-2 if complement else 2) / math.sqrt(math.pi) * np.exp(-knots * knots)
    for power in range(1, _TERMS[8]):
        rows.append(term / power)
        previous, term = term, -2 * (knots * term + previous) / power
    return rows
