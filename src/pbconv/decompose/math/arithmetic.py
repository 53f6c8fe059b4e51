"""Elementwise arithmetic, comparisons and logic."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.decompose.driver import decomposition
from pbconv.graph import Node
from pbconv.rewrite.builder import Builder, Value, require


def is_real(x: Value) -> bool:
    return x.dtype.kind != "complex"


def half_away(b: Builder, x: Value) -> Value:
    """C's `round`."""
    size = b.Abs(x)
    whole = b.Floor(size)
    rounded = whole + (size - whole >= 0.5).astype(x.dtype)
    return b.where(x < 0, -rounded, rounded)


@decomposition("Neg")
def negative(b: Builder, x: Value) -> Value:
    return 0 - x if x.dtype.is_integer else x * -1


@decomposition("Abs")
def absolute(b: Builder, x: Value) -> Value:
    return x if x.dtype.kind == "uint" else b.where(x < 0, -x, x)


@decomposition("Sign")
def sign(b: Builder, x: Value) -> Value:
    if is_real(x):
        return b.where(x > 0, 1, b.where(x < 0, -1, x))
    size = b.ComplexAbs(x, Tout=_part(x.dtype))
    return b.where(b.Equal(size, 0), x, x / size.astype(x.dtype))


def _part(dtype: DType) -> DType:
    return dtypes.FLOAT32 if dtype is dtypes.COMPLEX64 else dtypes.FLOAT64


@decomposition("Square")
def square(b: Builder, x: Value) -> Value:
    return x * x


@decomposition("SquaredDifference")
def squared_difference(b: Builder, x: Value, y: Value) -> Value:
    difference = x - y
    return difference * (difference if is_real(x) else b.Conj(difference))


@decomposition("Reciprocal")
def reciprocal(b: Builder, x: Value) -> Any:
    return b.TruncateDiv(1, x) if x.dtype.is_integer else 1 / x


@decomposition("Rsqrt")
def rsqrt(b: Builder, x: Value) -> Any:
    return 1 / b.Sqrt(x)


@decomposition("Ceil")
def ceil(b: Builder, x: Value) -> Any:
    return -b.Floor(-x)


@decomposition("Round", "Rint")
def round_to_even(b: Builder, x: Value, *, node: Node) -> Any:
    if x.dtype.is_integer:
        return x
    return b.Round(x) if node.op == "Rint" else b.Rint(x)


@decomposition("TruncateDiv")
def truncate_divide(b: Builder, x: Value, y: Value) -> Any:
    if not x.dtype.is_integer:
        quotient = x / y
        return b.where(quotient < 0, b.Ceil(quotient), b.Floor(quotient))
    floored = x // y
    if x.dtype.kind == "uint":
        return floored
    return floored + ((floored < 0) & b.NotEqual(floored * y, x)).astype(x.dtype)


def _signs_differ(b: Builder, remainder: Value, y: Value) -> Value:
    return ((remainder < 0) & (y > 0)) | ((remainder > 0) & (y < 0))


@decomposition("FloorDiv", priority=1)
def floor_divide(b: Builder, x: Value, y: Value) -> Any:
    if not x.dtype.is_integer:
        return b.Floor(x / y)
    quotient = b.TruncateDiv(x, y)
    return quotient - _signs_differ(b, x - quotient * y, y).astype(x.dtype)


@decomposition("FloorDiv")
def floor_divide_by_estimates(b: Builder, x: Value, y: Value) -> Any:
    """For a target with int64 products and remainders, but no such division.

    A float32 quotient gives the next 20 bits. It is made a little small, so nothing overflows.
    The last one is exact, since it is small and leaves no remainder.
    """
    require(x.dtype is dtypes.INT64, "it is decomposed only for int64")
    divisor, steps = y.astype(dtypes.FLOAT32), []
    for _ in range(3):
        steps.append((x.astype(dtypes.FLOAT32) / divisor * (1 - 2**-20)).astype(x.dtype))
        x = x - steps[-1] * y
    last = b.Round((x.astype(dtypes.FLOAT32) - (x % y).astype(dtypes.FLOAT32)) / divisor)
    return b.AddN([*steps, last.astype(x.dtype)])


@decomposition("FloorMod")
def floor_remainder(b: Builder, x: Value, y: Value) -> Value:
    remainder = x - b.TruncateDiv(x, y) * y if x.dtype.is_integer else b.TruncateMod(x, y)
    return b.where(_signs_differ(b, remainder, y), remainder + y, remainder)


@decomposition("TruncateMod")
def truncate_remainder(b: Builder, x: Value, y: Value) -> Any:
    if x.dtype.is_integer:
        return x - b.TruncateDiv(x, y) * y
    size = b.Abs(x) % b.Abs(y)
    return b.where(x < 0, -size, size)


@decomposition("Pow")
def integer_power(b: Builder, x: Value, y: Value) -> Value:
    """By squaring, over the bits of the exponent."""
    require(x.dtype.is_integer, "it is decomposed only for integers")
    known = y.constant
    bits = 8 * x.dtype.itemsize if known is None else int(known.max(initial=1)).bit_length()
    result = b.constant(1, x.dtype)
    for _ in range(max(bits, 1)):
        result = result * b.where(b.Equal(y % 2, 1), x, 1)
        x, y = x * x, y // 2
    return result


