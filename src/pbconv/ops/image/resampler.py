"""Sampling images at given points, as tf.contrib.resampler and TensorFlow Addons do."""

from __future__ import annotations

import math

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel.registry import op


def _sampled(data: Shape, warp: Ranked) -> Shape:
    batch, _, _, channels = shapes.with_rank(data, 4, "data")
    shapes.min_rank(warp, 2, "warp")
    shapes.same_dim(warp[-1], 2, "the last dimension of warp and the coordinates of a point")
    batch = shapes.same_dim(batch, warp[0], "the batch sizes of data and warp")
    return (batch, *warp[1:-1], channels)


@op("Resampler", "Addons>Resampler", shape=_sampled, widen=True)
def resample(data: Array, warp: Array) -> Array:
    """Bilinear, with zeros all around the image. A point is (x, y)."""
    batch, height, width, channels = data.shape
    x, y = np.moveaxis(warp.reshape(batch, math.prod(warp.shape[1:-1]), 2), 2, 0)
    inside = (x > -1) & (y > -1) & (x < width) & (y < height)
    x, y = np.where(inside, x, -1), np.where(inside, y, -1)
    left, top = np.floor(x), np.floor(y)
    across, down = (x - left)[..., None], (y - top)[..., None]
    framed = np.pad(data, [(0, 0), (1, 1), (1, 1), (0, 0)])
    images = np.arange(batch)[:, None]
    columns, rows = left.astype(np.intp) + 1, top.astype(np.intp) + 1
    upper, lower = (
        framed[images, row, columns] * (1 - across) + framed[images, row, columns + 1] * across
        for row in (rows, rows + 1)
    )
    values = np.where(inside[..., None], upper * (1 - down) + lower * down, 0)
    return values.reshape(*warp.shape[:-1], channels)
