"""Resizing, with TensorFlow's choice of pixels. The images come channels first."""

from __future__ import annotations

import numpy as np

from pbconv.base.dtypes import FLOAT32, INT64
from pbconv.exporters.onnx import sizes, tensors
from pbconv.exporters.onnx.table import ONNX
from pbconv.exporters.onnx.tape import OnnxValue, Tape


def _nearest_pixels(
    old: OnnxValue, new: OnnxValue, align_corners: bool, half_pixel_centers: bool
) -> OnnxValue:
    sources = tensors.source_pixels(old, new, align_corners, half_pixel_centers)
    nearest = old.tape.op("Floor", [sources])
    if align_corners:
        nearest = nearest + (sources - nearest >= 0.5).cast(FLOAT32)
    return tensors.minimum(nearest.cast(INT64), old - 1)


def _repeats(old: OnnxValue, pixels: OnnxValue) -> int | None:
    """How often `pixels` repeats every pixel, if that is all it does."""
    if old.array is None or pixels.array is None:
        return None
    factor = pixels.array.size // old.array.item()
    return (
        factor if np.array_equal(np.arange(old.array.item()).repeat(factor), pixels.array) else None
    )


def _doubling(old: OnnxValue, new: OnnxValue) -> int | None:
    """The factor, if a dynamic size is multiplied by a power of two, which rounds no coordinate."""
    step = new.made_by("Mul")
    others = [x for x in step.inputs if x is not old] if step else []
    factor = (
        others[0].array.item()
        if len(others) == 1 and others[0] and others[0].array is not None
        else 0
    )
    return factor if factor > 0 and factor & (factor - 1) == 0 else None


@ONNX.lowering("ResizeNearestNeighbor")
def resize_nearest(
    out: Tape, images: OnnxValue, size: OnnxValue, *, align_corners: bool, half_pixel_centers: bool
) -> OnnxValue:
    olds = sizes.dims(images, (2, 3))
    pixels = [
        _nearest_pixels(old, new, align_corners, half_pixel_centers)
        for old, new in zip(olds, sizes.entries(size, 2))
    ]
    factors = list(map(_repeats, olds, pixels))
    if None in factors and not align_corners:
        factors = list(map(_doubling, olds, sizes.entries(size, 2)))
    if images.dtype is FLOAT32 and None not in factors:
        attrs = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return out.op("Resize", [images, None, out.array([1, 1, *factors], FLOAT32)], attrs)
    return tensors.taken(tensors.taken(images, pixels[1], 3), pixels[0], 2)


@ONNX.lowering("ResizeBilinear")
def resize_bilinear(
    out: Tape, images: OnnxValue, size: OnnxValue, *, align_corners: bool, half_pixel_centers: bool
) -> OnnxValue:
    mode = "half_pixel" if half_pixel_centers else "asymmetric"
    attrs = {
        "mode": "linear",
        "coordinate_transformation_mode": "align_corners" if align_corners else mode,
    }
    olds, news = sizes.dims(images, (2, 3)), sizes.entries(size, 2)
    images, scales = images.cast(FLOAT32), list(map(_exact_scale, olds, news))
    if None not in scales:  # Unlike sizes, these need no batch size, so more runtimes take them.
        return out.op("Resize", [images, None, out.array([1, 1, *scales], FLOAT32)], attrs)
    target = sizes.vector(out, [*sizes.dims(images, (0, 1)), *news])
    return out.op("Resize", [images, None, None, target], attrs)


def _exact_scale(old: OnnxValue, new: OnnxValue) -> float | None:
    """The ratio of two constant sizes, if float32 holds it."""
    if old.array is None or new.array is None or not old.array.item():
        return None
    scale = new.array.item() / old.array.item()
    return scale if float(np.float32(scale)) == scale else None
