"""Means and normalizations, whose sums are products with a vector of ones.

BLAS adds terms one after another, so its error grows with their number. Long sums are therefore
taken in blocks, and then the blocks' sums likewise.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from pbconv.base import workspace
from pbconv.base.dtypes import Array
from pbconv.tuned import stages, weights
from pbconv.tuned.product import Compute, Load, Product, Sizes

_BLOCK = 128
# Neighbouring terms are added in many lanes at once.
_LANE_BLOCK = 1024
_ONES = np.ones(_LANE_BLOCK, np.float32)


def sums(x: Array) -> Array:
    """Over the middle axis of a C-contiguous [outer, count, inner]."""
    outer, count, inner = x.shape
    if inner == 1:
        flat = x.reshape(outer, count)
        found: Array = flat.dot(_ONES[:count]) if count <= _LANE_BLOCK else flat.sum(1)
        return found.reshape(outer, 1)
    if count <= _BLOCK:
        return _ONES[:count] @ x
    # A block's terms lie far apart, so that each of BLAS's rows is long.
    blocks, rest = divmod(count, _BLOCK)
    parts = _ONES[:_BLOCK] @ x[:, rest:].reshape(outer, _BLOCK, blocks * inner)
    total = sums(parts.reshape(outer, blocks, inner))
    if rest:
        total += _ONES[:rest] @ x[:, :rest]
    return total


@dataclass(frozen=True, eq=False)
class Average(Product):
    """The mean over neighbouring axes after the first."""

    axes: slice
    keep_dims: bool

    def result_shape(self, shape: Sizes) -> Sizes:
        kept = [1 for _ in shape[self.axes]] if self.keep_dims else []
        return (*shape[: self.axes.start], *kept, *shape[self.axes.stop :])

    def prepare(self, shape: Sizes) -> Compute:
        before, inside, after = shape[: self.axes.start], shape[self.axes], shape[self.axes.stop :]
        sizes = tuple(map(math.prod, (before, inside, after)))
        count = np.array(sizes[1], np.float32)

        def average(x: Array) -> Array:
            total = sums(np.ascontiguousarray(x).reshape(sizes))
            total /= count
            return total

        return average


@dataclass(frozen=True, eq=False)
class StandardRows(Product):
    """A layer norm before its scale: each run along the last axis gets mean 0 and variance 1."""

    epsilon: float

    def load(self, shape: Sizes, axis: int) -> Load | None:
        return self._load(shape, passes=3, calls=10)

    def prepare(self, shape: Sizes) -> Compute:
        rows, width = math.prod(shape[:-1]), shape[-1]

        def means(values: Array) -> Array:
            return sums(values.reshape(rows, width, 1)) / width

        def standardize(x: Array) -> Array:
            x = np.ascontiguousarray(x).reshape(rows, width)
            centred: Array = np.subtract(x, means(x), workspace.empty(x.shape))
            variances = means(np.square(centred, workspace.empty(x.shape)))
            centred *= 1 / np.sqrt(variances + np.float32(self.epsilon))
            return centred

        return standardize

    def flops(self, shape: Sizes, made: Sizes) -> int:
        return 5 * math.prod(shape)


@dataclass(frozen=True, eq=False)
class StandardChannels(Product):
    """A batch norm in training mode, before its offset."""

    epsilon: float
    factors: Array
    mixes_items = True

    def prepare(self, shape: Sizes) -> Compute:
        count, channels = math.prod(shape[:-1]), shape[-1]
        length = stages.row_length(count * channels, channels)

        def means(values: Array) -> Array:
            return sums(values.reshape(1, count, channels))[0] / count  # type: ignore[no-any-return]

        def as_row(values: Array) -> Array:
            return values[None].repeat(length // channels, 0).reshape(length)

        def standardize(x: Array) -> Array:
            x = np.ascontiguousarray(x).reshape(-1, length)
            centred: Array = np.subtract(x, as_row(means(x)), workspace.empty(x.shape))
            variances = means(np.square(centred, workspace.empty(x.shape)))
            centred *= as_row(self.factors / np.sqrt(variances + np.float32(self.epsilon)))
            return centred

        return standardize

    def scaled(self, factors: Array) -> Product | None:
        found = weights.scaled(self.factors, factors)
        return None if found is None else replace(self, factors=found)

    def flops(self, shape: Sizes, made: Sizes) -> int:
        return 5 * math.prod(shape)
