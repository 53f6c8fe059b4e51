"""Sliding a window over an array: what convolutions and pools share. Arrays are channels-last."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from pbconv.base import limits, shapes, workspace
from pbconv.base.dtypes import Array
from pbconv.base.shapes import Dim, Ranked, Shape
from pbconv.schema.window import Window

Sizes = tuple[int, ...]


def channels_last(x: Array, window: Window) -> Array:
    return np.moveaxis(x, 1, -1) if window.channels_first else x


def in_layout(x: Array, window: Window) -> Array:
    """Undo `channels_last`."""
    return np.moveaxis(x, -1, 1) if window.channels_first else x


def image_dims(x: Shape, window: Window, what: str = "the input") -> tuple[Dim, Ranked, Dim]:
    """The batch size, the spatial sizes and the number of channels."""
    dims = window.to_channels_last(shapes.with_rank(x, len(window.strides) + 2, what))
    return dims[0], dims[1:-1], dims[-1]


def slid_shape(x: Shape, kernel: Sequence[Dim], channels: Dim, window: Window) -> Ranked:
    batch, sizes, _ = image_dims(x, window)
    return window.from_channels_last((batch, *window.output_sizes(sizes, kernel), channels))


def output_sizes(sizes: Sizes, kernel: Sizes, window: Window) -> Sizes:
    return tuple(size or 0 for size in window.output_sizes(sizes, kernel))


def padded_canvas(shape: Sizes, kernel: Sizes, window: Window) -> tuple[Sizes, tuple[slice, ...]]:
    """The shape with its padding, and where the image lies in it."""
    batch, *sizes, channels = shape
    pads = window.pads(sizes, kernel)
    outer = [size + before + after for size, (before, after) in zip(sizes, pads)]
    inner = [slice(before, before + size) for size, (before, _) in zip(sizes, pads)]
    return (batch, *outer, channels), (slice(None), *inner)


def padded(x: Array, kernel: Sizes, window: Window, fill: Any = 0) -> Array:
    """C-contiguous."""
    shape, inner = padded_canvas(x.shape, kernel, window)
    if shape == x.shape:
        return np.ascontiguousarray(x)
    limits.check_tensor(shape, x.itemsize)
    canvas = workspace.empty(shape, x.dtype)
    for axis, span in enumerate(inner[1:], 1):
        for margin in (slice(span.start), slice(span.stop, None)):
            canvas[(*inner[:axis], margin)] = fill
    canvas[inner] = x
    return canvas


def patch_view(canvas: Array, kernel: Sizes, positions: Sizes, window: Window) -> Array:
    """Of a C-contiguous, padded image: [batch, *positions, *kernel, channels], with no copy."""
    batch, *steps, channel = canvas.strides
    shape = (len(canvas), *positions, *kernel, canvas.shape[-1])
    if 0 in shape:
        return np.empty(shape, canvas.dtype)
    strides = (
        batch,
        *(
            step * by if count > 1 else 0
            for step, by, count in zip(steps, window.strides, positions)
        ),
        *(
            step * by if count > 1 else 0
            for step, by, count in zip(steps, window.dilations, kernel)
        ),
        channel,
    )
    if canvas.dtype.kind in "biufc":
        return np.ndarray(shape, canvas.dtype, canvas.data, 0, strides)
    return np.lib.stride_tricks.as_strided(canvas, shape, strides)


def patches(x: Array, kernel: Sizes, window: Window, fill: Any = 0) -> Array:
    positions = output_sizes(x.shape[1:-1], kernel, window)
    return patch_view(padded(x, kernel, window, fill), kernel, positions, window)


def taps(view: Array) -> Iterator[tuple[Sizes, Array]]:
    """Each cell of a `patch_view`'s kernel, with the image that it sees."""
    rank = view.ndim // 2 - 1
    if view.size:
        for cell in np.ndindex(view.shape[rank + 1 : -1]):
            yield cell, view[(..., *cell, slice(None))]


def overlap_add(parts: Array, sizes: Sizes, window: Window) -> Array:
    """The transpose of `patches`: sum the patches into an image of those spatial sizes."""
    rank = len(sizes)
    positions, kernel = parts.shape[1 : rank + 1], parts.shape[rank + 1 : -1]
    shape, inner = padded_canvas((len(parts), *sizes, parts.shape[-1]), kernel, window)
    limits.check_tensor(shape, parts.itemsize)
    canvas = np.zeros(shape, parts.dtype)
    for (_, target), (_, part) in zip(
        taps(patch_view(canvas, kernel, positions, window)), taps(parts)
    ):
        target += part
    return canvas[inner]


def lowest(dtype: np.dtype[Any]) -> Any:
    """Padding that never wins a maximum."""
    return np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf


@cache
def least_finite(dtype: np.dtype[Any]) -> Any:
    """What TensorFlow's maxima start from."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min
    return float(np.nextafter(np.array(-np.inf, dtype), np.zeros((), dtype)))
