"""Rounding floats to what they would be after quantizing and dequantizing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same
from pbconv.ops.math.rounding import round_half_away, round_half_up
from pbconv.ops.nn.quantization import along, check_order, largest_scale, ranges_along


def _check_bits(num_bits: int, least: int, most: int) -> None:
    if not least <= num_bits <= most:
        raise PbconvError(f"num_bits must be from {least} to {most}, but is {num_bits}")


class Grid(NamedTuple):
    """Even steps from `start` to `end`, moved so that zero is one of them."""

    start: Array
    end: Array
    step: Array
    inverse: Array
    zero_level: Array
    """How many steps lead from the start to zero."""


def grid_of(low: Array, high: Array, num_bits: int, narrow_range: bool) -> Grid:
    _check_bits(num_bits, 2, 16)
    first, last = np.float32(narrow_range), np.float32(2**num_bits - 1)
    step, inverse = (high - low) / (last - first), (last - first) / (high - low)
    zero = round_half_away(np.clip(first - low / step, first, last))
    start, end = (first - zero) * step, (last - zero) * step
    return Grid(start, end, step, inverse, np.floor(-start * inverse + np.float32(0.5)))


def _snapped(
    x: Array, low: Array, high: Array, num_bits: int, narrow_range: bool, *, divides: bool = False
) -> Array:
    """Round to the grid.

    Some of TensorFlow's kernels divide by the step and others multiply by its inverse, which
    settles some ties the other way.
    """
    grid = grid_of(low, high, num_bits, narrow_range)
    levels = np.maximum(np.minimum(x, grid.end), grid.start)
    levels -= grid.start
    levels = levels / grid.step if divides else levels * grid.inverse
    levels -= grid.zero_level
    levels += np.float32(0.5)
    snapped: Array = np.floor(levels) * grid.step
    unset = (low == 0) & (high == 0)
    return np.where(unset, np.float32(0), snapped) if unset.any() else snapped


@op("FakeQuantWithMinMaxArgs", shape=same)
def fake_quant_by_attrs(
    x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Array:
    if not min < max:
        raise PbconvError(f"min must be below max, but they are {min} and {max}")
    return _snapped(x, np.array(min, x.dtype), np.array(max, x.dtype), num_bits, narrow_range)


def _one_range(x: Shape, low: Shape, high: Shape) -> Shape:
    shapes.with_rank(low, 0, "min")
    shapes.with_rank(high, 0, "max")
    return x


@op("FakeQuantWithMinMaxVars", shape=_one_range)
def fake_quant(x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool) -> Array:
    return _snapped(x, low, high, num_bits, narrow_range, divides=True)


def _range_per_channel(x: Shape, low: Shape, high: Shape) -> Shape:
    shapes.min_rank(x, 1, "inputs")
    ranges_along(x and x[-1:], low, high, axis=0)
    return x


@op("FakeQuantWithMinMaxVarsPerChannel", shape=_range_per_channel)
def fake_quant_per_channel(
    x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool
) -> Array:
    return _snapped(x, low, high, num_bits, narrow_range)


def _round_trip(x: Shape, low: Shape, high: Shape, *, range_given: bool, axis: int) -> Shape:
    if not range_given:
        low = high = None
    elif axis == -1:
        _one_range(x, low, high)
    ranges_along(x, low, high, axis=axis)
    return x


@op("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4", shape=_round_trip)
def quantize_and_dequantize(
    x: Array,
    low: Array,
    high: Array,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    round_mode: str,
    narrow_range: bool,
    axis: int,
) -> Array:
    _check_bits(num_bits, 1, 61 if signed_input else 62)
    if range_given:
        check_order(low, high)
    if not x.size:
        return x
    if not range_given:
        others = tuple(other for other in range(x.ndim) if other != axis)
        low, high = x.min(others), x.max(others)
    low, high = along(axis, x, low), along(axis, x, high)
    lowest, highest = 0, 2**num_bits - 1
    if signed_input:
        highest = 2 ** (num_bits - 1) - 1
        lowest = -highest if narrow_range else -highest - 1
    first, last = np.array([lowest, highest]).astype(x.dtype)
    low_scale, high_scale = largest_scale(first, low), largest_scale(last, high)
    low_binds = low_scale < high_scale
    step = np.where(low_binds, low / first, high / last)
    if range_given:
        x = np.minimum(x, np.where(low_binds, last * step, high))
        x = np.maximum(x, np.where(low_binds, low, first * step))
    rounded = round_half_up if round_mode == "HALF_UP" else np.rint
    return np.asarray(rounded(x * np.minimum(low_scale, high_scale)) * step)


@op("QuantizeAndDequantizeV3", shape=_round_trip)
def quantize_and_dequantize_fed_bits(
    x: Array,
    low: Array,
    high: Array,
    num_bits: int,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
) -> Array:
    return quantize_and_dequantize(
        x,
        low,
        high,
        signed_input=signed_input,
        num_bits=num_bits,
        range_given=range_given,
        round_mode="HALF_TO_EVEN",
        narrow_range=narrow_range,
        axis=axis,
    )


@op("QuantizeAndDequantize", shape=same)
def quantize_and_dequantize_by_attrs(
    x: Array,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    input_min: float,
    input_max: float,
) -> Array:
    return quantize_and_dequantize_fed_bits(
        x,
        np.array(input_min, x.dtype),
        np.array(input_max, x.dtype),
        num_bits,
        signed_input=signed_input,
        range_given=range_given,
        narrow_range=False,
        axis=-1,
    )
