"""Color spaces, and adjusting hue, saturation and contrast."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel.registry import op


def _three_channels(images: Ranked) -> Shape:
    shapes.min_rank(images, 1, "images")
    return *images[:-1], shapes.same_dim(images[-1], 3, "the channels of images and of a color")


def _planes(images: Array) -> Array:
    return np.moveaxis(images, -1, 0).reshape(3, -1)


def _pixels(planes: list[Array], like: Array) -> Array:
    return np.stack(planes, -1).reshape(like.shape)


def _hue_chroma_value(images: Array) -> tuple[Array, Array, Array]:
    red, green, blue = _planes(images)
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    sixth = 1 / chroma * (1 / 6)
    hue = np.select(
        [~(chroma > 0), red == value, green == value],
        [np.zeros_like(chroma), sixth * (green - blue), sixth * (blue - red) + 2 / 6],
        sixth * (red - green) + 4 / 6,
    )
    return np.where(hue < 0, hue + 1, hue), chroma, value


def _rgb(hue: Array, chroma: Array, value: Array) -> list[Array]:
    sector = hue * 6
    shares = abs(sector - 3) - 1, 2 - abs(sector - 2), 2 - abs(sector - 4)
    return [value - chroma * (1 - share.clip(0, 1)) for share in shares]


def _saturation(chroma: Array, value: Array) -> Array:
    return np.where(value > 0, chroma / value, 0)


@op("RGBToHSV", shape=_three_channels, widen=True)
def rgb_to_hsv(images: Array) -> Array:
    hue, chroma, value = _hue_chroma_value(images)
    return _pixels([hue, _saturation(chroma, value), value], images)


@op("HSVToRGB", shape=_three_channels, widen=True)
def hsv_to_rgb(images: Array) -> Array:
    hue, saturation, value = _planes(images)
    return _pixels(_rgb(hue, saturation * value, value), images)


def _adjusted(images: Shape, *amounts: Shape) -> Shape:
    shapes.min_rank(images, 3, "images")
    for amount in amounts:
        shapes.with_rank(amount, 0, "the adjustment")
    return images


def _adjusted_colors(images: Shape, amount: Shape) -> Shape:
    _adjusted(images, amount)
    return images and _three_channels(images)


@op("AdjustHue", shape=_adjusted_colors, widen=True)
def adjust_hue(images: Array, delta: float) -> Array:
    hue, chroma, value = _hue_chroma_value(images)
    return _pixels(_rgb((hue + delta) % 1, chroma, value), images)


@op("AdjustSaturation", shape=_adjusted_colors, widen=True)
def adjust_saturation(images: Array, scale: float) -> Array:
    hue, chroma, value = _hue_chroma_value(images)
    saturation = (_saturation(chroma, value) * scale).clip(0, 1)
    return _pixels(_rgb(hue, saturation * value, value), images)


@op("AdjustContrastv2", shape=_adjusted, widen=True)
def adjust_contrast(images: Array, factor: float) -> Array:
    if not images.size:
        return images
    means = images.mean((-3, -2), np.float64, keepdims=True).astype(np.float32)
    return np.asarray((images - means) * factor + means)


@op("AdjustContrast", shape=_adjusted)
def adjust_contrast_within(images: Array, factor: float, least: float, most: float) -> Array:
    return np.maximum(np.minimum(adjust_contrast(images.astype(np.float32), factor), most), least)
