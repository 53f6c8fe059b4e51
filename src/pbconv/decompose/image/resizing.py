"""Resizing, cropping and recoloring images."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import dtypes, limits
from pbconv.decompose.driver import decomposition
from pbconv.decompose.fallbacks import require_wide, result_of
from pbconv.decompose.math.arithmetic import half_away
from pbconv.graph import Node
from pbconv.kernel.inputs import Vector
from pbconv.rewrite.builder import Builder, Value, require

_FLOAT = dtypes.FLOAT32


def _scale(b: Builder, old: Any, new: Any, align_corners: bool) -> Value:
    old, new = (b.constant(size).astype(_FLOAT) for size in (old, new))
    return b.where(new > 1, (old - 1) / (new - 1), old / new) if align_corners else old / new


def _clamped(b: Builder, places: Value, size: Any) -> Any:
    return b.Minimum(b.Maximum(places.astype(dtypes.INT32), 0), size - 1)


@decomposition("ResizeNearestNeighbor")
def resize_nearest(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    for axis in (1, 2):
        old, new = x.size(axis), size[axis - 1]
        pixels = b.arange(new, _FLOAT) + (0.5 if half_pixel_centers else 0)
        sources = pixels * _scale(b, old, new, align_corners)
        x = x.take(_clamped(b, half_away(b, sources) if align_corners else sources, old), axis)
    return x


@decomposition("ResizeBilinear")
def resize_bilinear(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    x = x.astype(_FLOAT)
    for axis in (2, 1):
        old, new = x.size(axis), size[axis - 1]
        pixels, scale = b.arange(new, _FLOAT), _scale(b, old, new, align_corners)
        sources = (pixels + 0.5) * scale - 0.5 if half_pixel_centers else pixels * scale
        floor = b.Floor(sources)
        low, high = (x.take(_clamped(b, end, old), axis) for end in (floor, b.Ceil(sources)))
        x = low + (high - low) * (sources - floor).reshape([new, *[1] * (3 - axis)])
    return x


@decomposition("ResizeBicubic", "ResizeArea", "ScaleAndTranslate")
def resample(
    b: Builder,
    x: Value,
    size: Vector,
    scale: Vector = (1, 1),
    translation: Vector = (0, 0),
    *,
    node: Node,
) -> Value:
    """These are linear along each axis, so their kernel shows its weights on an identity."""
    x = x.astype(_FLOAT)
    node = node.replace(attrs={**node.attrs, "T": _FLOAT})
    for axis in (1, 2):
        old, new = x.dim(axis), size[axis - 1]
        limits.check_tensor((max(old, new), old), 4)
        others = np.array([[scale[axis - 1], 1], [translation[axis - 1], 0]], np.float32)
        inputs = [np.eye(old, dtype=np.float32)[None, :, None], np.array([new, 1], np.int32)]
        weights = result_of(node, [*inputs, *others][: len(node.inputs)]).reshape(new, old)
        taps = max(np.count_nonzero(weights, axis=1).max(), 1)
        pixels = np.argsort(weights == 0, 1, kind="stable")[:, :taps].astype(np.int32)
        shares = np.take_along_axis(weights, pixels, 1)
        x = b.AddN(
            [
                x.take(column, axis) * share.reshape(new, *[1] * (3 - axis))
                for column, share in zip(pixels.T, shares.T)
            ]
        )
    return x


def _box_samples(b: Builder, start: Value, end: Value, old: Any, new: int) -> tuple[Value, Value]:
    """For each box, where its samples lie along one axis, and which are inside the image."""
    last = b.constant(old - 1).astype(_FLOAT)
    if new > 1:
        places = start * last + b.arange(new, _FLOAT) * ((end - start) * last / (new - 1))
    else:
        places = (start + end) * last * 0.5
    inside = (places >= 0) & (places <= last)
    return b.where(inside, places, 0), inside


@decomposition("CropAndResize")
def crop_and_resize(
    b: Builder,
    image: Value,
    boxes: Value,
    box_ind: Value,
    size: Vector,
    *,
    method: str,
    extrapolation_value: float,
) -> Value:
    batch, height, width, channels = image.sizes
    ys, rows_inside = _box_samples(b, boxes[:, 0:1], boxes[:, 2:3], height, size[0])
    xs, columns_inside = _box_samples(b, boxes[:, 1:2], boxes[:, 3:4], width, size[1])
    pixels = image.reshape([batch * height * width, channels])

    def read(rows: Value, columns: Value) -> Value:
        starts = (rows.astype(dtypes.INT32) + box_ind.expand(1) * height) * width
        return pixels.take(starts.expand(2) + columns.astype(dtypes.INT32).expand(1)).astype(_FLOAT)

    def between(low: Value, high: Value, share: Value) -> Value:
        return low + (high - low) * share

    if method == "nearest":
        crops = read(half_away(b, ys), half_away(b, xs))
    else:
        top, left, right = b.Floor(ys), b.Floor(xs), b.Ceil(xs)
        across = (xs - left)[:, None, :, None]
        upper, lower = (between(read(y, left), read(y, right), across) for y in (top, b.Ceil(ys)))
        crops = between(upper, lower, (ys - top)[:, :, None, None])
    inside = rows_inside[:, :, None, None] & columns_inside[:, None, :, None]
    return b.where(inside, crops, extrapolation_value)


def _hue_chroma_value(b: Builder, images: Value) -> tuple[Value, Value, Value]:
    require_wide(images)
    red, green, blue = (images[..., channel : channel + 1] for channel in range(3))
    value = b.Maximum(b.Maximum(red, green), blue)
    chroma = value - b.Minimum(b.Minimum(red, green), blue)
    sixth = 1 / chroma * (1 / 6)
    hue = b.where(
        b.Equal(green, value), sixth * (blue - red) + 2 / 6, sixth * (red - green) + 4 / 6
    )
    hue = b.where(chroma > 0, b.where(b.Equal(red, value), sixth * (green - blue), hue), 0)
    return b.where(hue < 0, hue + 1, hue), chroma, value


def _rgb(b: Builder, hue: Value, chroma: Value, value: Value) -> Value:
    shares = b.Abs(hue * 6 - [3, 2, 4]) * [1, -1, -1] + [-1, 2, 2]
    lacking: Value = 1 - b.Minimum(b.Maximum(shares, 0), 1)
    return value - chroma * lacking


def _saturation(b: Builder, chroma: Value, value: Value) -> Value:
    return b.where(value > 0, chroma / value, 0)


@decomposition("RGBToHSV")
def rgb_to_hsv(b: Builder, images: Value) -> Value:
    hue, chroma, value = _hue_chroma_value(b, images)
    return b.concat([hue, _saturation(b, chroma, value), value], -1)


@decomposition("HSVToRGB")
def hsv_to_rgb(b: Builder, images: Value) -> Value:
    require_wide(images)
    hue, saturation, value = (images[..., channel : channel + 1] for channel in range(3))
    return _rgb(b, hue, saturation * value, value)


@decomposition("AdjustHue")
def adjust_hue(b: Builder, images: Value, delta: Value) -> Value:
    hue, chroma, value = _hue_chroma_value(b, images)
    turned = hue + delta
    return _rgb(b, turned - b.Floor(turned), chroma, value)


@decomposition("AdjustSaturation")
def adjust_saturation(b: Builder, images: Value, scale: Value) -> Value:
    hue, chroma, value = _hue_chroma_value(b, images)
    saturation = b.Minimum(b.Maximum(_saturation(b, chroma, value) * scale, 0), 1)
    return _rgb(b, hue, saturation * value, value)


@decomposition("AdjustContrastv2")
def adjust_contrast(b: Builder, images: Value, factor: Value) -> Any:
    require(images.dtype is _FLOAT, "it is decomposed only for float32")
    means = b.Mean(images, [-3, -2], keep_dims=True)
    return (images - means) * factor + means
