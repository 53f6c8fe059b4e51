"""Max and average pools, morphological dilation, and extracting patches."""

from __future__ import annotations

import dataclasses
import math
from functools import reduce

import numpy as np

from pbconv.base import shapes, workspace
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel import costs
from pbconv.kernel.inputs import Vector
from pbconv.kernel.registry import op
from pbconv.ops.math.totals import total
from pbconv.ops.nn.sliding import (
    Sizes,
    channels_last,
    image_dims,
    in_layout,
    least_finite,
    lowest,
    output_sizes,
    padded,
    patches,
    slid_shape,
    taps,
)
from pbconv.schema.window import Window, checked_window

_MOST_UNROLLED_TAPS = 8


def pooled(x: Shape, *, window: Window) -> Shape:
    channels = shapes.divide(image_dims(x, window)[2], window.depth, "the number of channels")
    return slid_shape(x, window.size, channels, window)


def pool(combine: np.ufunc, canvas: Array, positions: Sizes, window: Window) -> Array:
    """Combine each window's cells of a padded image, one axis after another."""
    x = canvas
    if 0 in positions:
        return np.empty((len(x), *positions, x.shape[-1]), x.dtype)
    for axis, (size, stride, count) in enumerate(zip(window.size, window.strides, positions), 1):
        before = (slice(None),) * axis
        reach = (count - 1) * stride + 1
        if size > _MOST_UNROLLED_TAPS or count == 1:
            view = np.lib.stride_tricks.sliding_window_view(x, size, axis)
            view = view[(*before, slice(0, reach, stride))]
            x = total(view, (-1,)) if combine is np.add else combine.reduce(view, -1, x.dtype)
            continue
        x, *others = [x[(*before, slice(tap, tap + reach, stride))] for tap in range(size)]
        for index, other in enumerate(others):
            x = combine(x, other, out=x if index else workspace.empty(x.shape, x.dtype))
    return x


def cell_counts(sizes: Sizes, window: Window) -> Array:
    """How many of each window's cells are not padding: [*positions, 1]."""
    counts = []
    positions, pads = output_sizes(sizes, window.size, window), window.pads(sizes, window.size)
    for size, span, stride, count, (before, _) in zip(
        sizes, window.size, window.strides, positions, pads
    ):
        starts = np.arange(count) * stride - before
        counts.append(np.minimum(starts + span, size) - np.maximum(starts, 0))
    return np.asarray(reduce(np.multiply.outer, counts))[..., None]


