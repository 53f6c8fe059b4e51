"""Convolutions, for any filter and dtype. `pbconv.tuned` has faster ones for constant filters."""

from __future__ import annotations

import math

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.products import matmul
from pbconv.base.shapes import Dim, Ranked, Shape
from pbconv.kernel import costs
from pbconv.kernel.registry import op
from pbconv.ops.nn.sliding import channels_last, image_dims, in_layout, patches, slid_shape, taps
from pbconv.schema.window import Window, checked_window

_MOST_PATCH_VALUES = 2**22


def filter_dims(filters: Shape, window: Window) -> tuple[Ranked, Dim, Dim]:
    """The kernel's size, and the filter's last two dimensions."""
    dims = shapes.with_rank(filters, len(window.strides) + 2, "the filter")
    if 0 in dims:
        raise PbconvError(f"the filter must not be empty, but has shape {shapes.show(dims)}")
    return dims[:-2], dims[-2], dims[-1]


def convolved(x: Shape, filters: Shape, *, window: Window) -> Shape:
    kernel, taken, made = filter_dims(filters, window)
    channels = image_dims(x, window)[2]
    groups = shapes.divide(channels, taken, "with this filter, the input's number of channels")
    shapes.divide(made, groups, "with these groups, the filter's number of output channels")
    return slid_shape(x, kernel, made, window)


def convolve(x: Array, filters: Array, window: Window) -> Array:
    """Channels-last, with as many groups as the shapes imply."""
    *kernel, taken, made = filters.shape
    groups = x.shape[-1] // taken
    view = patches(x, tuple(kernel), window)
    result = np.empty((*view.shape[: len(kernel) + 1], made), x.dtype)
    if not view.size:
        return result
    cells = math.prod(kernel)
    weights = filters.reshape(cells * taken, groups, -1).transpose(1, 0, 2)
    # Patches are copied out in bands of rows, so that memory stays near the image's own.
    row_values = view[0, 0].size
    limits.check_tensor([row_values], x.itemsize)
    rows = max(_MOST_PATCH_VALUES // row_values, 1)
    images = max(rows // view.shape[1], 1)
    for image in range(0, len(view), images):
        for row in range(0, view.shape[1], rows):
            band = np.s_[image : image + images, row : row + rows]
            columns = view[band].reshape(-1, cells, groups, taken).transpose(2, 0, 1, 3)
            product = matmul(columns.reshape(groups, -1, cells * taken), weights)
            result[band] = product.transpose(1, 0, 2).reshape(result[band].shape)
    return result


@op(
    "Conv2D",
    "Conv3D",
    shape=convolved,
    widen=True,
    ignores=["use_cudnn_on_gpu"],
    images=[0],
    cost=costs.convolution,
)
def conv(x: Array, filters: Array, *, window: Window) -> Array:
    return in_layout(convolve(channels_last(x, window), filters, window), window)


def convolved_by_channel(x: Shape, filters: Shape, *, window: Window) -> Shape:
    kernel, taken, multiplier = filter_dims(filters, window)
    what = "the channels of the input and of the filter"
    channels = shapes.same_dim(image_dims(x, window)[2], taken, what)
    return slid_shape(x, kernel, shapes.size((channels, multiplier)), window)


@op(
    "DepthwiseConv2dNative",
    shape=convolved_by_channel,
    widen=True,
    images=[0],
    cost=costs.depthwise,
)
def depthwise_conv(x: Array, filters: Array, *, window: Window) -> Array:
    x = channels_last(x, window)
    if filters.shape[3] > 1:
        x = x.repeat(filters.shape[3], -1)
    view = patches(x, filters.shape[:2], window)
    result = np.zeros((*view.shape[:3], x.shape[-1]), x.dtype)
    for cell, image in taps(view):
        result += image * filters[cell].reshape(-1)
    return in_layout(result, window)


def _any_rank_window(
    strides: tuple[int, ...],
    padding: str,
    explicit_paddings: tuple[int, ...],
    data_format: str,
    dilations: tuple[int, ...],
) -> Window:
    if len(strides) not in (4, 5):
        raise PbconvError(f"attr strides must have 4 or 5 values, but is {list(strides)}")
    return checked_window(
        "Conv",
        len(strides) - 2,
        strides=strides,
        padding=padding,
        explicit_paddings=explicit_paddings,
        data_format=data_format,
        dilations=dilations or (1,) * len(strides),
    )


def _convolved_batches(
    x: Ranked,
    filters: Shape,
    *,
    strides: tuple[int, ...],
    padding: str,
    explicit_paddings: tuple[int, ...],
    data_format: str,
    dilations: tuple[int, ...],
    batch_dims: int,
    groups: int,
) -> Shape:
    window = _any_rank_window(strides, padding, explicit_paddings, data_format, dilations)
    if batch_dims < 0 or groups < 1:
        raise PbconvError(f"batch_dims is {batch_dims} and groups is {groups}; one is too small")
    shapes.with_rank(x, batch_dims + len(strides) - 1, "the input")
    image = (1, *x[batch_dims:])
    taken = shapes.size((filter_dims(filters, window)[1], groups))
    shapes.same_dim(image_dims(image, window)[2], taken, "the channels given and those taken")
    return x[:batch_dims] + (convolved(image, filters, window=window) or ())[1:]


@op("Conv", shape=_convolved_batches, widen=True, cost=costs.convolution)
def conv_any_rank(
    x: Array,
    filters: Array,
    *,
    strides: tuple[int, ...],
    padding: str,
    explicit_paddings: tuple[int, ...],
    data_format: str,
    dilations: tuple[int, ...],
    batch_dims: int,
) -> Array:
    window = _any_rank_window(strides, padding, explicit_paddings, data_format, dilations)
    batch = x.shape[:batch_dims]
    result = conv(x.reshape(math.prod(batch), *x.shape[batch_dims:]), filters, window=window)
    return result.reshape(*batch, *result.shape[1:])
