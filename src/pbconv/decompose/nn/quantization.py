"""Quantizing and dequantizing, with the roundings of the kernels in the same order."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.decompose.driver import decomposition
from pbconv.decompose.math.arithmetic import half_away
from pbconv.graph import Node
from pbconv.rewrite.builder import Builder, Value, require

_FLOAT = dtypes.FLOAT32


def _snapped(
    b: Builder, x: Value, low: Value, high: Value, bits: int, narrow_range: bool, divides: bool
) -> Value:
    first, last = int(narrow_range), 2**bits - 1
    step, inverse = (high - low) / (last - first), (last - first) / (high - low)
    zero_level = half_away(b, b.Minimum(b.Maximum(first - low / step, first), last))
    start, end = (first - zero_level) * step, (last - zero_level) * step
    levels = b.Maximum(b.Minimum(x, end), start) - start
    levels = levels / step if divides else levels * inverse
    snapped: Value = b.Floor(levels - b.Floor(-start * inverse + 0.5) + 0.5) * step
    unset = b.Equal(low, 0) & b.Equal(high, 0)
    if unset.constant is not None and not unset.constant.any():
        return snapped
    return b.where(unset, 0, snapped)


@decomposition("FakeQuantWithMinMaxArgs")
def fake_quant_by_attrs(
    b: Builder, x: Value, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Value:
    low, high = b.constant(min, _FLOAT), b.constant(max, _FLOAT)
    return _snapped(b, x, low, high, num_bits, narrow_range, divides=False)


@decomposition("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quant(
    b: Builder, x: Value, low: Value, high: Value, *, num_bits: int, narrow_range: bool, node: Node
) -> Value:
    divides = node.op == "FakeQuantWithMinMaxVars"
    return _snapped(b, x, low, high, num_bits, narrow_range, divides)


def _along(axis: int, x: Value, bound: Value) -> Value:
    return bound.reshape([] if axis == -1 else [-1, *[1] * (x.rank - axis - 1)])


def _largest_scale(b: Builder, level: float, bound: Value) -> Value:
    return b.where(bound * level > 0, level / bound, np.finfo(bound.dtype.numpy).max)


@decomposition("QuantizeAndDequantizeV2")
def quantize_and_dequantize(
    b: Builder,
    x: Value,
    low: Value,
    high: Value,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
    num_bits: int,
    round_mode: str,
) -> Any:
    require(x.dtype is not dtypes.BFLOAT16, "it is on bfloat16")
    if not range_given:
        others = [other for other in range(x.rank) if other != axis]
        low, high = b.Min(x, others), b.Max(x, others)
    low, high = _along(axis, x, low), _along(axis, x, high)
    last = float(2 ** (num_bits - signed_input) - 1)
    first = narrow_range - last - 1 if signed_input else 0.0
    low_scale, high_scale = _largest_scale(b, first, low), _largest_scale(b, last, high)
    low_binds = low_scale < high_scale
    step = b.where(low_binds, low / first, high / last)
    if range_given:
        x = b.Minimum(x, b.where(low_binds, step * last, high))
        x = b.Maximum(x, b.where(low_binds, low, step * first))
    levels = x * b.Minimum(low_scale, high_scale)
    if round_mode == "HALF_TO_EVEN":
        return b.Round(levels) * step
    whole = b.Floor(levels)
    return (whole + (levels - whole >= 0.5).astype(x.dtype)) * step


@decomposition("Dequantize")
def dequantize(
    b: Builder,
    x: Value,
    low: Value,
    high: Value,
    *,
    mode: str,
    narrow_range: bool,
    axis: int,
    dtype: DType,
) -> Value:
    low, high = _along(axis, x, low), _along(axis, x, high)
    span = np.iinfo(x.dtype.numpy)
    lowest, levels = float(span.min), x.astype(_FLOAT)
    size = (high - low) / float(span.max - span.min)
    if mode == "MIN_FIRST":
        start = b.where(b.Equal(low, high), low, half_away(b, low / size) * size)
        result = levels * size + (start - size * lowest)
    elif mode == "MIN_COMBINED":
        result = (levels - lowest) * size + low
    else:
        size = high / float(span.max)
        result = levels * (b.Maximum(low / (lowest + narrow_range), size) if lowest else size)
    return result.astype(dtype)
