"""The eight-bit ops of TensorFlow 1, on plain numbers and with the kernels' roundings.

They find their ranges as they run, so they are no target's own quantized ops.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from pbconv.base.dtypes import FLOAT32, FLOAT64, INT32, INT64, QINT32, QUINT8, DType
from pbconv.decompose.driver import decomposition
from pbconv.decompose.math.arithmetic import half_away
from pbconv.decompose.nn import quantized_ranges
from pbconv.graph import Node
from pbconv.rewrite.builder import Builder, Declined, Value, require

_UNIT = 2**16
# So many products of bytes add up exactly in float32.
_MOST_EXACT_TERMS = 2**24 // 255**2


def _levels(dtype: DType) -> tuple[int, int]:
    """The lowest level, and the number of steps up to the highest."""
    span = np.iinfo(dtype.numpy)
    return int(span.min), int(span.max - span.min)


def _clipped(b: Builder, x: Value, low: Any, high: Any) -> Value:
    clipped: Value = b.Minimum(b.Maximum(x, low), high)
    return clipped


def _saturated(b: Builder, levels: Value, dtype: DType) -> Value:
    lowest, steps = _levels(dtype)
    if dtype.itemsize == 4 and levels.dtype is FLOAT32:
        levels = levels.astype(FLOAT64)
    return _clipped(b, levels, lowest, lowest + steps).astype(INT32).astype(dtype)


def _padded_width(low: Value, high: Value, steps: int) -> Value:
    return (high - low).astype(FLOAT64) * ((steps + 1) / steps)


def _exact_level(b: Builder, x: Any, low: Value, high: Value, dtype: DType) -> Value:
    """The level nearest to `x`, as a float64. It may lie outside the type."""
    lowest, steps = _levels(dtype)
    scale = b.where(b.Equal(low, high), 0, (steps + 1) / _padded_width(low, high, steps))
    scaled = b.constant(x, FLOAT32).astype(FLOAT64) * scale
    return half_away(b, scaled) - half_away(b, low.astype(FLOAT64) * scale) + lowest


def _exact_value(b: Builder, level: Value, low: Value, high: Value, dtype: DType) -> Value:
    lowest, steps = _levels(dtype)
    size = _padded_width(low, high, steps) / (steps + 1)
    start = half_away(b, low / size.astype(FLOAT32)) * size.astype(FLOAT32)
    value = start.astype(FLOAT64) + (level.astype(FLOAT64) - lowest) * size
    return b.where(b.Equal(low, high), low, value.astype(FLOAT32))


def _to_levels(b: Builder, x: Value, low: Value, high: Value, dtype: DType) -> Value:
    lowest, steps = _levels(dtype)
    # Where float32 holds the steps, its quotient is float64's, rounded.
    width = (high - low).astype(FLOAT64 if dtype.itemsize == 4 else FLOAT32)
    scale = b.where(b.Equal(low, high), 0, steps / width).astype(FLOAT32)
    levels = half_away(b, x * scale) - (half_away(b, low * scale) - lowest)
    return _saturated(b, b.Minimum(levels, 2**31 - 128), dtype)


def _to_floats(b: Builder, x: Value, low: Value, high: Value) -> Value:
    floats: Value = b.Dequantize(x, low, high, mode="MIN_FIRST")
    return floats


@decomposition("QuantizeV2")
def quantize(
    b: Builder,
    x: Value,
    low: Value,
    high: Value,
    *,
    T: DType,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> list[Value]:
    along = [] if axis == -1 else [-1, *[1] * (x.rank - axis - 1)]
    ends = [] if axis == -1 or x.dim(axis) == 1 else [-1]
    low, high = low.reshape(along), high.reshape(along)
    least_width = b.Maximum(b.Maximum(b.Abs(low), b.Abs(high)), 1) * ensure_minimum_range
    low = b.Minimum(low, 0)
    high = b.Maximum(b.Maximum(high, low + least_width), 0)
    lowest, steps = _levels(T)
    if mode == "MIN_FIRST":
        return [_to_levels(b, x, low, high, T), low, high]
    if mode == "MIN_COMBINED":
        scale = (steps / (high - low).astype(FLOAT64)).astype(FLOAT32)
        levels = (_clipped(b, x, low, high) - low) * scale
        levels = half_away(b, levels + lowest) if lowest else levels + 0.5
    else:
        first, last, span = lowest + narrow_range, lowest + steps, np.finfo(np.float32)
        scales = [
            b.where(end * at > 0, at / end, span.max) for at, end in ((first, low), (last, high))
        ]
        scale = b.Minimum(*scales)
        low, high = b.where(b.Abs(first / scale) < span.tiny, 0, first / scale), last / scale
        levels = _clipped(b, x, low, high) * scale
        levels = b.Round(levels) if round_mode == "HALF_TO_EVEN" else half_away(b, levels)
    return [_saturated(b, levels, T), low.reshape(ends), high.reshape(ends)]


@decomposition("RequantizationRange")
def used_range(b: Builder, x: Value, low: Value, high: Value) -> list[Value]:
    require(x.dtype is QINT32 or 0 not in x.dims, "its input is empty")
    levels, low, high = x.astype(INT32).reshape([-1]), low.reshape([]), high.reshape([])
    ends = b.Min(levels, 0), b.Max(levels, 0)
    try:
        least, most = (_exact_value(b, end, low, high, x.dtype) for end in ends)
    except Declined:
        require(x.dtype is QINT32, "it needs float64")
        least, most = (quantized_ranges.value_of(b, end, low, high) for end in ends)
    return [b.Minimum(least, 0), most]


def _requantized(
    b: Builder, x: Value, low: Value, high: Value, new_low: Value, width: Value
) -> Any:
    width = width.astype(FLOAT64)
    scale = (255 * _UNIT * (high - low).astype(FLOAT64) / width).astype(INT64)
    middle = ((low + high) / 2 * (255 / width).astype(FLOAT32)).astype(FLOAT64) * _UNIT
    start = half_away(b, _UNIT * (new_low.astype(FLOAT64) * 255) / width)
    offset = middle.astype(INT64) - start.astype(INT64) + _UNIT // 2
    return (x.astype(INT64) * scale // 2**32 + offset) // _UNIT


@decomposition("Requantize")
def requantize(
    b: Builder,
    x: Value,
    low: Value,
    high: Value,
    new_low: Value,
    new_high: Value,
    *,
    out_type: DType,
) -> list[Value]:
    """In fixed point, with 16 bits of fraction."""
    require((x.dtype, out_type) == (QINT32, QUINT8), "it is not from qint32 to quint8")
    is_flat = b.Equal(new_low, new_high)
    operands = x, low, high, new_low, b.where(is_flat, 1, new_high - new_low)
    try:
        levels = _requantized(b, *operands)
    except Declined:
        levels = quantized_ranges.requantized(b, *operands)
    return [_saturated(b, b.where(is_flat, 0, levels), QUINT8), new_low, new_high]


@decomposition("QuantizeDownAndShrinkRange")
def shrink_range(b: Builder, x: Value, low: Value, high: Value, *, out_type: DType) -> Any:
    return b.Requantize(x, low, high, *b.RequantizationRange(x, low, high), out_type=out_type)


def _zero_level(b: Builder, low: Value, high: Value, dtype: DType) -> Value:
    try:
        return _exact_level(b, 0, low, high, dtype)
    except Declined:
        return quantized_ranges.zero_level(b, low, high, _levels(dtype)[0])


def _product(
    b: Builder, operands: Sequence[Value], ends: Sequence[Value], terms: int, multiply: Any
) -> list[Value]:
    """`multiply` adds up `terms` products of levels, which are counted from that of 0."""
    require(all(x.dtype.itemsize == 1 for x in operands), "its operands are not 8-bit")
    ranges = (ends[:2], ends[2:])
    wide = FLOAT32 if terms <= _MOST_EXACT_TERMS else FLOAT64
    centered = [
        x.astype(wide) - _zero_level(b, low, high, x.dtype).astype(wide)
        for x, (low, high) in zip(operands, ranges)
    ]
    first, second = ((high - low) / 255 for low, high in ranges)
    reach = first * second * 2**31
    return [multiply(*centered).astype(INT32).astype(QINT32), -reach, reach]


@decomposition("QuantizedConv2D")
def conv(b: Builder, x: Value, filters: Value, *ends: Value, node: Node, out_type: DType) -> Any:
    """In float32, for groups of channels that are small enough to add up exactly."""
    require(out_type is QINT32, "its result is not qint32")
    attrs = {name: node.attrs[name] for name in ("strides", "padding", "dilations")}
    height, width, channels, _ = filters.dims
    group = max(_MOST_EXACT_TERMS // (height * width), 1)

    def in_groups(image: Value, weights: Value) -> Any:
        total = None
        for start in range(0, channels, group):
            span = slice(start, start + group)
            operands = [image, weights]
            if group < channels:
                operands = [image.along(3, span), weights.along(2, span)]
            part = b.Conv2D(*operands, **attrs).astype(INT32)
            total = part if total is None else total + part
        assert isinstance(total, Value)
        return total

    return _product(b, [x, filters], ends, height * width * group, in_groups)


@decomposition("QuantizedMatMul")
def multiply_matrices(
    b: Builder,
    x: Value,
    y: Value,
    *ends: Value,
    transpose_a: bool,
    transpose_b: bool,
    Toutput: DType,
) -> Any:
    require(Toutput is QINT32, "its result is not qint32")
    terms = y.shape[int(transpose_b)] or _MOST_EXACT_TERMS + 1
    multiply = partial(b.MatMul, transpose_a=transpose_a, transpose_b=transpose_b)
    return _product(b, [x, y], ends, terms, multiply)


@decomposition("QuantizedMul")
def multiply(b: Builder, x: Value, y: Value, *ends: Value, Toutput: DType) -> Any:
    require(Toutput is QINT32, "its result is not qint32")
    return _product(b, [x, y], ends, 1, b.Mul)


def _widened(b: Builder, x: Value, low: Value, high: Value, reach: Value) -> Value:
    """As 32-bit levels from -reach to reach, on the line through those of levels 0 and 1."""

    def level_of(code: Any) -> Value:
        value = _exact_value(b, b.constant(code), low, high, x.dtype)
        return _exact_level(b, value, -reach, reach, QINT32)

    if None not in x.shape and math.prod(x.dims) == 1:
        return _saturated(b, level_of(x), QINT32).astype(INT32)
    levels = level_of(0) + x.astype(FLOAT64) * (level_of(1) - level_of(0))
    return _saturated(b, levels, QINT32).astype(INT32)


@decomposition("QuantizedAdd")
def add(b: Builder, x: Value, y: Value, *ends: Value, Toutput: DType) -> list[Value]:
    require(
        Toutput is QINT32 and x.dtype.itemsize == y.dtype.itemsize == 1,
        "it is not from 8 bits to qint32",
    )
    reach = reduce(b.Maximum, map(b.Abs, ends)) * 2**14
    total = _widened(b, x, ends[0], ends[1], reach) + _widened(b, y, ends[2], ends[3], reach)
    return [total.astype(QINT32), -reach, reach]


@decomposition("QuantizedBiasAdd")
def add_bias(b: Builder, x: Value, bias: Value, *ends: Value, out_type: DType) -> list[Value]:
    require(
        out_type is QINT32 and x.dtype.itemsize == bias.dtype.itemsize == 1,
        "it is not from 8 bits to qint32",
    )
    reach = reduce(b.Maximum, [-ends[0], ends[1], -ends[2], ends[3]]) * 2**17
    terms = [
        _to_levels(b, _to_floats(b, x, ends[0], ends[1]), -reach, reach, QINT32),
        _to_levels(b, _to_floats(b, bias, ends[2], ends[3]), -reach, reach, QINT32),
        _saturated(b, _exact_level(b, 0, -reach, reach, QINT32), QINT32),
    ]
    first, second, third = (term.astype(INT32) for term in terms)
    return [(first + second + third).astype(QINT32), -reach, reach]


@decomposition("QuantizedRelu", "QuantizedRelu6")
def relu(b: Builder, x: Value, low: Value, high: Value, *, node: Node, out_type: DType) -> Any:
    require(out_type is x.dtype, "it changes the type")
    zero, six = (
        _saturated(b, _exact_level(b, value, low, high, x.dtype), x.dtype).astype(INT32)
        for value in (0, 6)
    )
    levels = b.Maximum(x.astype(INT32), zero)
    if node.op == "QuantizedRelu6":
        levels = b.Minimum(levels, six)
    return levels.astype(x.dtype), low, high


@decomposition("QuantizedMaxPool", "QuantizedAvgPool")
def pool(b: Builder, x: Value, low: Value, high: Value, *, node: Node) -> Any:
    require(x.dtype.itemsize == 1, "its input is not 8-bit")
    attrs = {name: node.attrs[name] for name in ("ksize", "strides", "padding")}
    pooled = b.op(node.op.removeprefix("Quantized"), x.astype(FLOAT32), **attrs)
    # A whole mean must not be cut to the level below by a last bit.
    nudge = b.Sign(pooled) * (0.5 / math.prod(node.attrs["ksize"]))
    return (pooled + nudge).astype(INT32).astype(x.dtype), low, high


@decomposition("QuantizedReshape")
def reshape(b: Builder, x: Value, target: Value, low: Value, high: Value) -> Any:
    return b.Reshape(x, target), low.reshape([]), high.reshape([])


@decomposition("QuantizedConcat")
def concat(
    b: Builder, axis: int, values: list[Value], lows: list[Value], highs: list[Value], *, T: DType
) -> Any:
    require(T.kind == "quantized", "its inputs are not quantized")
    low, high = b.Minimum(reduce(b.Minimum, lows), 0), reduce(b.Maximum, highs)
    if _levels(T)[0]:
        high = b.Maximum(b.Abs(low), b.Abs(high))
        low = -high
    parts = []
    for x, start, end in zip(values, lows, highs):
        moved = _to_levels(b, _to_floats(b, x, start, end), low, high, T)
        fits = b.Equal(start, low) & b.Equal(end, high)
        parts.append(b.where(fits, x.astype(INT32), moved.astype(INT32)))
    return b.concat(parts, axis).astype(T), low, high
