"""Sorting values into bins, and counting them there."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.math.totals import add_at


def _bins(values: Shape, size: int | None, weights: Shape) -> Shape:
    if count := shapes.size(weights):
        shapes.same_dim(shapes.size(values), count, "the numbers of values and of weights, if any")
    return shapes.non_negative((size,), "size")


def _tally(values: Array, offsets: Array | int, size: int, weights: Array, out: Array) -> None:
    """Add each value's weight to `out[offset + value]`. Values from `size` on are dropped."""
    if values.size and values.min() < 0:
        raise PbconvError(f"the values to count must not be negative, but one is {values.min()}")
    kept = values < size
    places: Array = values + offsets
    add_at(out.reshape(-1), places[kept], weights[kept] if weights.size else 1)


@op("Bincount", shape=_bins)
def bincount(values: Array, size: int, weights: Array) -> Array:
    counts = np.zeros(size, weights.dtype)
    _tally(values.reshape(-1), 0, size, weights.reshape(-1), counts)
    return counts


def _bins_by_row(values: Shape, size: int | None, weights: Shape) -> Shape:
    _bins(values, size, weights)
    if shapes.size(weights):
        shapes.merge(values, weights, "the shapes of the values and of the weights, if any")
    if values is not None and len(values) > 2:
        raise PbconvError(f"the values must have rank 2 or less, but are {shapes.show(values)}")
    return None if values is None else (*values[:-1], size)


@op("DenseBincount", shape=_bins_by_row)
def dense_bincount(values: Array, size: int, weights: Array, *, binary_output: bool) -> Array:
    counts = np.zeros((*values.shape[:-1], size), weights.dtype)
    rows = np.atleast_2d(values)
    weights = np.empty(0) if binary_output else np.atleast_2d(weights)
    _tally(rows, np.arange(len(rows))[:, None] * size, size, weights, counts)
    return np.minimum(counts, 1) if binary_output else counts


def _bucketized(x: Shape, *, boundaries: tuple[float, ...]) -> Shape:
    for before, after in pairwise(boundaries):
        if after < before:
            raise PbconvError(f"boundaries must be sorted, but {after} follows {before}")
    return x


@op("Bucketize", shape=_bucketized, elementwise=True)
def bucketize(x: Array, *, boundaries: tuple[float, ...]) -> Array:
    # As in C, an integer meets a float32 boundary as a float32.
    x = x if x.dtype.kind == "f" else x.astype(np.float32)
    return np.searchsorted(np.array(boundaries, x.dtype), x, "right")


def _histogram_shape(values: Shape, value_range: Shape, nbins: int | None) -> Shape:
    shapes.merge(value_range, (2,), "the shape of value_range and [2]")
    if nbins is not None and nbins <= 0:
        raise PbconvError(f"nbins must be positive, but is {nbins}")
    return (nbins,)


@op("HistogramFixedWidth", shape=_histogram_shape)
def histogram(values: Array, value_range: Array, nbins: int) -> Array:
    low, high = value_range
    if not low < high:
        raise PbconvError(f"value_range must rise, but is [{low}, {high}]")
    if np.isnan(values).any():
        raise PbconvError("the values of a histogram must not be NaN")
    step = float(high) / nbins - float(low) / nbins
    places = (np.maximum(values.reshape(-1), low).astype(np.float64) - float(low)) / step
    return np.bincount(np.minimum(places, nbins - 1).astype(np.intp), minlength=nbins)
