"""Elementwise ops, with XLA's results where TensorFlow's differ or it has no kernel for a type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import BOOL, FLOAT32, INT32, INT64, DType
from pbconv.loading.stablehlo.draft import Draft
from pbconv.loading.stablehlo.table import ELEMENTWISE, Op, elementwise, width_of
from pbconv.rewrite.builder import Value, require

_SAME = {
    **{"exponential": "Exp", "exponential_minus_one": "Expm1", "log": "Log"},
    **{"log_plus_one": "Log1p", "sqrt": "Sqrt", "rsqrt": "Rsqrt", "logistic": "Sigmoid"},
    **{"sine": "Sin", "cosine": "Cos", "tan": "Tan", "tanh": "Tanh", "subtract": "Sub"},
    **{"floor": "Floor", "ceil": "Ceil", "round_nearest_even": "Round", "is_finite": "IsFinite"},
    **{"select": "SelectV2", "erf": "Erf", "@mhlo.erf": "Erf", "@mhlo.tan": "Tan"},
    **{"chlo.erf": "Erf", "chlo.erfc": "Erfc", "chlo.tan": "Tan", "chlo.square": "Square"},
    **{"chlo.is_inf": "IsInf"},
}
# TensorFlow lacks narrow floats for some of these.
_SPECIAL = {
    **{name.lower(): name for name in ("Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh")},
    **{name.lower(): name for name in ("Atanh", "Lgamma", "Digamma", "Zeta", "Polygamma")},
    **{"erf_inv": "Erfinv", "bessel_i1e": "BesselI1e"},
}
_COMPARISONS = {
    **{"EQ": "Equal", "NE": "NotEqual", "LT": "Less", "LE": "LessEqual"},
    **{"GT": "Greater", "GE": "GreaterEqual"},
}


def widened(x: Value) -> Value:
    return x.astype(FLOAT32) if x.dtype.is_narrow_float else x


def integer_like(dtype: DType, kind: str) -> DType:
    """The "int" or "uint" of the same width."""
    return dtypes.BY_NAME[f"{kind}{8 * dtype.itemsize}"]


def range_of(dtype: DType) -> tuple[int, int]:
    """The least and the greatest of these integers."""
    least = 0 if dtype.kind == "uint" else -(2 ** (width_of(dtype) - 1))
    return least, least + 2 ** width_of(dtype) - 1


def part_of(dtype: DType) -> DType:
    return dtypes.BY_NAME[f"float{4 * dtype.itemsize}"]


def parts(b: Draft, z: Value) -> tuple[Value, Value]:
    return b.Real(z, Tout=part_of(z.dtype)), b.Imag(z, Tout=part_of(z.dtype))


def _as_is(name: str) -> Callable[..., Any]:
    return lambda b, op, *values: b.op(name, *values)


def _in_float32(name: str) -> Callable[..., Any]:
    return lambda b, op, *values: b.op(name, *map(widened, values))


ELEMENTWISE.update({name: _as_is(same) for name, same in _SAME.items()})
ELEMENTWISE.update({f"chlo.{name}": _in_float32(same) for name, same in _SPECIAL.items()})


@elementwise("add")
def add(b: Draft, op: Op, x: Value, y: Value) -> Value:
    return x | y if x.dtype is BOOL else x + y


@elementwise("multiply")
def multiply(b: Draft, op: Op, x: Value, y: Value) -> Value:
    return x & y if x.dtype is BOOL else x * y


@elementwise("negate")
def negate(b: Draft, op: Op, x: Value) -> Value:
    return 0 - x if x.dtype.kind == "uint" else -x


@elementwise("abs")
def absolute(b: Draft, op: Op, x: Value) -> Value:
    return b.ComplexAbs(x, Tout=op.dtype) if x.dtype.kind == "complex" else b.Abs(x)


@elementwise("sign")
def sign(b: Draft, op: Op, x: Value) -> Value:
    """NaN and a negative zero stay as they are."""
    return b.where(b.Abs(x) > 0, b.Sign(x), x) if x.dtype.kind == "float" else b.Sign(x)


@elementwise("maximum", "minimum")
def extreme(b: Draft, op: Op, x: Value, y: Value) -> Value:
    return _extreme(b, op.name == "maximum", x, y)


def _extreme(b: Draft, is_most: bool, x: Value, y: Value) -> Value:
    if x.dtype is BOOL:
        return x | y if is_most else x & y
    if x.dtype.kind == "complex":
        is_nan = b.NotEqual(x, x)
        return b.where(is_nan | compared(b, "GE" if is_most else "LE", x, y), x, y)
    return b.Maximum(x, y) if is_most else b.Minimum(x, y)


@elementwise("clamp")
def clamp(b: Draft, op: Op, low: Value, x: Value, high: Value) -> Value:
    return _extreme(b, False, _extreme(b, True, x, low), high)


@elementwise("compare")
def compare(b: Draft, op: Op, x: Value, y: Value) -> Value:
    if op.attrs.get("compare_type") == "TOTALORDER" and x.dtype.kind == "float":
        x, y = _in_total_order(b, x), _in_total_order(b, y)
    return compared(b, op.attrs["comparison_direction"], x, y)


def compared(b: Draft, direction: str, x: Value, y: Value) -> Value:
    """Complex numbers go by their real parts first."""
    if direction not in ("EQ", "NE") and x.dtype.kind == "complex":
        reals, imags = zip(parts(b, x), parts(b, y))
        tie = b.Equal(*reals) & compared(b, direction, *imags)
        return compared(b, f"{direction[0]}T", *reals) | tie
    if direction not in ("EQ", "NE") and x.dtype is BOOL:
        x, y = x.astype(INT32), y.astype(INT32)
    verdict: Value = b.op(_COMPARISONS[direction], x, y)
    return verdict


def _in_total_order(b: Draft, x: Value) -> Value:
    """Integers that go from -NaN through -0 and +0 to +NaN."""
    bits = b.Bitcast(x, type=integer_like(x.dtype, "int"))
    return b.where(bits < 0, b.BitwiseXor(bits, np.iinfo(bits.dtype.numpy).max), bits)


def total_order_of(b: Draft, key: Value) -> Value | None:
    """The floats that `key` puts in their total order, if it does."""
    choices = b.made_by(key, "SelectV2")
    floats = b.made_by(choices[2], "Bitcast") if choices else []
    if (
        floats
        and floats[0].dtype.kind == "float"
        and floats[0].dtype.itemsize == key.dtype.itemsize
    ):
        return floats[0] if _in_total_order(b, floats[0]).ref == key.ref else None
    return None


def _safe_divisor(b: Draft, x: Value, y: Value) -> Value:
    """1 where TensorFlow would fail: by zero, and where the quotient overflows."""
    if (known := y.constant) is not None and not np.isin(known, (0, -1)).any():
        return y
    is_bad = b.Equal(y, 0)
    if x.dtype.kind == "int":
        is_bad = is_bad | (b.Equal(x, np.iinfo(x.dtype.numpy).min) & b.Equal(y, -1))
    return b.where(is_bad, b.constant(1, y.dtype), y)


@elementwise("divide")
def divide(b: Draft, op: Op, x: Value, y: Value) -> Value:
    """An integer over zero has all its bits set."""
    if not x.dtype.is_integer:
        return x / y
    divisor = _safe_divisor(b, x, y)
    quotient = b.TruncateDiv(x, divisor)
    return quotient if divisor is y else b.where(b.Equal(y, 0), -1, quotient)


@elementwise("remainder")
def remainder(b: Draft, op: Op, x: Value, y: Value) -> Value:
    """It has the sign of x. An integer's remainder by zero is itself."""
    require(x.dtype.kind != "complex", "complex numbers have no remainder")
    if x.dtype.kind == "float":
        return b.TruncateMod(widened(x), widened(y))
    divisor = _safe_divisor(b, x, y)
    rest = x - b.TruncateDiv(x, divisor) * divisor
    return rest if divisor is y else b.where(b.Equal(y, 0), x, rest)


