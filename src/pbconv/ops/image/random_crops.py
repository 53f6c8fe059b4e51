"""Choosing a random crop that covers enough of some box."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.kernel.registry import op
from pbconv.kernel.state import State
from pbconv.ops.math import philox
from pbconv.ops.math.sampling import generator_of

Box = tuple[int, int, int, int]
"""Top, left, bottom and right, in pixels."""

# These are read from the node.
_DEMANDS = ("aspect_ratio_range", "area_range", "max_attempts", "use_image_if_no_bounding_boxes")


def _crop_shapes(
    size: Shape,
    boxes: Shape,
    *,
    aspect_ratio_range: tuple[float, ...],
    area_range: tuple[float, ...],
    max_attempts: int,
) -> list[Shape]:
    shapes.merge(size, (3,), "the shape of image_size and [3]")
    shapes.merge(boxes, (None, None, 4), "the shape of bounding_boxes and [batch, N, 4]")
    if len(aspect_ratio_range) != 2 or not all(0 < x < math.inf for x in aspect_ratio_range):
        raise PbconvError("attr aspect_ratio_range must be two positive numbers")
    if len(area_range) != 2 or not all(0 < x <= 1 for x in area_range) or max_attempts < 1:
        raise PbconvError(
            "attr area_range must be two numbers in (0, 1], and max_attempts positive"
        )
    return [(3,), (3,), (1, 1, 4)]


def _below(words: Iterator[int], bound: int) -> int:
    """Words that would make some results likelier than others are passed over."""
    return next(word for word in words if word >= 2**32 % bound) % bound


def _attempt(words: Iterator[int], rows: int, columns: int, attrs: Any) -> Box | None:
    least, most = np.array(attrs["aspect_ratio_range"], np.float32)
    aspect = np.float32(next(words) % 2**23 / 2**23) * (most - least) + least
    smallest, largest = (
        np.array(attrs["area_range"], np.float32) * np.float32(columns) * np.float32(rows)
    )

    def width_at(height: int) -> int:
        return round(float(np.float32(height) * aspect))

    height, tallest = (round(float(np.sqrt(area / aspect))) for area in (smallest, largest))
    if width_at(tallest) > columns:
        tallest = int((columns + 0.5 - 1e-7) / float(aspect))
        tallest -= width_at(tallest) > columns
    tallest = min(tallest, rows)
    height = height + _below(words, tallest - height + 1) if height < tallest else tallest
    if height * width_at(height) < smallest:
        height += 1
    if height * width_at(height) > largest:
        height -= 1
    width = width_at(height)
    if not (smallest <= height * width <= largest and 0 < height <= rows and 0 < width <= columns):
        return None
    top = _below(words, rows - height) if height < rows else 0
    left = _below(words, columns - width) if width < columns else 0
    return top, left, top + height, left + width


def _covers(crop: Box, boxes: Array, least_share: float) -> bool:
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    shared = np.minimum(boxes[:, 2:], crop[2:]) - np.maximum(boxes[:, :2], crop[:2])
    shares = (shared.clip(0).prod(1) / areas).astype(np.float32)
    return bool(((areas >= 1) & (shares >= least_share)).any())


def _cropped(start: philox.Start, size: Array, boxes: Array, share: float, node: Node) -> list[Any]:
    rows, columns, _ = size.tolist()
    if min(rows, columns) <= 0 or not share >= 0 or not ((boxes >= 0) & (boxes <= 1)).all():
        raise PbconvError("the image needs pixels, and boxes and min_object_covered are fractions")
    if not boxes.size and not node.attrs["use_image_if_no_bounding_boxes"]:
        raise PbconvError("there are no boxes, and use_image_if_no_bounding_boxes is not set")
    sides = np.array([rows, columns, rows, columns], np.float32)
    fractions = boxes.reshape(-1, 4) if boxes.size else np.array([[0, 0, 1, 1]], np.float32)
    boxes = (fractions * sides).astype(np.int64)
    batches = (philox.blocks_at(start, first + np.arange(16)) for first in count(0, 16))
    words = (word for blocks in batches for word in blocks.ravel().tolist())
    for _ in range(node.attrs["max_attempts"]):
        limits.check_time()
        if (crop := _attempt(words, rows, columns, node.attrs)) and _covers(crop, boxes, share):
            break
    else:
        crop = 0, 0, rows, columns
    top, left, bottom, right = crop
    extent = np.array([bottom - top, right - left, -1]).astype(size.dtype)
    return [np.array([top, left, 0]), extent, (np.array(crop, np.float32) / sides).reshape(1, 1, 4)]


@op("StatelessSampleDistortedBoundingBox", shape=_crop_shapes, ignores=_DEMANDS)
def crop_by_seed(size: Array, boxes: Array, share: float, seed: Array, *, node: Node) -> list[Any]:
    philox.check_seed(seed.shape)
    return _cropped(philox.from_seed(seed), size, boxes, share, node)


@op(
    *("SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2"),
    shape=_crop_shapes,
    ignores=_DEMANDS,
)
def crop_at_random(
    size: Array,
    boxes: Array,
    share: float | None = None,
    *,
    min_object_covered: float = 0,
    seed: int,
    seed2: int,
    state: State,
    node: Node,
) -> list[Any]:
    key = int(generator_of(state, node, seed, seed2).integers(2**63))
    return _cropped((key, 0), size, boxes, min_object_covered if share is None else share, node)
