"""Layers that compute on quantized tensors, each of which comes with the ends of its range."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import QINT32, Array, DType
from pbconv.base.errors import UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.kernel import costs
from pbconv.kernel.inputs import Ints, PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.ops.array import joining, reshaping
from pbconv.ops.math.matmul import mat_mul, product_shape
from pbconv.ops.nn.activations import biased
from pbconv.ops.nn.convolution import convolve, convolved
from pbconv.ops.nn.pooling import average_pool, max_pool, pooled
from pbconv.ops.nn.quantization import (
    exact_level,
    exact_value,
    level_size,
    ranges_along,
    saturated,
    to_floats,
    to_levels,
    with_range,
)
from pbconv.schema.window import Window

Quantized = tuple[Array, Array, Array]
"""Levels, and the floats that the lowest and the highest level stand for."""

_INT32: np.dtype[Any] = np.dtype(np.int32)


def _check_wide(result: DType, *operands: Array) -> None:
    if result is not QINT32 or any(operand.itemsize != 1 for operand in operands):
        raise UnsupportedError("pbconv runs this op only on 8-bit operands, with a qint32 result")


def _centered(x: Array, low: Array, high: Array) -> Array:
    """Levels counted from that of 0. As float64, their products add up exactly, and in BLAS."""
    return np.asarray(x.astype(np.float64) - exact_level(0, low, high, x.dtype))


def _product(levels: Array, a: Quantized, b: Quantized) -> Quantized:
    size = level_size(*a[1:], a[0].dtype) * level_size(*b[1:], b[0].dtype)
    reach = size * np.float32(2**31)
    return levels.astype(np.int64).astype(np.int32), -reach, reach


def _convolved(x: Shape, filters: Shape, *ends: Shape, window: Window) -> list[Shape]:
    return with_range(convolved(x, filters, window=window), *ends)


@op("QuantizedConv2D", shape=_convolved, cost=costs.convolution)
def conv(x: Array, filters: Array, *ends: Array, window: Window, out_type: DType) -> Quantized:
    _check_wide(out_type, x, filters)
    a, b = (x, ends[0], ends[1]), (filters, ends[2], ends[3])
    return _product(convolve(_centered(*a), _centered(*b), window), a, b)


def _multiplied(
    a: Shape, b: Shape, *ends: Shape, transpose_a: bool, transpose_b: bool
) -> list[Shape]:
    return with_range(product_shape(a, b, transpose_a=transpose_a, transpose_b=transpose_b), *ends)


@op("QuantizedMatMul", shape=_multiplied, ignores=["Tactivation"], cost=costs.matmul)
def multiply_matrices(
    x: Array, y: Array, *ends: Array, transpose_a: bool, transpose_b: bool, Toutput: DType
) -> Quantized:
    _check_wide(Toutput, x, y)
    a, b = (x, ends[0], ends[1]), (y, ends[2], ends[3])
    levels = mat_mul(_centered(*a), _centered(*b), transpose_a=transpose_a, transpose_b=transpose_b)
    return _product(levels, a, b)


def _broadcast(x: Shape, y: Shape, *ends: Shape) -> list[Shape]:
    return with_range(shapes.broadcast(x, y), *ends)


@op("QuantizedMul", shape=_broadcast)
def multiply(x: Array, y: Array, *ends: Array, Toutput: DType) -> Quantized:
    _check_wide(Toutput, x, y)
    a, b = (x, ends[0], ends[1]), (y, ends[2], ends[3])
    return _product(_centered(*a) * _centered(*b), a, b)


def _widened(x: Array, low: Array, high: Array, reach: Array) -> Array:
    """As 32-bit levels from -reach to reach, on the line through those of levels 0 and 1."""
    codes = [0, 1] if x.size != 1 else [x.item()] * 2
    first, second = (
        exact_level(exact_value(code, low, high), -reach, reach, _INT32)
        for code in np.array(codes, x.dtype)
    )
    return saturated(first + x.astype(np.int64) * (second - first), _INT32)


@op("QuantizedAdd", shape=_broadcast)
def add(x: Array, y: Array, *ends: Array, Toutput: DType) -> Quantized:
    _check_wide(Toutput, x, y)
    reach = np.abs(ends).max() * np.float32(2**14)
    return (
        _widened(x, ends[0], ends[1], reach) + _widened(y, ends[2], ends[3], reach),
        -reach,
        reach,
    )


def _biased(x: Shape, bias: Shape, *ends: Shape) -> list[Shape]:
    return with_range(biased(x, bias), *ends)


@op("QuantizedBiasAdd", shape=_biased)
def add_bias(x: Array, bias: Array, *ends: Array, out_type: DType) -> Quantized:
    _check_wide(out_type, x, bias)
    reach = np.max([-ends[0], ends[1], -ends[2], ends[3]]) * np.float32(2**17)
    total = to_levels(to_floats(x, ends[0], ends[1]), -reach, reach, _INT32)
    total = total + to_levels(to_floats(bias, ends[2], ends[3]), -reach, reach, _INT32)
    return total + saturated(exact_level(0, -reach, reach, _INT32), _INT32), -reach, reach


@op("QuantizedRelu", shape=with_range)
def relu(x: Array, low: Array, high: Array, *, Tinput: DType, out_type: DType) -> Quantized:
    if out_type is not Tinput:
        raise UnsupportedError(f"pbconv needs out_type to be the input's {Tinput}, not {out_type}")
    return np.maximum(x, saturated(exact_level(0, low, high, x.dtype), x.dtype)), low, high


@op("QuantizedRelu6", shape=with_range)
def relu6(x: Array, low: Array, high: Array, *, Tinput: DType, out_type: DType) -> Quantized:
    x, _, _ = relu(x, low, high, Tinput=Tinput, out_type=out_type)
    return np.minimum(x, saturated(exact_level(6, low, high, x.dtype), x.dtype)), low, high


def _pooled(x: Shape, *ends: Shape, window: Window) -> list[Shape]:
    return with_range(pooled(x, window=window), *ends)


@op("QuantizedMaxPool", shape=_pooled)
def pool_largest(x: Array, low: Array, high: Array, *, window: Window) -> Quantized:
    return max_pool(x, window=window), low, high


@op("QuantizedAvgPool", shape=_pooled)
def pool_average(x: Array, low: Array, high: Array, *, window: Window) -> Quantized:
    return average_pool(x.astype(np.float64), window=window).astype(x.dtype), low, high


def _reshaped(x: Shape, target: PartialInts, low: Shape, high: Shape) -> list[Shape]:
    ranges_along(x, low, high, axis=-1)
    return with_range(reshaping.reshaped_shape(x, target))


@op("QuantizedReshape", shape=_reshaped)
def reshape(x: Array, target: Vector, low: Array, high: Array) -> Quantized:
    return reshaping.reshape(x, target), low.reshape(()), high.reshape(())


def _concatenated(
    axis: Ints | None, values: list[Shape], lows: list[Shape], highs: list[Shape]
) -> list[Shape]:
    return with_range(joining.concatenated_shape(values, axis), *lows, *highs)


@op("QuantizedConcat", shape=_concatenated)
def concat(
    axis: int, values: list[Array], lows: list[Array], highs: list[Array], *, T: DType
) -> Quantized:
    if T.kind != "quantized":
        raise UnsupportedError(f"pbconv runs this op only on quantized types, not {T}")
    low, high = np.minimum(np.min(lows), np.float32(0)), np.max(highs)
    if T.numpy.kind == "i":
        high = np.maximum(abs(low), abs(high))
        low = -high
    parts = [
        x if ends == [low, high] else to_levels(to_floats(x, *ends), low, high, x.dtype)
        for x, *ends in zip(values, lows, highs)
    ]
    return np.concatenate(parts, axis), low, high
