"""Batch norms and local response normalization."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Shape
from pbconv.graph import Node
from pbconv.kernel import costs
from pbconv.kernel.registry import op
from pbconv.ops.nn.activations import by_pixel


def _channels(channels: Dim, **vectors: Shape) -> Dim:
    for name, vector in vectors.items():
        (length,) = shapes.with_rank(vector, 1, name)
        channels = shapes.same_dim(channels, length, f"the channels of the input and of {name}")
    return channels


def _batch_normalized(
    x: Shape,
    scale: Shape,
    offset: Shape,
    mean: Shape,
    variance: Shape,
    *,
    data_format: str,
    is_training: bool,
    exponential_avg_factor: float,
    node: Node,
) -> list[Shape]:
    dims = list(shapes.with_rank(x, len(data_format), "the input"))
    axis = data_format.index("C")
    dims[axis] = _channels(dims[axis], scale=scale, offset=offset)
    if not is_training or exponential_avg_factor != 1:
        dims[axis] = _channels(dims[axis], mean=mean, variance=variance)
    statistics: list[Shape] = [(dims[axis],)] * 4
    return [tuple(dims), *statistics, ()][: len(node.dtypes or ())]


@op(
    "FusedBatchNorm",
    "FusedBatchNormV2",
    "FusedBatchNormV3",
    shape=_batch_normalized,
    widen=True,
    images=[0],
    cost=costs.per_input(2),
)
def batch_norm(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
    exponential_avg_factor: float,
    node: Node,
) -> list[Array]:
    running = [mean, variance]
    if is_training:
        axes = tuple(axis for axis, letter in enumerate(data_format) if letter != "C")
        count = x.size // max(len(scale), 1)
        mean = x.sum(axes, np.float64).astype(x.dtype) / count
        centred = x - by_pixel(mean, x.shape, data_format)
        variance = np.square(centred).sum(axes, np.float64).astype(x.dtype) / count
        seen = [mean, variance * (count / max(count - 1, 1))]
        if (share := exponential_avg_factor) != 1:
            seen = [old * (1 - share) + new * share for old, new in zip(running, seen)]
        running = seen
    else:
        centred = x - by_pixel(mean, x.shape, data_format)
    centred *= by_pixel(scale / np.sqrt(variance + epsilon), x.shape, data_format)
    centred += by_pixel(offset, x.shape, data_format)
    return [centred, *running, mean, variance, np.zeros(())][: len(node.dtypes or ())]


def _globally_normalized(
    x: Shape, mean: Shape, variance: Shape, beta: Shape, gamma: Shape
) -> Shape:
    *others, channels = shapes.with_rank(x, 4, "the input")
    return (*others, _channels(channels, m=mean, v=variance, beta=beta, gamma=gamma))


@op("BatchNormWithGlobalNormalization", shape=_globally_normalized, widen=True)
def global_batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    beta: Array,
    gamma: Array,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Array:
    scale = (gamma if scale_after_normalization else 1) / np.sqrt(variance + variance_epsilon)
    result: Array = (x - mean) * scale + beta
    return result


def _locally_normalized(x: Shape, *, depth_radius: int) -> Shape:
    if depth_radius < 0:
        raise PbconvError(f"attr depth_radius must not be negative, but is {depth_radius}")
    return shapes.with_rank(x, 4, "the input")


@op("LRN", shape=_locally_normalized, widen=True)
def local_response_norm(
    x: Array, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Array:
    squares = np.square(x)
    sums = squares.copy()
    for distance in range(1, min(depth_radius + 1, x.shape[-1])):
        sums[..., distance:] += squares[..., :-distance]
        sums[..., :-distance] += squares[..., distance:]
    result: Array = x * (bias + alpha * sums) ** -beta
    return result