@elementwise("power")
def power(b: Draft, op: Op, x: Value, y: Value) -> Value:
    """An integer to a negative power is 0, unless it is 1 or -1."""
    if not x.dtype.is_integer:
        return b.Pow(x, y)
    base, exponent = x.astype(INT64), y.astype(INT64)
    # Powers repeat, as far as they are kept, after 2**62.
    huge = b.BitwiseOr(b.BitwiseAnd(exponent, 2**63 - 1), 2**62)
    result = b.Pow(base, b.where(exponent < 0, huge, exponent))
    if x.dtype.kind == "int":
        result = b.where((exponent < 0) & b.NotEqual(b.Abs(base), 1), 0, result)
    return result


@elementwise("atan2")
def arc_tangent(b: Draft, op: Op, y: Value, x: Value) -> Value:
    if y.dtype.kind != "complex":
        return b.Atan2(y, x)
    return b.Log((x + y * 1j) / b.Sqrt(x * x + y * y)) * -1j


@elementwise("cbrt")
def cube_root(b: Draft, op: Op, x: Value) -> Value:
    if x.dtype.kind == "complex":
        return b.Pow(x, 1 / 3)
    wide = widened(x)
    return b.Pow(b.Abs(wide), 1 / 3) * sign(b, op, wide)


@elementwise("round_nearest_afz")
def round_away(b: Draft, op: Op, x: Value) -> Value:
    is_tie = b.Equal(x - b.Floor(x), 0.5) & b.Equal(b.Ceil(x) - x, 0.5)
    return b.where(is_tie, x + b.Sign(x) * 0.5, b.Round(x))


