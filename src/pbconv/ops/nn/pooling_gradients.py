"""The gradients of pools, which decoders use to undo pooling."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.shapes import Shape
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import Kernel, ShapeRule, op
from pbconv.ops.math.totals import add_at
from pbconv.ops.nn.pooling import cell_counts, fed_window, pooled, winners
from pbconv.ops.nn.sliding import channels_last, in_layout, overlap_add
from pbconv.schema.window import Window

_FITS = "the shapes of the pool's result and of {}"


def _like_input(x: Shape, result: Shape, gradient: Shape, *, window: Window) -> Shape:
    expected = shapes.merge(pooled(x, window=window), result, _FITS.format("orig_output"))
    shapes.merge(expected, gradient, _FITS.format("the gradient"))
    return x


def _like_result(x: Shape, result: Shape, gradient: Shape, *, window: Window) -> Shape:
    x = shapes.merge(x, gradient, "the shapes of the input and the gradient")
    return shapes.merge(pooled(x, window=window), result, _FITS.format("orig_output"))


@op("MaxPoolGrad", "MaxPool3DGrad", shape=_like_input, widen=True, images=[0, 1, 2])
def max_pool_gradient(x: Array, _result: Array, gradient: Array, *, window: Window) -> Array:
    x = channels_last(x, window)
    sums = np.zeros(x.size, gradient.dtype)
    add_at(sums, winners(x, window), channels_last(gradient, window))
    return in_layout(sums.reshape(x.shape), window)


@op("MaxPoolGradGrad", "MaxPool3DGradGrad", shape=_like_result, widen=True, images=[0, 1, 2])
def max_pool_second_gradient(x: Array, _result: Array, gradient: Array, *, window: Window) -> Array:
    found = winners(channels_last(x, window), window)
    return in_layout(channels_last(gradient, window).take(found), window)


def _register_fed(name: str, kernel: Kernel, rule: ShapeRule) -> None:
    """The form of an op that takes ksize and strides as inputs."""

    def fed_rule(
        x: Shape,
        result: Shape,
        gradient: Shape,
        ksize: Vector | None,
        strides: Vector | None,
        *,
        padding: str,
        data_format: str,
    ) -> Shape:
        if ksize is None or strides is None:
            return shapes.unknown(4)
        window = fed_window(name, ksize, strides, padding, data_format)
        shape: Shape = rule(x, result, gradient, window=window)
        return shape

    @op(name, shape=fed_rule, widen=True, images=[0, 1, 2], per_axis=[3, 4])
    def fed_kernel(
        x: Array,
        result: Array,
        gradient: Array,
        ksize: Vector,
        strides: Vector,
        *,
        padding: str,
        data_format: str,
    ) -> Array:
        window = fed_window(name, ksize, strides, padding, data_format)
        return np.asarray(kernel(x, result, gradient, window=window))


_register_fed("MaxPoolGradV2", max_pool_gradient, _like_input)
_register_fed("MaxPoolGradGradV2", max_pool_second_gradient, _like_result)


def _unpooled(sizes: PartialInts, gradient: Shape, *, window: Window) -> Shape:
    x = shapes.non_negative(sizes, "orig_input_shape")
    shapes.merge(pooled(x, window=window), gradient, _FITS.format("the gradient"))
    return shapes.with_rank(x, len(window.size) + 2, "the input")


@op("AvgPoolGrad", "AvgPool3DGrad", shape=_unpooled, widen=True, images=[1], per_axis=[0])
def average_pool_gradient(sizes: Vector, gradient: Array, *, window: Window) -> Array:
    spatial = window.to_channels_last(sizes)[1:-1]
    shares = channels_last(gradient, window) / cell_counts(spatial, window).astype(gradient.dtype)
    *places, channels = shares.shape
    shares = shares.reshape(*places, *(1,) * len(spatial), channels)
    parts = np.broadcast_to(shares, (*places, *window.size, channels))
    return in_layout(overlap_add(parts, spatial, window), window)
