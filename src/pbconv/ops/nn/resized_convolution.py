"""The convolutions into which TensorFlow's optimize_for_inference folds resizing and padding."""

from __future__ import annotations

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.ops.array import padding
from pbconv.ops.image.resizing import bilinear, resized
from pbconv.ops.nn.convolution import convolve, convolved, filter_dims
from pbconv.schema.window import Window


def _padded_and_convolved(
    x: Shape, paddings: Array | None, filters: Shape, *, mode: str, window: Window
) -> Shape:
    x = shapes.with_rank(x, 4, "the input")
    padded = shapes.with_rank(padding.mirrored_shape(x, paddings, mode=mode), 4, "the padded input")
    if paddings is not None and paddings[[0, 3]].any():
        raise PbconvError(
            f"only rows and columns can be padded, but paddings is {paddings.tolist()}"
        )
    if shapes.is_static(padded):
        limits.check_tensor(padded, 4)
    what = "the channels of the input and of the filter"
    channels = shapes.same_dim(x[3], filter_dims(filters, window)[1], what)
    return convolved((x[0], *padded[1:3], channels), filters, window=window)


@op("FusedPadConv2D", shape=_padded_and_convolved, widen=True)
def pad_and_convolve(
    x: Array, paddings: Array, filters: Array, *, mode: str, window: Window
) -> Array:
    return convolve(padding.mirror_pad(x, paddings, mode=mode), filters, window)


def _resized_and_convolved(
    x: Shape,
    size: PartialInts,
    paddings: Array | None,
    filters: Shape,
    *,
    mode: str,
    window: Window,
) -> Shape:
    return _padded_and_convolved(resized(x, size), paddings, filters, mode=mode, window=window)


@op("FusedResizeAndPadConv2D", shape=_resized_and_convolved, widen=True)
def resize_and_convolve(
    x: Array,
    size: Vector,
    paddings: Array,
    filters: Array,
    *,
    resize_align_corners: bool,
    mode: str,
    window: Window,
) -> Array:
    x = bilinear(x, size, resize_align_corners, False, x.dtype)
    return pad_and_convolve(x, paddings, filters, mode=mode, window=window)
