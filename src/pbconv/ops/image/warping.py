"""Sampling images inside boxes and through projective transforms."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.ops.image.resizing import height_and_width
from pbconv.ops.math.rounding import round_half_away

# Boxes are cropped in groups of about this many values, so that the temporaries stay in cache.
_GROUP_VALUES = 1 << 16


def _cropped(image: Shape, boxes: Shape, box_ind: Shape, crop_size: PartialInts) -> Shape:
    image = shapes.with_rank(image, 4, "image")
    if 0 in image[1:3]:
        raise PbconvError(f"an image must not be empty, but image has shape {shapes.show(image)}")
    count, corners = shapes.with_rank(boxes, 2, "boxes")
    shapes.same_dim(corners, 4, "the columns of boxes and the coordinates of a box")
    (indices,) = shapes.with_rank(box_ind, 1, "box_ind")
    count = shapes.same_dim(count, indices, "the lengths of boxes and box_ind")
    return count, *height_and_width(crop_size, "crop_size"), image[3]


def _box_samples(start: Array, end: Array, old: int, new: int) -> tuple[Array, Array]:
    """For each box, where its samples lie along one axis, and which are outside the image."""
    last = np.float32(old - 1)
    if new > 1:
        step = (end - start) * last / np.float32(new - 1)
        places = (start * last)[:, None] + np.arange(new, dtype=np.float32) * step[:, None]
    else:
        places = ((start + end) * last * 0.5)[:, None]
    outside = ~((places >= 0) & (places <= last))
    return np.where(outside, 0, places), outside


def _lerp(low: Array, high: Array, share: Array) -> Array:
    """Overwrites `high`."""
    high -= low
    high *= share
    high += low
    return high


def _sample(pixels: Array, first_rows: Array, ys: Array, xs: Array, method: str) -> Array:
    """A grid of samples for each box, from `pixels` of shape [all rows, width, channels]."""
    rows, width, channels = pixels.shape
    flat = pixels.reshape(rows * width, channels)

    def read(rows: Array, columns: Array) -> Array:
        rows = rows.astype(np.intp) + first_rows[:, None]
        places = rows[:, :, None] * width + columns.astype(np.intp)[:, None, :]
        found: Array = flat.take(places, 0)
        return found.astype(np.float32, copy=False)

    if method == "nearest":
        return read(round_half_away(ys), round_half_away(xs))
    top, left, right = np.floor(ys), np.floor(xs), np.ceil(xs)
    across = (xs - left)[:, None, :, None].repeat(channels, 3)
    upper, lower = (_lerp(read(y, left), read(y, right), across) for y in (top, np.ceil(ys)))
    return _lerp(upper, lower, (ys - top)[:, :, None, None])


@op("CropAndResize", shape=_cropped)
def crop_and_resize(
    image: Array,
    boxes: Array,
    box_ind: Array,
    crop_size: Vector,
    *,
    method: str,
    extrapolation_value: float,
) -> Array:
    batch, height, width, channels = image.shape
    if (bad := box_ind[(box_ind < 0) | (box_ind >= batch)]).size:
        raise PbconvError(f"box_ind must be in [0, {batch}), but holds {bad[0]}")
    if not np.isfinite(boxes).all():
        raise PbconvError("boxes must be finite, but hold NaN or Inf")
    ys, rows_outside = _box_samples(boxes[:, 0], boxes[:, 2], height, crop_size[0])
    xs, columns_outside = _box_samples(boxes[:, 1], boxes[:, 3], width, crop_size[1])
    pixels = np.ascontiguousarray(image).reshape(batch * height, width, channels)
    first_rows = box_ind.astype(np.intp) * height
    crops = np.empty((len(boxes), *crop_size, channels), np.float32)
    step = max(_GROUP_VALUES // max(crops[:1].size, 1), 1)
    for start in range(0, len(boxes), step):
        group = slice(start, start + step)
        crops[group] = _sample(pixels, first_rows[group], ys[group], xs[group], method)
    crops[rows_outside[:, :, None] | columns_outside[:, None, :]] = extrapolation_value
    return crops


def _reflect(x: Array, size: int) -> Array:
    folded = np.fmod(x, np.float32(2 * size))
    before = np.where(folded < -size, folded + np.float32(2 * size), -folded - 1)
    after = np.where(folded >= size, np.float32(2 * size) - folded - 1, folded)
    return np.where(x < 0, before, after)


def _wrap(x: Array, size: int) -> Array:
    # TensorFlow counts the turns in steps of size - 1, but moves by size for each.
    turns = np.trunc(np.abs(x) / np.float32(max(size - 1, 1)))
    period = np.float32(size)
    return np.where(x < 0, x + period * (turns + 1), np.where(x > size - 1, x - period * turns, x))


def _brought_inside(x: Array, size: int, fill_mode: str) -> Array:
    if fill_mode == "CONSTANT":
        return x
    if fill_mode != "NEAREST":
        x = _reflect(x, size) if fill_mode == "REFLECT" else _wrap(x, size)
    return x.clip(np.float32(0), np.float32(size - 1))


def _transformed(
    images: Shape,
    transforms: Shape,
    output_shape: PartialInts,
    fill_value: Shape = (),
    *,
    interpolation: str,
    fill_mode: str,
) -> Shape:
    if interpolation not in ("NEAREST", "BILINEAR"):
        raise PbconvError(f"interpolation must be NEAREST or BILINEAR, but is {interpolation!r}")
    if fill_mode not in ("CONSTANT", "NEAREST", "REFLECT", "WRAP"):
        raise PbconvError(
            f"fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP, but is {fill_mode!r}"
        )
    batch, _, _, channels = shapes.with_rank(images, 4, "images")
    count, terms = shapes.with_rank(transforms, 2, "transforms")
    shapes.same_dim(terms, 8, "the columns of transforms and the terms of a transform")
    if count != 1:
        shapes.same_dim(count, batch, "the numbers of transforms and images")
    shapes.with_rank(fill_value, 0, "fill_value")
    return batch, *height_and_width(output_shape, "output_shape"), channels


@op("ImageProjectiveTransformV2", "ImageProjectiveTransformV3", shape=_transformed)
def projective_transform(
    images: Array,
    transforms: Array,
    output_shape: Vector,
    fill_value: float = 0.0,
    *,
    interpolation: str,
    fill_mode: str,
) -> Array:
    batch, height, width, _ = images.shape
    fill = np.array(fill_value).astype(images.dtype)
    rows, columns = np.indices(output_shape, np.float32, sparse=True)
    a, b, c, d, e, f, g, h = transforms.T[:, :, None, None]
    depth = g * columns + h * rows + 1
    x = _brought_inside((a * columns + b * rows + c) / depth, width, fill_mode)
    y = _brought_inside((d * columns + e * rows + f) / depth, height, fill_mode)
    framed = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=fill)

    def read(y: Array, x: Array) -> Array:
        # Whatever is outside, NaN included, lands on the frame.
        i = np.fmin(np.fmax(y, -1), height).astype(np.intp) + 1
        j = np.fmin(np.fmax(x, -1), width).astype(np.intp) + 1
        pixels: Array = framed[np.arange(batch)[:, None, None], i, j]
        return pixels

    if interpolation == "NEAREST":
        result = read(round_half_away(y), round_half_away(x))
    else:
        top, left = np.floor(y), np.floor(x)
        upper, lower = (
            (left + 1 - x)[..., None] * read(row, left).astype(np.float32)
            + (x - left)[..., None] * read(row, left + 1).astype(np.float32)
            for row in (top, top + 1)
        )
        result = (top + 1 - y)[..., None] * upper + (y - top)[..., None] * lower
    return np.where(depth[..., None] == 0, fill, result.astype(images.dtype, copy=False))
