"""From floats to quantized integers and back, and from one quantized range to another.

TensorFlow has several formulas for these, which differ in their last bit and so, now and then, by a
whole level. Each op uses the one that TensorFlow's does, with the same precision at each step.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import QINT32, QUINT8, Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.math.rounding import round_half_away

_FRACTION_BITS = 16


def _levels(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The lowest level, and the number of steps up to the highest."""
    bounds = np.iinfo(dtype)
    return bounds.min, bounds.max - bounds.min


def saturated(levels: Array, dtype: np.dtype[Any]) -> Array:
    bounds = np.iinfo(dtype)
    return np.asarray(levels, np.float64).clip(bounds.min, bounds.max).astype(dtype)


def level_size(low: Array, high: Array, dtype: np.dtype[Any]) -> Array:
    return np.asarray((high - low) / np.float32(_levels(dtype)[1]))


def _padded_width(low: Array, high: Array, steps: int) -> np.float64:
    """The range's width and one step more. Going this way round decides ties as TensorFlow does."""
    return np.float64(high - low) * ((steps + 1) / steps)


def exact_level(x: Array | float, low: Array, high: Array, dtype: np.dtype[Any]) -> Array:
    """The level nearest to `x`, found in float64. It may lie outside the type."""
    lowest, steps = _levels(dtype)
    if low == high:
        return np.array(lowest, np.int64)
    scale = (steps + 1) / _padded_width(low, high, steps)
    level = round_half_away(np.float64(x) * scale) - round_half_away(np.float64(low) * scale)
    return np.asarray(level + lowest).astype(np.int64)


def exact_value(level: Array, low: Array, high: Array) -> Array:
    """The float that one level stands for, found in float64."""
    lowest, steps = _levels(level.dtype)
    if low == high:
        return low
    size = _padded_width(low, high, steps) / (steps + 1)
    start = round_half_away(low / np.float32(size)) * np.float32(size)
    return np.asarray(np.float64(start) + (np.float64(level) - lowest) * size, np.float32)


def to_levels(x: Array, low: Array, high: Array, dtype: np.dtype[Any]) -> Array:
    """Quantize in MIN_FIRST mode, which the quantized ops share."""
    lowest, steps = _levels(dtype)
    scale = np.float32(0 if low == high else steps / np.float64(high - low))
    levels = round_half_away(x * scale) - (round_half_away(low * scale) - np.float32(lowest))
    return saturated(np.minimum(levels, np.nextafter(np.float32(2**31), np.float32(0))), dtype)


def to_floats(levels: Array, low: Array, high: Array) -> Array:
    """Dequantize in MIN_FIRST mode."""
    lowest, steps = _levels(levels.dtype)
    size = np.float32(np.float64(high - low) / steps)
    start = low if low == high else round_half_away(low / size) * size
    return np.asarray(levels.astype(np.float32) * size + (start - np.float32(lowest) * size))


def along(axis: int, x: Array, bound: Array) -> Array:
    """One end of a range, shaped to broadcast against `x`. Axis -1 means one range for all."""
    return bound.reshape(() if axis == -1 else (-1, *[1] * (x.ndim - axis - 1)))


def ranges_along(x: Shape, low: Shape, high: Shape, *, axis: int) -> Shape:
    """The shape of each end of the range."""
    if axis < -1:
        raise PbconvError(f"axis must be -1, for one range, or a dimension, but is {axis}")
    if axis == -1:
        for bound in (low, high):
            shapes.same_dim(shapes.size(bound), 1, "the sizes of a range's end and of a scalar")
        return ()
    shapes.min_rank(x, axis + 1, f"with axis {axis}, the input")
    ends = shapes.merge(low, high, "the shapes of the range's ends")
    return shapes.merge(ends, (x[axis] if x else None,), "the numbers of ranges and of channels")


def check_order(low: Array, high: Array) -> None:
    if (high < low).any():
        raise PbconvError(f"a range must not end below its start, but goes from {low} to {high}")


def _check_mode(mode: str, axis: int) -> None:
    if mode == "MIN_FIRST" and axis != -1:
        raise PbconvError(f"mode MIN_FIRST takes one range for all, but axis is {axis}")


def _dequantized(x: Shape, low: Shape, high: Shape, *, mode: str, axis: int) -> Shape:
    _check_mode(mode, axis)
    ranges_along(x, low, high, axis=axis)
    return x


@op("Dequantize", shape=_dequantized)
def dequantize(
    x: Array, low: Array, high: Array, *, mode: str, narrow_range: bool, axis: int
) -> Array:
    low, high = along(axis, x, low), along(axis, x, high)
    lowest, steps = _levels(x.dtype)
    if mode == "MIN_FIRST":
        return to_floats(x, low, high)
    if mode == "MIN_COMBINED":
        above_lowest = x.astype(np.float32) - np.float32(lowest)
        return np.asarray(above_lowest * level_size(low, high, x.dtype) + low)
    size = high / np.float32(lowest + steps)
    if lowest:
        size = np.maximum(low / np.float32(lowest + 1 if narrow_range else lowest), size)
    return np.asarray(x.astype(np.float32) * size)