@elementwise("chlo.next_after")
def next_after(b: Draft, op: Op, x: Value, toward: Value) -> Value:
    require(not x.dtype.is_narrow_float, f"TensorFlow has no NextAfter of {x.dtype}")
    return b.NextAfter(x, toward)


@elementwise("real", "imag")
def take_part(b: Draft, op: Op, z: Value) -> Any:
    if z.dtype.kind != "complex":
        return z if op.name == "real" else b.ZerosLike(z)
    return b.op(op.name.title(), z, Tout=op.dtype)


@elementwise("chlo.conj")
def conjugate(b: Draft, op: Op, z: Value) -> Value:
    return b.Conj(z) if z.dtype.kind == "complex" else z


@elementwise("complex")
def join_parts(b: Draft, op: Op, real: Value, imag: Value) -> Value:
    return b.Complex(real, imag, Tout=op.dtype)


@elementwise("convert")
def convert(b: Draft, op: Op, x: Value) -> Value:
    return converted(b, x, op.dtype)


def converted(b: Draft, x: Value, dtype: DType) -> Value:
    """Floats become integers by saturating, with 0 for NaN."""
    if x.dtype is dtype:
        return x
    if x.dtype.kind == "complex" and dtype.kind != "complex":
        return converted(b, parts(b, x)[0], dtype)
    if dtype is BOOL:
        return b.NotEqual(x, 0)
    if x.dtype.kind == "float" and dtype.is_integer:
        return _saturated(b, widened(x), dtype)
    sources = b.made_by(x, "Cast")
    if sources and (sources[0].dtype, x.dtype, dtype) == (INT32, INT64, INT32):
        return sources[0]
    return x.astype(dtype)


def _saturated(b: Draft, x: Value, dtype: DType) -> Value:
    least, most = range_of(dtype)
    is_over = x >= float(most + 1)
    inside = b.where(b.IsNan(x) | is_over, 0, b.Maximum(x, float(least)))
    whole = dtype if width_of(dtype) >= 8 else dtypes.INT8
    return b.where(is_over, b.constant(most, whole), inside.astype(whole)).astype(dtype)
