"""Ops on the bits of numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base.dtypes import BOOL, INT32
from pbconv.loading.stablehlo.draft import Draft
from pbconv.loading.stablehlo.elementwise import integer_like
from pbconv.loading.stablehlo.operands import Operand
from pbconv.loading.stablehlo.table import Op, elementwise, translation
from pbconv.rewrite.builder import Value, require

_LOGICAL = {"and": "LogicalAnd", "or": "LogicalOr", "xor": "NotEqual", "not": "LogicalNot"}
_BITWISE = {"and": "BitwiseAnd", "or": "BitwiseOr", "xor": "BitwiseXor", "not": "Invert"}
_MANTISSA_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52}


def _width(x: Value) -> int:
    return 8 * x.dtype.itemsize


@elementwise(*_LOGICAL)
def bitwise(b: Draft, op: Op, *values: Value) -> Any:
    return b.op((_LOGICAL if op.dtype is BOOL else _BITWISE)[op.name], *values)


@elementwise("shift_left", "shift_right_logical", "shift_right_arithmetic")
def shift(b: Draft, op: Op, x: Value, count: Value) -> Value:
    """A count that is negative, or at least the width, shifts every bit out."""
    is_within = count.astype(integer_like(x.dtype, "uint")) < _width(x)
    if op.name == "shift_right_arithmetic":
        signed = integer_like(x.dtype, "int")
        count = b.where(is_within, count, _width(x) - 1)
        return b.RightShift(x.astype(signed), count.astype(signed)).astype(x.dtype)
    if op.name == "shift_left":
        shifted = b.LeftShift(x, count)
    else:
        unsigned = integer_like(x.dtype, "uint")
        shifted = b.RightShift(x.astype(unsigned), count.astype(unsigned)).astype(x.dtype)
    return shifted if np.all(is_within.constant) else b.where(is_within, shifted, 0)


@elementwise("popcnt")
def count_ones(b: Draft, op: Op, x: Value) -> Value:
    return b.PopulationCount(x).astype(x.dtype)


@elementwise("count_leading_zeros")
def count_leading_zeros(b: Draft, op: Op, x: Value) -> Value:
    """Every bit below the highest one is set first."""
    bits = x.astype(integer_like(x.dtype, "uint"))
    for step in range(_width(x).bit_length() - 1):
        bits = b.BitwiseOr(bits, b.RightShift(bits, 2**step))
    return (_width(x) - b.PopulationCount(bits).astype(INT32)).astype(x.dtype)


@translation("bitcast_convert")
def bitcast(b: Draft, op: Op, x: Operand) -> Operand | Value:
    source, dtype = x.value.dtype, op.dtype
    if source is dtype:
        return x
    for end in (source, dtype):
        is_whole = end is not BOOL and not end.name.endswith(("int2", "int4", "e2m1fn"))
        require(is_whole, f"TensorFlow does not pack the bits of {end}")
    if source.itemsize == dtype.itemsize:
        return x.holding(b.Bitcast(x.value, type=dtype))
    return b.Bitcast(x.dense(), type=dtype)


@elementwise("reduce_precision")
def reduce_precision(b: Draft, op: Op, x: Value) -> Value:
    """Round to even, overflow to infinity, and flush what would be subnormal to zero."""
    require(x.dtype.name in _MANTISSA_BITS, f"its operand is {x.dtype}")
    mantissa = _MANTISSA_BITS[x.dtype.name]
    exponent = _width(x) - 1 - mantissa
    bits = b.Bitcast(x, type=integer_like(x.dtype, "uint"))
    if (lost := mantissa - op.attrs["mantissa_bits"]) > 0:
        is_odd = b.BitwiseAnd(b.RightShift(bits, lost), 1)
        bits = b.LeftShift(b.RightShift(bits + is_odd + (2 ** (lost - 1) - 1), lost), lost)
    if (kept := op.attrs["exponent_bits"]) < exponent:
        bias, kept_bias = 2 ** (exponent - 1) - 1, 2 ** (kept - 1) - 1
        all_set = (2**exponent - 1) << mantissa
        power, zero = b.BitwiseAnd(bits, all_set), b.BitwiseAnd(bits, 2 ** (_width(x) - 1))
        bits = b.where(power > (bias + kept_bias) << mantissa, b.BitwiseOr(zero, all_set), bits)
        bits = b.where(power <= (bias - kept_bias) << mantissa, zero, bits)
    nan = x if op.attrs["mantissa_bits"] else b.constant(np.inf, x.dtype)
    return b.where(b.IsNan(x), nan, b.Bitcast(bits, type=x.dtype))