def _quantized(
    x: Shape, low: Shape, high: Shape, *, mode: str, round_mode: str, axis: int
) -> list[Shape]:
    _check_mode(mode, axis)
    if round_mode == "HALF_TO_EVEN" and mode != "SCALED":
        raise PbconvError(f"round_mode HALF_TO_EVEN needs mode SCALED, but mode is {mode}")
    ends = ranges_along(x, low, high, axis=axis)
    # The range of a single channel comes out as scalars.
    if ends == (1,):
        ends = ()
    elif ends == (None,):
        ends = None
    return [x, ends, ends]


def largest_scale(level: Any, bound: Array) -> Array:
    """The largest factor that keeps `bound` within `level`."""
    largest_finite = np.nextafter(np.array(np.inf, bound.dtype), np.zeros((), bound.dtype))
    return np.asarray(np.where(level * bound > 0, level / bound, largest_finite))


@op("QuantizeV2", shape=_quantized)
def quantize(
    x: Array,
    low: Array,
    high: Array,
    *,
    T: DType,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> tuple[Array, Array, Array]:
    check_order(low, high)
    low, high = along(axis, x, low), along(axis, x, high)
    zero, one = np.float32(0), np.float32(1)
    reach = np.maximum(np.maximum(abs(low), abs(high)), one)
    least_width = reach * np.float32(ensure_minimum_range)
    low = np.minimum(low, zero)
    high = np.maximum(np.maximum(high, low + least_width), zero)
    lowest, steps = _levels(T.numpy)
    if mode == "MIN_FIRST":
        levels = to_levels(x, low, high, T.numpy)
    elif mode == "MIN_COMBINED":
        scale = (steps / (high - low).astype(np.float64)).astype(np.float32)
        levels = (x.clip(low, high) - low) * scale
        levels = round_half_away(levels + np.float32(lowest)) if lowest else levels + one / 2
    else:
        first, last = np.float32(lowest + 1 if narrow_range else lowest), np.float32(lowest + steps)
        scale = np.minimum(largest_scale(first, low), largest_scale(last, high))
        low, high = first / scale, last / scale
        low = np.where(abs(low) < np.finfo(np.float32).tiny, zero, low)  # TensorFlow flushes these.
        rounded = np.rint if round_mode == "HALF_TO_EVEN" else round_half_away
        levels = rounded(x.clip(low, high) * scale)
    ends = () if low.size == 1 else (-1,)
    return saturated(levels, T.numpy), low.reshape(ends), high.reshape(ends)


def with_range(x: Shape, *ends: Shape) -> list[Shape]:
    """The rule of an op that takes ranges of scalars and gives a tensor with its range."""
    for end in ends:
        shapes.with_rank(end, 0, "each end of a range")
    return [x, (), ()]


def _range_only(x: Shape, low: Shape, high: Shape) -> list[Shape]:
    ranges_along(x, low, high, axis=-1)
    return [(), ()]


@op("RequantizationRange", shape=_range_only)
def used_range(x: Array, low: Array, high: Array) -> tuple[Array, Array]:
    bounds, low, high = np.iinfo(x.dtype), low.reshape(()), high.reshape(())
    least, most = x.min(initial=bounds.max), x.max(initial=bounds.min)
    return np.minimum(exact_value(least, low, high), np.float32(0)), exact_value(most, low, high)


@op("Requantize", shape=with_range)
def requantize(
    x: Array,
    low: Array,
    high: Array,
    new_low: Array,
    new_high: Array,
    *,
    Tinput: DType,
    out_type: DType,
) -> tuple[Array, Array, Array]:
    if (Tinput, out_type) != (QINT32, QUINT8):
        raise UnsupportedError(f"pbconv requantizes qint32 to quint8, not {Tinput} to {out_type}")
    if not new_low <= 0:
        raise PbconvError(f"the requested range must start at 0 or below, but starts at {new_low}")
    check_order(new_low, new_high)
    if new_low == new_high:
        return np.zeros(x.shape, np.uint8), new_low, new_high
    unit, width = 1 << _FRACTION_BITS, np.float64(new_high - new_low)
    scale = np.int64(255 * unit * np.float64(high - low) / width)
    middle = np.int64(np.float64((low + high) / np.float32(2) * np.float32(255 / width)) * unit)
    start = np.int64(round_half_away(unit * (np.float64(new_low) * 255) / width))
    fixed_point = (x.astype(np.int64) * scale >> 32) + (middle - start + unit // 2)
    return np.clip(fixed_point >> _FRACTION_BITS, 0, 255).astype(np.uint8), new_low, new_high


@op("QuantizeDownAndShrinkRange", shape=with_range)
def shrink_range(
    x: Array, low: Array, high: Array, *, Tinput: DType, out_type: DType
) -> tuple[Array, Array, Array]:
    new_low, new_high = used_range(x, low, high)
    return requantize(x, low, high, new_low, new_high, Tinput=Tinput, out_type=out_type)
