"""What may be done to a product's weights, whose last axis lists the channels that it makes."""

from __future__ import annotations

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.tuned.sharing import shared

MOST_FACTOR = 2.0**24
_FAINT = 2.0**-64
_SMALLEST_NORMAL = np.finfo(np.float32).tiny
_SAMPLED_ROWS = 4


def for_blas(weights: Array) -> Array:
    if weights.flags.c_contiguous and weights.flags.aligned:
        return weights
    return shared(np.ndarray.copy, weights)


def is_by_columns(weights: Array, summed_axes: int = 1) -> bool:
    """Whether each channel's weights lie together, and the channels in order."""
    order = np.roll(np.arange(weights.ndim), -summed_axes)
    return weights.flags.aligned and weights.transpose(order).flags.c_contiguous


def scaled(weights: Array, factors: Array) -> Array | None:
    """With each channel times its factor, or None if a product with that could differ.

    No weight may overflow or underflow. Nor may a factor be huge, or terms that cancel would
    overflow first, and give NaN.
    """
    if len(factors) not in (1, weights.shape[-1]) or not (np.abs(factors) <= MOST_FACTOR).all():
        return None
    return shared(product_in_range, weights, factors)


def product_in_range(values: Array, factors: Array) -> Array | None:
    try:
        with np.errstate(all="raise"):
            return values * factors
    except FloatingPointError:
        return None


def faint_factors(weights: Array) -> Array | None:
    """A tiny power of two for each channel whose weights have all decayed, and 1 for the others.

    Their sums would be denormal, which many processors take a hundred times as long over.
    """
    rows = weights.reshape(-1, weights.shape[-1])
    sample = np.abs(rows[:_SAMPLED_ROWS]).max(0)
    if not ((sample < _FAINT) & (sample > 0)).any():
        return None
    is_faint = np.abs(rows).max(0) < _FAINT
    return np.where(is_faint, _FAINT, 1).astype(np.float32) if is_faint.any() else None


def lifted(weights: Array, factors: Array) -> Array:
    """Divided by the `faint_factors`, which is exact. A denormal weight is 0, as in TensorFlow."""
    return shared(_lifted, weights, factors)


def _lifted(weights: Array, factors: Array) -> Array:
    result: Array = weights / factors
    result[np.abs(weights) < _SMALLEST_NORMAL] = 0
    return result
