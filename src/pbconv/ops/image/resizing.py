"""Resizing images, one axis after the other.

Coordinates are computed in float32, in TensorFlow's order: a last bit can choose another pixel.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import DTypeLike

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.ops.math.rounding import round_half_away

Taps = tuple[Array, Array]
"""For each output pixel of an axis, a row of source pixels and a row of their weights."""

_BICUBIC_STEPS = 1024


def height_and_width(size: PartialInts, what: str = "size") -> Ranked:
    if size is None:
        return None, None
    if len(size) != 2 or any(dim is not None and dim <= 0 for dim in size):
        raise PbconvError(f"{what} must be a positive height and width, but is {shapes.show(size)}")
    return size


def resized(
    images: Shape,
    size: PartialInts,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Ranked:
    if align_corners and half_pixel_centers:
        raise PbconvError("align_corners and half_pixel_centers cannot both be true")
    images = shapes.with_rank(images, 4, "images")
    if 0 in images[1:]:
        raise PbconvError(f"an image must not be empty, but images has shape {shapes.show(images)}")
    return images[0], *height_and_width(size), images[3]


def _scale(old: int, new: int, align_corners: bool) -> np.float32:
    if align_corners and new > 1:
        return np.float32(old - 1) / np.float32(new - 1)
    return np.float32(old) / np.float32(new)


def _sources(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    """Where each output pixel lies in the input."""
    pixels, scale = np.arange(new, dtype=np.float32), _scale(old, new, align_corners)
    return (pixels + 0.5) * scale - 0.5 if half_pixel_centers else pixels * scale


def nearest_pixels(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    pixels = np.arange(new, dtype=np.float32) + (0.5 if half_pixel_centers else 0)
    sources = pixels * _scale(old, new, align_corners)
    return (round_half_away(sources) if align_corners else sources).astype(np.intp)


@op("ResizeNearestNeighbor", shape=resized)
def resize_nearest(
    images: Array, size: Vector, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    # Rows are copied whole, so they are the cheaper to repeat and the first to drop.
    for axis in (1, 2) if size[0] < images.shape[1] else (2, 1):
        old, new = images.shape[axis], size[axis - 1]
        if new != old:
            pixels = nearest_pixels(old, new, align_corners, half_pixel_centers)
            images = images.take(pixels, axis, mode="clip")
    return images


def _neighbours(sources: Array, old: int) -> tuple[Array, Array, Array]:
    """The pixels before and after each output pixel, and how far it is from the first."""
    before, after = np.floor(sources), np.ceil(sources)
    pixels = np.clip([before, after], 0, old - 1).astype(np.intp)
    return pixels[0], pixels[1], sources - before


def bilinear_taps(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    before, after, share = _neighbours(_sources(old, new, align_corners, half_pixel_centers), old)
    return np.stack([before, after], 1), np.stack([1 - share, share], 1)


def _blend(images: Array, axis: int, before: Array, after: Array, share: Array) -> Array:
    low = images.take(before, axis).astype(share.dtype, copy=False)
    result = images.take(after, axis).astype(share.dtype, copy=False)
    result -= low
    # Repeated over the channels, the shares make an inner loop as long as a row.
    result *= share[:, None, None] if axis == 1 else share[:, None].repeat(images.shape[3], 1)
    result += low
    return result


def bilinear(
    images: Array, size: Vector, align_corners: bool, half_pixel_centers: bool, dtype: DTypeLike
) -> Array:
    _, height, width, _ = images.shape
    if (height, width) == size:
        return images.astype(dtype, copy=False)
    ys = _sources(height, size[0], align_corners, half_pixel_centers).astype(dtype)
    xs = _sources(width, size[1], align_corners, half_pixel_centers).astype(dtype)
    above, below, down = _neighbours(ys, height)
    if 2 * size[0] < height:
        images = images.take(np.concatenate([above, below]), 1)
        above, below = np.arange(2 * size[0]).reshape(2, -1)
    return _blend(_blend(images, 2, *_neighbours(xs, width)), 1, above, below, down)


@op("ResizeBilinear", shape=resized)
def resize_bilinear(
    images: Array, size: Vector, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    return bilinear(images, size, align_corners, half_pixel_centers, np.float32)


def _resample(images: Array, rows: Taps, columns: Taps) -> Array:
    for axis, (pixels, weights) in ((1, rows), (2, columns)):
        shape = (*images.shape[:axis], len(pixels), *images.shape[axis + 1 :])
        limits.check_tensor(shape, 4)
        total = np.zeros(shape, np.float32)
        for tap, weight in zip(pixels.T, weights.T):
            term = images.take(tap, axis, mode="clip").astype(np.float32, copy=False)
            term *= weight[:, None, None] if axis == 1 else weight[:, None].repeat(shape[3], 1)
            total += term
        images = total
    return images


def _normalized(weights: Array) -> Array:
    total = weights.sum(1, keepdims=True)
    usable = np.abs(total) >= 1000 * np.finfo(np.float32).tiny
    return weights * np.where(usable, 1 / total, 0).astype(np.float32)


def _cubic(x: Array, a: float) -> Array:
    near = ((a + 2) * x - (a + 3)) * x * x + 1
    far = ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x < 1, near, np.where(x < 2, far, 0))


@cache
def _bicubic_table(a: float) -> Array:
    """The four weights for each step between two pixels. TensorFlow rounds to such steps."""
    steps = np.arange(_BICUBIC_STEPS + 1) / _BICUBIC_STEPS
    return _cubic(np.abs(steps[:, None] - np.arange(-1, 3)), a).astype(np.float32)


def bicubic_taps(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    sources = _sources(old, new, align_corners, half_pixel_centers)
    before = np.floor(sources)
    steps = np.rint((sources - before) * _BICUBIC_STEPS).astype(np.intp)
    pixels = before.astype(np.intp)[:, None] + np.arange(-1, 3)
    if not half_pixel_centers:
        return pixels, _bicubic_table(-0.75)[steps]
    return pixels, _normalized(_bicubic_table(-0.5)[steps] * ((pixels >= 0) & (pixels < old)))


@op("ResizeBicubic", shape=resized)
def resize_bicubic(
    images: Array, size: Vector, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    taps = partial(bicubic_taps, align_corners=align_corners, half_pixel_centers=half_pixel_centers)
    return _resample(images, *map(taps, images.shape[1:3], size))


def _spans(first: Array, last: Array) -> tuple[Array, Array]:
    """Rows of pixels from first to last, padded with the last, and which are not padding."""
    taps = int((last - first).max()) + 1
    limits.check_tensor((len(first), taps), 8)
    pixels = first.astype(np.intp)[:, None] + np.arange(taps)
    ends = last.astype(np.intp)[:, None]
    return np.minimum(pixels, ends), pixels <= ends


def _area_taps(old: int, new: int, align_corners: bool) -> Taps:
    scale = _scale(old, new, align_corners and old > 1)
    edges = np.arange(new + 1, dtype=np.float32) * scale
    starts, ends = edges[:-1], edges[1:]
    pixels, real = _spans(np.floor(starts), np.maximum(np.ceil(ends) - 1, np.floor(starts)))
    covered = np.minimum(pixels + 1, ends[:, None]) - np.maximum(pixels, starts[:, None])
    return pixels, (covered * real / scale).astype(np.float32)


@op("ResizeArea", shape=resized)
def resize_area(images: Array, size: Vector, *, align_corners: bool) -> Array:
    taps = partial(_area_taps, align_corners=align_corners)
    return _resample(images, *map(taps, images.shape[1:3], size))


def _lanczos(x: Array, radius: int) -> Array:
    return np.where(x > radius, 0, np.where(x <= 1e-3, 1, np.sinc(x) * np.sinc(x / radius)))


def _mitchell(x: Array) -> Array:
    near = (7 / 6 * x - 2) * x * x + 8 / 9
    far = ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, np.where(x < 2, far, 0))


# Each sampling kernel's radius, and its weight as a function of the distance.
_KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "lanczos1": (1, partial(_lanczos, radius=1)),
    "lanczos3": (3, partial(_lanczos, radius=3)),
    "lanczos5": (5, partial(_lanczos, radius=5)),
    "gaussian": (1.5, lambda x: np.where(x < 1.5, np.exp(-2 * x * x), 0)),
    "box": (1, lambda x: np.heaviside(0.5 - x, 0.5)),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, partial(_cubic, a=-0.5)),
    "mitchellcubic": (2, _mitchell),
}


def _kernel_taps(
    old: int, new: int, scale: np.float32, translation: np.float32, kernel: str, antialias: bool
) -> Taps:
    radius, weigh = _KERNELS[kernel]
    one = np.float32(1)
    step = one / scale
    stretch = max(step, one) if antialias else one
    reach = np.float32(radius) * stretch
    sources = (np.arange(new, dtype=np.float32) + 0.5) * step - step * translation
    inside = (sources >= 0) & (sources <= old)
    sources = np.where(inside, sources, 0)
    first, last = np.ceil(sources - reach - 0.5), np.floor(sources + reach - 0.5)
    pixels, real = _spans(first.clip(0, old - 1), last.clip(0, old - 1))
    distances = np.abs((pixels.astype(np.float32) + 0.5 - sources[:, None]) * (one / stretch))
    return pixels, _normalized((weigh(distances) * real * inside[:, None]).astype(np.float32))


def scaled(
    images: Shape, size: PartialInts, scale: Shape, translation: Shape, *, kernel_type: str
) -> Shape:
    if kernel_type.lower() not in _KERNELS:
        raise PbconvError(f"kernel_type must be one of {list(_KERNELS)}, but is {kernel_type!r}")
    shapes.merge(scale, (2,), "the shape of scale and that of a pair")
    shapes.merge(translation, (2,), "the shape of translation and that of a pair")
    return resized(images, size)


@op("ScaleAndTranslate", shape=scaled)
def scale_and_translate(
    images: Array,
    size: Vector,
    scale: Array,
    translation: Array,
    *,
    kernel_type: str,
    antialias: bool,
) -> Array:
    taps = scaling_taps(images.shape[1:3], size, scale, translation, kernel_type, antialias)
    return _resample(images, *taps)


def scaling_taps(
    old: Vector, new: Vector, scale: Array, translation: Array, kernel_type: str, antialias: bool
) -> list[Taps]:
    """Of the rows and of the columns."""
    if not ((scale > 0) & np.isfinite(1 / scale)).all():
        raise PbconvError(f"scale must be positive, but is {scale.tolist()}")
    taps = partial(_kernel_taps, kernel=kernel_type.lower(), antialias=antialias)
    return list(map(taps, old, new, scale, translation))
