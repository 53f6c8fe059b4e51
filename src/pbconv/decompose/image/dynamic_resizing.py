"""Resizes with dynamic sizes, whose weights are computed as the graph runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pbconv.base.dtypes import FLOAT32, INT32
from pbconv.decompose.driver import decomposition
from pbconv.rewrite.builder import Builder, Value

_BICUBIC_STEPS = 1024
_LEAST_TOTAL = 1000 * float(np.finfo(np.float32).tiny)


def _scale(b: Builder, old: Any, new: Value, align_corners: bool) -> Value:
    before, after = b.constant(old).astype(FLOAT32), new.astype(FLOAT32)
    if align_corners:
        return b.where(after > 1, (before - 1) / (after - 1), before / after)
    return before / after


def _cubic(b: Builder, x: Value, a: float) -> Value:
    near = ((a + 2) * x - (a + 3)) * x * x + 1
    far = ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return b.where(x < 1, near, b.where(x < 2, far, 0))


def _normalized(b: Builder, weights: Value) -> Value:
    total = b.Sum(weights, 1, keep_dims=True)
    return weights * b.where(b.Abs(total) >= _LEAST_TOTAL, 1 / total, 0)


@decomposition("ResizeBicubic", priority=-1)
def bicubic_of_dynamic_size(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    """TensorFlow rounds each pixel's place to one of 1024 steps between its neighbours."""
    x = x.astype(FLOAT32)
    for axis in (1, 2):
        old, new = x.size(axis), size[axis - 1]
        counted, scale = b.arange(new, FLOAT32).expand(1), _scale(b, old, new, align_corners)
        sources = (counted + 0.5) * scale - 0.5 if half_pixel_centers else counted * scale
        before = b.Floor(sources)
        share = b.Round((sources - before) * _BICUBIC_STEPS) / _BICUBIC_STEPS
        pixels = before.astype(INT32) + [-1, 0, 1, 2]  # noqa: RUF005
        weights = _cubic(b, b.Abs(share - [-1, 0, 1, 2]), -0.5 if half_pixel_centers else -0.75)
        if half_pixel_centers:
            weights = _normalized(b, b.where((pixels >= 0) & (pixels < old), weights, 0))
        pixels, along = b.Minimum(b.Maximum(pixels, 0), old - 1), [new, *[1] * (3 - axis)]
        x = b.AddN(
            [x.take(pixels[:, tap], axis) * weights[:, tap].reshape(along) for tap in range(4)]
        )
    return x


def _weighted(b: Builder, x: Value, weights: Value, axis: int) -> Value:
    """`weights` has a row for each new pixel of the axis, and a column for each old one."""
    product: Value = b.BatchMatMulV2(weights, x.moveaxis(axis, 2))
    return product.moveaxis(2, axis)


@decomposition("ResizeArea", priority=-1)
def area_of_dynamic_size(b: Builder, x: Value, size: Value, *, align_corners: bool) -> Value:
    x = x.astype(FLOAT32)
    for axis in (1, 2):
        old, new = b.constant(x.size(axis)), size[axis - 1]
        scale = b.where(old > 1, _scale(b, old, new, align_corners), _scale(b, old, new, False))
        edges, pixels = (b.arange(new + 1, FLOAT32) * scale).expand(1), b.arange(old, FLOAT32)
        # What lies beyond the image counts as its last pixel.
        ends = b.where(b.arange(old) < old - 1, pixels + 1, math.inf)
        covered = b.Maximum(b.Minimum(ends, edges[1:]) - b.Maximum(pixels, edges[:-1]), 0)
        x = _weighted(b, x, covered / scale, axis)
    return x


def _lanczos(radius: int) -> Callable[[Builder, Value], Value]:
    def weigh(b: Builder, x: Value) -> Value:
        angle = x * math.pi
        waves = radius * b.Sin(angle) * b.Sin(angle / radius) / (angle * angle)
        return b.where(x > radius, 0, b.where(x <= 1e-3, 1, waves))

    return weigh


def _mitchell(b: Builder, x: Value) -> Value:
    near = (7 / 6 * x - 2) * x * x + 8 / 9
    far = ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return b.where(x < 1, near, b.where(x < 2, far, 0))


# Each sampling kernel's weight, as a function of the distance.
_KERNELS: dict[str, Callable[[Builder, Value], Value]] = {
    **{f"lanczos{radius}": _lanczos(radius) for radius in (1, 3, 5)},
    "gaussian": lambda b, x: b.where(x < 1.5, b.Exp(-2 * x * x), 0),
    "box": lambda b, x: ((x < 0.5).astype(FLOAT32) + (x <= 0.5).astype(FLOAT32)) / 2,
    "triangle": lambda b, x: b.Maximum(1 - x, 0),
    "keyscubic": lambda b, x: _cubic(b, x, -0.5),
    "mitchellcubic": _mitchell,
}


@decomposition("ScaleAndTranslate", priority=-1)
def scale_as_fed(
    b: Builder,
    x: Value,
    size: Value,
    scale: Value,
    translation: Value,
    *,
    kernel_type: str,
    antialias: bool,
) -> Value:
    x = x.astype(FLOAT32)
    for axis in (1, 2):
        old, step = b.constant(x.size(axis)), 1 / scale[axis - 1]
        centers = b.arange(size[axis - 1], FLOAT32).expand(1) + 0.5
        sources = centers * step - step * translation[axis - 1]
        offsets = b.arange(old, FLOAT32) + 0.5 - sources
        distances = b.Abs(offsets * (1 / b.Maximum(step, 1)) if antialias else offsets)
        weights = _KERNELS[kernel_type.lower()](b, distances)
        is_inside = (sources >= 0) & (sources <= old.astype(FLOAT32))
        x = _weighted(b, x, _normalized(b, b.where(is_inside, weights, 0)), axis)
    return x
