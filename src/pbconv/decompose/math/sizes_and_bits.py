"""Small ops on shapes, angles and bits, which few targets have."""

from __future__ import annotations

import math
from typing import Any

from pbconv.base import dtypes
from pbconv.decompose.driver import decomposition
from pbconv.rewrite.builder import Builder, Value, require


@decomposition("BroadcastArgs")
def broadcast_args(b: Builder, first: Value, second: Value) -> Value:
    rank = max(first.dim(0), second.dim(0))
    first, second = (b.PadV2(x, [[rank - x.dim(0), 0]], 1) for x in (first, second))
    return b.where(b.Equal(first, 1), second, first)


@decomposition("ConcatOffset")
def concat_offset(b: Builder, axis: Value, shapes: list[Value]) -> Any:
    rank = shapes[0].dim(0)
    is_joined = b.Equal(b.arange(rank), axis % rank).astype(shapes[0].dtype)
    offsets = [b.ZerosLike(shapes[0])]
    for shape in shapes[:-1]:
        offsets.append(offsets[-1] + shape * is_joined)
    return offsets


@decomposition("PopulationCount")
def count_bits(b: Builder, x: Value) -> Value:
    shifted = b.RightShift(x.expand(-1), list(range(8 * x.dtype.itemsize)))
    count: Value = b.Sum(b.BitwiseAnd(shifted, 1).astype(dtypes.INT32), -1)
    return count.astype(dtypes.UINT8)


@decomposition("Atan2")
def angle_by_arctangent(b: Builder, y: Value, x: Value) -> Value:
    require(not x.dtype.is_narrow_float, "")
    across, up = b.Abs(x), b.Abs(y)
    # Equal sizes are spelt out, for zeros and infinities.
    ratio = b.where(b.Equal(across, up), (up > 0).astype(x.dtype), up / across)
    angle = b.Atan(ratio)
    # The reciprocal shows the sign of a zero.
    angle = b.where((x < 0) | (1 / x < 0), math.pi - angle, angle)
    return b.where((y < 0) | (1 / y < 0), -angle, angle)