@decomposition("DivNoNan")
def divide_no_nan(b: Builder, x: Value, y: Value) -> Value:
    return b.where(b.Equal(y, 0), 0, x / y)


@decomposition("MulNoNan")
def multiply_no_nan(b: Builder, x: Value, y: Value) -> Value:
    return b.where(b.Equal(y, 0), 0, x * y)


@decomposition("Xdivy")
def x_over_y(b: Builder, x: Value, y: Value) -> Value:
    return b.where(b.Equal(x, 0), 0, x / y)


@decomposition("Xlogy", "Xlog1py")
def x_log_y(b: Builder, x: Value, y: Value, *, node: Node) -> Value:
    logarithm = b.Log(y) if node.op == "Xlogy" else b.Log1p(y)
    return b.where(b.Equal(x, 0), 0, x * logarithm)


@decomposition("AddN")
def add_all(b: Builder, terms: list[Value]) -> Value:
    require(terms[0].dtype.kind != "handle", "it adds lists")
    return reduce(b.AddV2, terms)


@decomposition("ClipByValue")
def clip(b: Builder, x: Value, low: Value, high: Value) -> Any:
    require(is_real(x), "it is not decomposed for complex types")
    return b.Maximum(b.Minimum(x, high), low)


@decomposition("Maximum", "Minimum")
def integer_extreme(b: Builder, x: Value, y: Value, *, node: Node) -> Value:
    require(x.dtype.is_integer, "it is decomposed only for integers")
    return b.where(x > y if node.op == "Maximum" else x < y, x, y)


@decomposition("IsNan")
def is_nan(b: Builder, x: Value) -> Value:
    equal: Value = b.Equal(x, x)
    return ~equal


@decomposition("IsInf")
def is_inf(b: Builder, x: Value) -> Any:
    return b.Equal(b.Abs(x), math.inf)


@decomposition("IsFinite")
def is_finite(b: Builder, x: Value) -> Any:
    return b.Abs(x) < math.inf


@decomposition("NotEqual")
def not_equal(b: Builder, x: Value, y: Value, *, incompatible_shape_error: bool) -> Any:
    return ~b.Equal(x, y, incompatible_shape_error=incompatible_shape_error)


@decomposition("Equal")
def lenient_equal(b: Builder, x: Value, y: Value, *, incompatible_shape_error: bool) -> Any:
    """With known sizes, it is known whether the shapes fit."""
    require(not incompatible_shape_error, "it is a plain comparison")
    if x.shape == () or y.shape == ():
        return b.Equal(x, y)
    pairs = zip(x.dims[::-1], y.dims[::-1])
    return b.Equal(x, y) if all(m == n or 1 in (m, n) for m, n in pairs) else b.constant(False)


@decomposition("ApproximateEqual")
def approximate_equal(b: Builder, x: Value, y: Value, *, tolerance: float) -> Any:
    require(x.dtype.kind == "float", "it is decomposed only for floats")
    return b.Abs(x - y) < tolerance


@decomposition("SelectV2")
def select_booleans(b: Builder, condition: Value, then: Value, otherwise: Value) -> Value:
    require(then.dtype is dtypes.BOOL, "it is decomposed only for bool")
    return (condition & then) | (~condition & otherwise)


@decomposition("Invert")
def invert(b: Builder, x: Value) -> Any:
    return ~np.zeros((), x.dtype.numpy) - x


@decomposition("BitwiseOr")
def bitwise_or(b: Builder, x: Value, y: Value) -> Any:
    return b.BitwiseXor(x, y) + b.BitwiseAnd(x, y)


@decomposition("PopulationCount")
def count_bits(b: Builder, x: Value) -> Value:
    shifted = b.RightShift(x.expand(-1), list(range(8 * x.dtype.itemsize)))
    count: Value = b.Sum(b.BitwiseAnd(shifted, 1).astype(dtypes.INT32), -1)
    return count.astype(dtypes.UINT8)


@decomposition("Conj")
def conjugate(b: Builder, z: Value) -> Any:
    require(z.dtype.kind == "complex", "it is decomposed only for complex types")
    part = _part(z.dtype)
    return b.Complex(b.Real(z, Tout=part), -b.Imag(z, Tout=part), Tout=z.dtype)


@decomposition("Angle")
def angle(b: Builder, z: Value, *, Tout: DType) -> Any:
    return b.Atan2(b.Imag(z, Tout=Tout), b.Real(z, Tout=Tout))


@decomposition("Cast")
def cast_to_bool(b: Builder, x: Value, *, DstT: DType) -> Any:
    require(
        DstT is dtypes.BOOL and x.dtype.kind in ("float", "int", "uint"),
        "it is not a cast of numbers to bool",
    )
    return b.NotEqual(x, 0)


@decomposition("Bucketize")
def bucketize(b: Builder, x: Value, *, boundaries: tuple[float, ...]) -> Any:
    x = x if x.dtype.kind == "float" else x.astype(dtypes.FLOAT32)
    past = ~(x.expand(-1) < np.array(boundaries, x.dtype.numpy))
    return b.Sum(past.astype(dtypes.INT32), -1)


@decomposition("Cross")
def cross(b: Builder, x: Value, y: Value) -> Value:
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return x.take(ahead, -1) * y.take(behind, -1) - x.take(behind, -1) * y.take(ahead, -1)
