"""Batch norms as arithmetic. With fixed statistics that is one product and one sum."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.decompose.driver import decomposition, superseded
from pbconv.rewrite.builder import Builder, Value


def widened(x: Value) -> Value:
    return x.astype(dtypes.FLOAT32) if x.dtype.is_narrow_float else x


def normalized(x: Value, mean: Value, gain: Value, offset: Value, layout: str) -> Value:
    """(x - mean) * gain + offset, where each of those has a value for each channel."""
    if layout[1] == "C":
        shape = [-1] + [1] * (len(layout) - 2)
        mean, gain, offset = (vector.reshape(shape) for vector in (mean, gain, offset))
    shift = offset - mean * gain
    if shift.constant is not None and np.isfinite(shift.constant).all():
        return x * gain + shift
    return (x - mean) * gain + offset


@decomposition("FusedBatchNormV3")
def batch_norm(
    b: Builder,
    x: Value,
    *vectors: Value,
    epsilon: float,
    data_format: str,
    is_training: bool,
    exponential_avg_factor: float,
) -> list[Value]:
    wide = widened(x)
    scale, offset, mean, variance = map(widened, vectors)
    running = [mean, variance]
    if is_training:
        axes = [axis for axis, letter in enumerate(data_format) if letter != "C"]
        centre = b.Mean(wide, axes, keep_dims=True)
        mean, variance = centre.reshape([-1]), b.Mean(b.Square(wide - centre), axes)
        seen = [mean, variance * _bessel_correction(b, wide, axes)]
        if (share := exponential_avg_factor) != 1:
            seen = [old * (1 - share) + new * share for old, new in zip(running, seen)]
        running = seen
    y = normalized(wide, mean, scale * b.Rsqrt(variance + epsilon), offset, data_format)
    statistics = [*running, mean, variance, b.constant(0.0)]
    return [y.astype(x.dtype), *(value.astype(vectors[0].dtype) for value in statistics)]


def _bessel_correction(b: Builder, x: Value, axes: list[int]) -> Any:
    count = b.constant(math.prod(x.size(axis) for axis in axes)).astype(x.dtype)
    return count / b.Maximum(count - 1, 1)


@superseded("BatchNormWithGlobalNormalization")
def global_batch_norm(
    b: Builder, *inputs: Value, variance_epsilon: float, scale_after_normalization: bool
) -> Value:
    x, mean, variance, offset, scale = map(widened, inputs)
    gain = b.Rsqrt(variance + variance_epsilon)
    if scale_after_normalization:
        gain = gain * scale
    return normalized(x, mean, gain, offset, "NHWC").astype(inputs[0].dtype)
