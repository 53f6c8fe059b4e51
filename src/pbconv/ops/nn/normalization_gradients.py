"""The gradients of a bias and of a batch norm."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.math.totals import total
from pbconv.ops.nn.activations import by_channel


def _one_a_channel(gradient: Shape, *, data_format: str) -> Shape:
    shapes.min_rank(gradient, 2, "out_backprop")
    return (gradient[1 if data_format[1] == "C" else -1] if gradient else None,)


@op("BiasAddGrad", shape=_one_a_channel, widen=True)
def bias_gradient(gradient: Array, *, data_format: str) -> Any:
    channels = 1 if data_format[1] == "C" else gradient.ndim - 1
    return total(gradient, [axis for axis in range(gradient.ndim) if axis != channels])


def _gradient_shapes(
    gradient: Shape, x: Shape, scale: Shape, mean: Shape, variance: Shape, *, data_format: str
) -> list[Shape]:
    x = shapes.merge(x, gradient, "the shapes of x and y_backprop")
    x = shapes.with_rank(x, len(data_format), "x")
    channels = _one_a_channel(x, data_format=data_format)
    for vector in (scale, mean, variance):
        channels = shapes.merge(channels, vector, "the channels of x and of its statistics")
    return [x, channels, channels, (0,), (0,)]


@op(
    *("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3"),
    shape=_gradient_shapes,
    widen=True,
)
def batch_norm_gradient(
    gradient: Array,
    x: Array,
    scale: Array,
    mean: Array,
    variance: Array,
    scratch: Array | None = None,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Array]:
    def spread(vector: Array) -> Array:
        return by_channel(vector, x.ndim, data_format)

    gain = 1 / np.sqrt(variance + epsilon)
    normal = (x - spread(mean)) * spread(gain)
    of_offset = bias_gradient(gradient, data_format=data_format)
    of_scale = bias_gradient(gradient * normal, data_format=data_format)
    if is_training:  # The statistics depend on x too.
        count = x.size // max(len(scale), 1)
        gradient = gradient - (spread(of_offset) + normal * spread(of_scale)) / count
    return [gradient * spread(scale * gain), of_scale, of_offset, np.zeros(0), np.zeros(0)]
