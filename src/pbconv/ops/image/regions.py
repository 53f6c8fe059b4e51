"""Outlining boxes in images, and cutting glimpses out of them."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op

# Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia, in halves.
_COLORS = ("220", "002", "200", "020", "101", "110", "100", "001", "022", "202")
_NOISES = ("zero", "uniform", "gaussian")
_FAR = 2.0**40


def _outlined(images: Shape, boxes: Shape, colors: Shape = None) -> Shape:
    images = shapes.with_rank(images, 4, "images")
    batch, _, corners = shapes.with_rank(boxes, 3, "boxes")
    shapes.same_dim(batch, images[0], "the batch sizes of images and boxes")
    shapes.same_dim(corners, 4, "the last dimension of boxes and the coordinates of a box")
    if images[3] not in (None, 1, 3, 4):
        raise PbconvError(f"images must have 1, 3 or 4 channels, but has {images[3]}")
    given = shapes.with_rank(colors, 2, "colors")[1]
    if given is not None and given < (images[3] or 0):
        raise PbconvError(f"colors must have {images[3]} channels or more, but has {given}")
    return images


def _whole(places: Array) -> Array:
    """Rounded towards zero. NaN is far outside any image."""
    return np.nan_to_num(places, nan=-_FAR).clip(-_FAR, _FAR).astype(np.int64)


@op("DrawBoundingBoxes", "DrawBoundingBoxesV2", shape=_outlined)
def draw_boxes(images: Array, boxes: Array, colors: Array | None = None) -> Array:
    _, height, width, channels = images.shape
    if colors is None or not colors.size:
        halves = np.array([[*map(int, color), 2] for color in _COLORS])
        colors = halves / 2 if channels > 1 else np.ones((1, 1))
    result = images.copy()
    corners = _whole(boxes * np.array([height - 1, width - 1] * 2, np.float32))
    for image, listed in zip(result, corners.tolist()):
        for index, (top, left, bottom, right) in enumerate(listed):
            if max(top, 0) > min(bottom, height - 1) or max(left, 0) > min(right, width - 1):
                continue
            color = colors[index % len(colors), :channels]
            rows = [row for row in (top, bottom) if 0 <= row < height]
            columns = [column for column in (left, right) if 0 <= column < width]
            image[rows, max(left, 0) : right + 1] = color
            image[max(top, 0) : bottom + 1, columns] = color
    return result


def _glimpsed(
    images: Shape, size: PartialInts, offsets: Shape, *, uniform_noise: bool, noise: str
) -> Shape:
    if noise not in ("", *_NOISES) or (uniform_noise and noise not in ("", "uniform")):
        raise PbconvError(f"attr noise must be one of {_NOISES}, and agree with uniform_noise")
    batch, _, _, channels = shapes.with_rank(images, 4, "input")
    shapes.merge(offsets, (batch, 2), "the shape of offsets and [batch, 2]")
    size = shapes.with_rank(shapes.non_negative(size, "size"), 2, "a glimpse")
    return batch, *size, channels


def _noise(image: Array, shape: tuple[int, ...], kind: str) -> Array:
    """Like the image's values, and the same in every run."""
    if kind == "zero" or not image.size:
        return np.zeros(shape)
    generator = np.random.default_rng(0)
    if kind == "uniform":
        return generator.uniform(0, 1, shape) * float(np.ptp(image)) + float(image.min())
    values = image.mean((0, 1)) + generator.standard_normal(shape) * image.std((0, 1))
    return np.asarray(values.clip(image.min((0, 1)), image.max((0, 1))))


@op("ExtractGlimpse", "ExtractGlimpseV2", shape=_glimpsed)
def extract_glimpses(
    images: Array,
    size: Vector,
    offsets: Array,
    *,
    centered: bool,
    normalized: bool,
    uniform_noise: bool,
    noise: str,
    node: Node,
) -> Array:
    sides, is_first_version = np.array(images.shape[1:3], np.float32), node.op == "ExtractGlimpse"
    places = offsets * sides if normalized else offsets
    is_of_middle = is_first_version or (normalized and centered)
    if centered:
        places = (places / 2 if is_of_middle else places) + sides / 2
    if is_of_middle:
        places = places - np.array(size, np.float32) / 2
    noise = noise or ("uniform" if uniform_noise else "gaussian")
    result = np.empty((len(images), *size, images.shape[3]), np.float32)
    for glimpse, image, (top, left) in zip(result, images, _whole(places).tolist()):
        seen = image[max(top, 0) : max(top + size[0], 0), max(left, 0) : max(left + size[1], 0)]
        if seen.shape != glimpse.shape:
            glimpse[:] = _noise(image, glimpse.shape, noise)
        if seen.size:
            glimpse[max(-top, 0) :, max(-left, 0) :][: len(seen), : seen.shape[1]] = seen
    return result