@op("MaxPool", "MaxPool3D", shape=pooled, widen=True, images=[0], cost=costs.pool)
def max_pool(x: Array, *, window: Window, T: DType | None = None) -> Array:
    x = channels_last(x, window)
    if window.depth > 1:
        grouped = x.reshape(*x.shape[:-1], x.shape[-1] // window.depth, window.depth)
        return in_layout(grouped.max(-1), window)
    positions = output_sizes(x.shape[1:-1], window.size, window)
    canvas = padded(x, window.size, window, lowest(x.dtype))
    if x.ndim == 5:
        return in_layout(pool(np.maximum, canvas, positions, window), window)
    # In two dimensions TensorFlow passes over NaN, and starts from the least finite value.
    maxima = pool(np.fmax, canvas, positions, window)
    least = least_finite(T.numpy if T and T.is_narrow_float else x.dtype)
    if maxima.size and not maxima.min() >= least:
        maxima = np.fmax(maxima, least)
    return in_layout(maxima, window)


@op("AvgPool", "AvgPool3D", shape=pooled, widen=True, images=[0], cost=costs.pool)
def average_pool(x: Array, *, window: Window) -> Array:
    x = channels_last(x, window)
    sizes = x.shape[1:-1]
    sums = pool(
        np.add, padded(x, window.size, window), output_sizes(sizes, window.size, window), window
    )
    return in_layout(sums / cell_counts(sizes, window).astype(x.dtype), window)


def fed_window(name: str, ksize: Vector, strides: Vector, padding: str, data_format: str) -> Window:
    """Of the V2 pools, which take ksize and strides as inputs."""
    return checked_window(
        name, 2, ksize=ksize, strides=strides, padding=padding, data_format=data_format
    )


def _pooled_as_fed(
    x: Shape, ksize: Vector | None, strides: Vector | None, *, padding: str, data_format: str
) -> Shape:
    if ksize is None or strides is None:
        return shapes.unknown(5 if data_format == "NCHW_VECT_C" else 4)
    return pooled(x, window=fed_window("MaxPoolV2", ksize, strides, padding, data_format))


@op("MaxPoolV2", shape=_pooled_as_fed, widen=True, images=[0], per_axis=[1, 2])
def max_pool_v2(
    x: Array, ksize: Vector, strides: Vector, *, padding: str, data_format: str, T: DType
) -> Array:
    return max_pool(x, window=fed_window("MaxPoolV2", ksize, strides, padding, data_format), T=T)


def winners(x: Array, window: Window) -> Array:
    """For each window of a channels-last image, the flat index in `x` of its first maximum."""
    view = patches(x, window.size, window, lowest(x.dtype))
    places = patches(np.arange(x.size).reshape(x.shape), window.size, window, -1)
    shape = (*view.shape[: x.ndim - 1], x.shape[-1])
    best, found = np.zeros(shape, x.dtype), np.full(shape, -1)
    for (_, values), (_, place) in zip(taps(view), taps(places)):
        wins = (place >= 0) & ((found < 0) | (values > best))
        best, found = np.where(wins, values, best), np.where(wins, place, found)
    return found


def _pooled_in_space(x: Shape, *, window: Window) -> Shape:
    """TensorFlow's kernel checks a window over channels, and then takes no notice of it."""
    pooled(x, window=window)
    return pooled(x, window=dataclasses.replace(window, depth=1))


@op("MaxPoolWithArgmax", shape=_pooled_in_space, widen=True)
def max_pool_with_argmax(
    x: Array, *, window: Window, include_batch_in_index: bool
) -> tuple[Array, Array]:
    found = winners(x, window)
    return x.take(found), found if include_batch_in_index else found % max(x[:1].size, 1)


def _dilated(x: Shape, filters: Shape, *, window: Window) -> Shape:
    *kernel, taken = shapes.with_rank(filters, 3, "the filter")
    if 0 in kernel:
        raise PbconvError(f"the filter must not be empty, but has shape {shapes.show(filters)}")
    what = "the channels of the input and of the filter"
    return slid_shape(x, kernel, shapes.same_dim(image_dims(x, window)[2], taken, what), window)


@op("Dilation2D", shape=_dilated)
def dilation(x: Array, filters: Array, *, window: Window) -> Array:
    view = patches(x, filters.shape[:2], window)
    inside = patches(np.ones((1, *x.shape[1:3], 1), bool), filters.shape[:2], window)
    result = np.full((*view.shape[:3], x.shape[-1]), least_finite(x.dtype), x.dtype)
    for (cell, image), (_, counts) in zip(taps(view), taps(inside)):
        np.fmax(result, image + filters[cell], out=result, where=counts)
    return result


def _patched(x: Shape, *, window: Window) -> Shape:
    channels = shapes.size((*window.size, image_dims(x, window)[2]))
    return slid_shape(x, window.size, channels, window)


@op("ExtractImagePatches", shape=_patched)
def extract_patches(x: Array, *, window: Window) -> Array:
    view = patches(x, window.size, window)
    return view.reshape(*view.shape[: x.ndim - 1], math.prod(view.shape[x.ndim - 1 :]))


@op("ExtractVolumePatches", shape=_patched)
def extract_volume_patches(x: Array, *, window: Window) -> Array:
    if window.explicit_pads is None:  # Unlike other ops, it centres patches that leave cells over.
        spans = zip(x.shape[1:-1], window.size, window.strides)
        spare = [max((size - 1) % stride + 1 - span, 0) for size, span, stride in spans]
        x = x[(slice(None), *(slice(cells // 2, None) for cells in spare))]
    return extract_patches(x, window=window)
