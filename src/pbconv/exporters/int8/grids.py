"""Scales and zero points, by TensorFlow Lite's quantization specification."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pbconv.base.dtypes import Array

# Products of two scales must be normal float32 numbers.
_FINEST, _COARSEST = 1e-16, 1e16
# Half of an int32 is left for the sum of products.
_LARGEST_BIAS = 2.0**30
# Kernels take a sum of products to the output's scale with a factor between these.
_LEAST_FACTOR, _MOST_FACTOR = 2.0**-30, 2.0**7
_SAMPLED = 24


@dataclass(frozen=True)
class Grid:
    """An int8 q stands for scale * (q - zero_point)."""

    scale: float
    zero_point: int

    @classmethod
    def covering(cls, low: float, high: float) -> Grid | None:
        """The finest that holds this range, and 0 exactly. None if it is too wide, or not finite.

        A range of only 0 says nothing of other data, and gets -1 to 1.
        """
        if not -_COARSEST < low <= high < _COARSEST:
            return None
        low, high = (min(low, 0.0), max(high, 0.0)) if low or high else (-1.0, 1.0)
        scale = float(np.float32(max((high - low) / 255, _FINEST)))
        return cls(scale, round(-128 - low / scale))

    @property
    def low(self) -> float:
        return self.scale * (-128 - self.zero_point)

    @property
    def high(self) -> float:
        return self.scale * (127 - self.zero_point)

    def no_finer_than(self, scale: float) -> Grid:
        return Grid(float(np.float32(scale)), self.zero_point) if scale > self.scale else self

    def levels(self, values: Array) -> Array:
        steps = np.rint(values.astype(float) / self.scale) + self.zero_point
        return np.asarray(np.clip(steps, -128, 127), np.int8)


class Scaled(NamedTuple):
    """Integers with a zero point of 0, and one scale or one for each index of `axis`."""

    levels: Array
    scales: Array
    axis: int


def by_channel(weights: Array, axis: int) -> Scaled:
    """For finite weights whose reader takes floats."""
    scales = _largest(_rows(weights, axis)) / 127
    return _scaled(weights, np.where(scales < np.finfo(np.float32).tiny, 1, scales), axis)


def layer_constants(
    weights: Array, axis: int, bias: Array | None, x: Grid, y: Grid, *, is_learned: bool
) -> tuple[Scaled, Scaled | None, Grid]:
    """int8 weights, an int32 bias, and `y`, which is coarser if kernels could not reach it.

    A nearly dead channel gets a coarser scale than its weights ask for, so that its bias fits.
    """
    rows = _rows(weights, axis)
    scales = _learned_scales(rows) if is_learned else _largest(rows) / 127
    reach = x.scale * 255 * _largest(rows) * rows.shape[1]
    if bias is not None:
        scales = np.maximum(scales, np.abs(bias.astype(float)) / (x.scale * _LARGEST_BIAS))
        reach += np.abs(bias)
    # A result that is far off the output's grid must still fit an int32, to be clipped.
    y = y.no_finer_than(max(x.scale * scales.max() / _MOST_FACTOR, reach.max() / _LARGEST_BIAS))
    scales = np.maximum(scales, max(y.scale / x.scale * _LEAST_FACTOR, _FINEST))
    made = _scaled(weights, scales[:1] if (scales == scales[0]).all() else scales, axis)
    if bias is None:
        return made, None, y
    steps = made.scales * np.float32(x.scale)
    return made, Scaled(np.rint(bias / steps.astype(float)).astype(np.int32), steps, 0), y


def is_usable(weights: Array) -> bool:
    return bool(weights.size) and -_COARSEST < weights.min() <= weights.max() < _COARSEST


def holds_ids(constant: Array) -> bool:
    """Whole numbers that are too large to be trained weights. Rounding would make them others."""
    return bool(np.abs(constant).max(initial=0) > 127 and (constant == constant.round()).all())


def is_mask(constant: Array) -> bool:
    """Models rule a value out by adding -1e4 or less to it."""
    return bool(constant.min(initial=0) <= -9999 or constant.max(initial=0) >= 1e8)


def _rows(weights: Array, axis: int) -> Array:
    return np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1)


def _largest(rows: Array) -> Array:
    return np.asarray(np.maximum(rows.max(1), -rows.min(1)), float)


def _scaled(weights: Array, scales: Array, axis: int) -> Scaled:
    scales = scales.astype(np.float32)
    steps = weights / scales.reshape(-1, *[1] * (weights.ndim - axis - 1))
    return Scaled(np.rint(steps, out=steps).astype(np.int8), scales, axis)


def _learned_scales(rows: Array) -> Array:
    """The steps that training rounded the weights to, for the whole tensor or for each row.

    They are found from the values, which a folded batch norm has scaled since.
    """
    whole, is_found = _steps(rows.reshape(1, -1))
    return np.repeat(whole, len(rows)) if is_found[0] else _steps(rows)[0]


def _steps(rows: Array) -> tuple[Array, Array]:
    """For each row, the finest step with at most 127 to a side, and whether it loses nothing."""
    largest = _largest(rows)
    steps, is_found = largest / 127, largest == 0
    sample = rows[:, :: -(-rows.shape[1] // _SAMPLED)]
    for count in range(127, 0, -1):
        left = np.flatnonzero(~is_found)
        for values in (sample, rows):
            levels = values[left] / (largest[left, None] / count)
            left = left[(np.abs(levels - np.rint(levels)) < 1e-3).all(1)]
        steps[left], is_found[left] = largest[left] / count, True
    return steps, is_found
