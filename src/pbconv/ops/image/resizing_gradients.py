"""The gradients of resizes: each pixel goes back to those that it was made of."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.inputs import Vector
from pbconv.kernel.registry import op
from pbconv.ops.image import resizing
from pbconv.ops.image.resizing import Taps


def _spread_back(gradient: Array, *axes: tuple[int, Taps]) -> Array:
    """For the rows and then the columns, their old number and the resize's taps."""
    for axis, (old, (pixels, weights)) in enumerate(axes, 1):
        lines = np.moveaxis(gradient, axis, 0)
        limits.check_tensor((old, *lines.shape[1:]), lines.itemsize)
        sums = np.zeros((old, *lines.shape[1:]), lines.dtype)
        for tap, weight in zip(pixels.clip(0, old - 1).T, weights.T):
            np.add.at(sums, tap, lines * weight.astype(lines.dtype)[:, None, None, None])
        gradient = np.moveaxis(sums, 0, axis)
    return gradient


def _by_taps(gradient: Array, size: tuple[int, ...], taps: Callable[[int, int], Taps]) -> Array:
    sides = zip(size, gradient.shape[1:3])
    return _spread_back(gradient, *[(old, taps(old, new)) for old, new in sides])


@op("ResizeNearestNeighborGrad", shape=resizing.resized, widen=True)
def nearest_gradient(
    gradient: Array, size: Vector, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    def taps(old: int, new: int) -> Taps:
        pixels = resizing.nearest_pixels(old, new, align_corners, half_pixel_centers)
        return pixels[:, None], np.ones((new, 1))

    return _by_taps(gradient, size, taps)


def _like_original(
    gradient: Shape,
    original: Shape,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Shape:
    original = shapes.with_rank(original, 4, "original_image")
    made = resizing.resized(
        gradient, original[1:3], align_corners=align_corners, half_pixel_centers=half_pixel_centers
    )
    return shapes.merge(made, original, "the shapes of the result and of original_image")


@op("ResizeBilinearGrad", "ResizeBicubicGrad", shape=_like_original)
def interpolation_gradient(
    gradient: Array, original: Array, *, align_corners: bool, half_pixel_centers: bool, node: Node
) -> Array:
    taps = resizing.bicubic_taps if node.op == "ResizeBicubicGrad" else resizing.bilinear_taps
    taps = partial(taps, align_corners=align_corners, half_pixel_centers=half_pixel_centers)
    wide = gradient.astype(np.float64) if original.dtype == np.float64 else gradient
    return _by_taps(wide, original.shape[1:3], taps)


def _like_unscaled(
    gradient: Shape, original: Shape, scale: Shape, translation: Shape, *, kernel_type: str
) -> Shape:
    resizing.scaled(gradient, None, scale, translation, kernel_type=kernel_type)
    return _like_original(gradient, original)


@op("ScaleAndTranslateGrad", shape=_like_unscaled)
def scaling_gradient(
    gradient: Array,
    original: Array,
    scale: Array,
    translation: Array,
    *,
    kernel_type: str,
    antialias: bool,
) -> Array:
    old, new = original.shape[1:3], gradient.shape[1:3]
    taps = resizing.scaling_taps(old, new, scale, translation, kernel_type, antialias)
    return _spread_back(gradient, *zip(old, taps))
