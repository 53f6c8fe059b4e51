"""Transposed convolutions, and the gradients of filters."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.products import matmul
from pbconv.base.shapes import Shape
from pbconv.kernel import costs
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import ShapeRule, op
from pbconv.ops.nn.convolution import convolved, convolved_by_channel, filter_dims
from pbconv.ops.nn.sliding import channels_last, image_dims, in_layout, overlap_add, patches, taps
from pbconv.schema.window import Window

_FITS = "the shapes of the gradient and of the convolution's result"


def _input_rule(forward: Callable[..., Shape]) -> ShapeRule:
    def rule(sizes: PartialInts, filters: Shape, gradient: Shape, *, window: Window) -> Shape:
        batch = image_dims(gradient, window, "the gradient")[0]
        taken = filter_dims(filters, window)[1]
        if sizes is not None and len(sizes) == len(window.strides) == 2:
            sizes = window.from_channels_last((batch, *sizes, taken))
        result = shapes.non_negative(sizes, "input_sizes")
        given_batch, spatial, channels = image_dims(result, window, "the result")
        shapes.merge(forward(result, filters, window=window), gradient, _FITS)
        batch = batch if given_batch is None else given_batch
        return window.from_channels_last((batch, *spatial, channels))

    return rule


def _filter_rule(forward: Callable[..., Shape]) -> ShapeRule:
    def rule(x: Shape, sizes: PartialInts, gradient: Shape, *, window: Window) -> Shape:
        filters = shapes.non_negative(sizes, "filter_sizes")
        shapes.merge(forward(x, filters, window=window), gradient, _FITS)
        return shapes.with_rank(filters, len(window.strides) + 2, "the filter")

    return rule


@op(
    "Conv2DBackpropInput",
    "Conv3DBackpropInputV2",
    shape=_input_rule(convolved),
    widen=True,
    ignores=["use_cudnn_on_gpu"],
    images=[2],
    per_axis=[0],
    cost=costs.transposed_convolution,
)
def transposed_conv(sizes: Vector, filters: Array, gradient: Array, *, window: Window) -> Array:
    gradient = channels_last(gradient, window)
    *kernel, taken, made = filters.shape
    *spatial, channels = (*sizes, taken) if len(sizes) == 2 else window.to_channels_last(sizes)[1:]
    groups = channels // taken
    shape = (*gradient.shape[:-1], *kernel, channels)
    limits.check_tensor(shape, gradient.itemsize)
    weights = filters.reshape(-1, groups, made // groups).transpose(1, 2, 0)
    parts = matmul(gradient.reshape(-1, groups, made // groups).transpose(1, 0, 2), weights)
    parts = parts.reshape(groups, -1, math.prod(kernel), taken).transpose(1, 2, 0, 3)
    return in_layout(overlap_add(parts.reshape(shape), tuple(spatial), window), window)


@op(
    "DepthwiseConv2dNativeBackpropInput",
    shape=_input_rule(convolved_by_channel),
    widen=True,
    images=[2],
    per_axis=[0],
)
def transposed_depthwise_conv(
    sizes: Vector, filters: Array, gradient: Array, *, window: Window
) -> Array:
    gradient = channels_last(gradient, window)
    spatial = sizes if len(sizes) == 2 else window.to_channels_last(sizes)[1:-1]
    limits.check_tensor((*gradient.shape[:-1], *filters.shape[:3]), gradient.itemsize)
    by_channel = gradient.reshape(*gradient.shape[:-1], *filters.shape[2:])
    parts = np.einsum("nhwcm,ijcm->nhwijc", by_channel, filters)
    return in_layout(overlap_add(parts, spatial, window), window)


@op(
    "Conv2DBackpropFilter",
    "Conv3DBackpropFilterV2",
    shape=_filter_rule(convolved),
    widen=True,
    ignores=["use_cudnn_on_gpu"],
)
def filter_gradient(x: Array, sizes: Vector, gradient: Array, *, window: Window) -> Array:
    x, taken, made = channels_last(x, window), *sizes[-2:]
    groups = x.shape[-1] // taken
    by_group = channels_last(gradient, window).reshape(-1, groups, made // groups)
    result = np.zeros(sizes, x.dtype)
    for cell, image in taps(patches(x, sizes[:-2], window)):
        product = image.reshape(-1, groups, taken).transpose(1, 2, 0) @ by_group.transpose(1, 0, 2)
        result[cell] = product.transpose(1, 0, 2).reshape(taken, made)
    return result


@op("DepthwiseConv2dNativeBackpropFilter", shape=_filter_rule(convolved_by_channel), widen=True)
def depthwise_filter_gradient(x: Array, sizes: Vector, gradient: Array, *, window: Window) -> Array:
    gradient = channels_last(gradient, window)
    by_channel = gradient.reshape(*gradient.shape[:-1], *sizes[2:])
    view = patches(channels_last(x, window), sizes[:2], window)
    result: Array = np.einsum("nhwijc,nhwcm->ijcm", view, by_channel)
    return result


def _like_input(x: Shape, filters: Shape, gradient: Shape, *, window: Window) -> Shape:
    return _input_rule(convolved)(x, filters, gradient, window=window)  # type: ignore[no-any-return]


@op("Conv3DBackpropInput", shape=_like_input, widen=True)
def first_input_gradient(x: Array, filters: Array, gradient: Array, *, window: Window) -> Array:
    return transposed_conv(x.shape, filters, gradient, window=window)


def _like_filter(x: Shape, filters: Shape, gradient: Shape, *, window: Window) -> Shape:
    return _filter_rule(convolved)(x, filters, gradient, window=window)  # type: ignore[no-any-return]


@op("Conv3DBackpropFilter", shape=_like_filter, widen=True)
def first_filter_gradient(x: Array, filters: Array, gradient: Array, *, window: Window) -> Array:
    return filter_gradient(x, filters.shape, gradient, window=window)
