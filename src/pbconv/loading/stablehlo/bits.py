"""Ops on the bits of numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base.dtypes import BOOL, FLOAT32, INT32, UINT32, DType
from pbconv.loading.stablehlo.draft import Draft, number
from pbconv.loading.stablehlo.elementwise import integer_like
from pbconv.loading.stablehlo.operands import Operand
from pbconv.loading.stablehlo.table import Op, elementwise, translation, width_of
from pbconv.rewrite.builder import Value, require

_LOGICAL = {"and": "LogicalAnd", "or": "LogicalOr", "xor": "NotEqual", "not": "LogicalNot"}
_BITWISE = {"and": "BitwiseAnd", "or": "BitwiseOr", "xor": "BitwiseXor", "not": "Invert"}
_MANTISSA_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52}
_ONE = 0x3F800000


def _width(op: Op) -> int:
    require(width_of(op.dtype) >= 8, f"TensorFlow has no ops on the bits of {op.dtype}")
    return width_of(op.dtype)


@elementwise(*_LOGICAL)
def bitwise(b: Draft, op: Op, *values: Value) -> Any:
    return b.op((_LOGICAL if op.dtype is BOOL else _BITWISE)[op.name], *values)


@elementwise("shift_left", "shift_right_logical", "shift_right_arithmetic")
def shift(b: Draft, op: Op, x: Value, count: Value) -> Value:
    """A count that is negative, or at least the width, shifts every bit out."""
    is_within = count.astype(integer_like(x.dtype, "uint")) < _width(op)
    if op.name == "shift_right_arithmetic":
        signed = integer_like(x.dtype, "int")
        count = b.where(is_within, count, _width(op) - 1)
        return b.RightShift(x.astype(signed), count.astype(signed))
    if op.name == "shift_left":
        shifted = b.LeftShift(x, count)
    else:
        unsigned = integer_like(x.dtype, "uint")
        shifted = b.RightShift(x.astype(unsigned), count.astype(unsigned)).astype(x.dtype)
    return shifted if np.all(is_within.constant) else b.where(is_within, shifted, 0)


@elementwise("popcnt")
def count_ones(b: Draft, op: Op, x: Value) -> Value:
    require(width_of(op.dtype) >= 8, f"TensorFlow has no PopulationCount of {op.dtype}")
    return b.PopulationCount(x)


@elementwise("count_leading_zeros")
def count_leading_zeros(b: Draft, op: Op, x: Value) -> Value:
    """Every bit below the highest one is set first."""
    bits = x.astype(integer_like(x.dtype, "uint"))
    for step in range(_width(op).bit_length() - 1):
        bits = b.BitwiseOr(bits, b.RightShift(bits, 2**step))
    return _width(op) - b.PopulationCount(bits).astype(INT32)


def _mantissa(b: Draft, bits: Value) -> Value | None:
    """That of a random float between 1 and 2, as JAX makes it. ONNX has no Bitcast."""
    terms = b.made_by(bits, "BitwiseOr")
    shifted = b.made_by(terms[0], "RightShift") if terms else []
    return terms[0] if shifted and (number(shifted[1]), number(terms[1])) == (9, _ONE) else None


def _unpacked(b: Draft, words: Value, dtype: DType) -> Value:
    """As quantized weights are packed, with the first in the lowest bits."""
    starts = b.constant(np.arange(0, width_of(words.dtype), width_of(dtype)), words.dtype)
    fields = b.RightShift(words.expand(-1), starts)
    return b.BitwiseAnd(fields, 2 ** width_of(dtype) - 1).astype(dtype)


@translation("bitcast_convert")
def bitcast(b: Draft, op: Op, x: Operand) -> Operand | Value:
    source, dtype = x.value.dtype, op.dtype
    if source is dtype:
        return x
    if (source, dtype) == (UINT32, FLOAT32) and (mantissa := _mantissa(b, x.value)) is not None:
        return x.holding(mantissa.astype(INT32).astype(FLOAT32) * 2.0**-23 + 1)
    if source.is_integer and dtype.is_integer and width_of(dtype) < 8 <= width_of(source):
        return _unpacked(b, x.dense(), dtype)
    for end in (source, dtype):
        require(end is not BOOL and width_of(end) >= 8, f"TensorFlow does not pack {end}")
    if source.itemsize == dtype.itemsize:
        return x.holding(b.Bitcast(x.value, type=dtype))
    return b.Bitcast(x.dense(), type=dtype)


@elementwise("reduce_precision")
def reduce_precision(b: Draft, op: Op, x: Value) -> Value:
    """Round to even, overflow to infinity, and flush what would be subnormal to zero."""
    require(x.dtype.name in _MANTISSA_BITS, f"its operand is {x.dtype}")
    mantissa = _MANTISSA_BITS[x.dtype.name]
    exponent = _width(op) - 1 - mantissa
    bits = b.Bitcast(x, type=integer_like(x.dtype, "uint"))
    if (lost := mantissa - op.attrs["mantissa_bits"]) > 0:
        is_odd = b.BitwiseAnd(b.RightShift(bits, lost), 1)
        bits = b.LeftShift(b.RightShift(bits + is_odd + (2 ** (lost - 1) - 1), lost), lost)
    if (kept := op.attrs["exponent_bits"]) < exponent:
        bias, kept_bias = 2 ** (exponent - 1) - 1, 2 ** (kept - 1) - 1
        all_set = (2**exponent - 1) << mantissa
        power, zero = b.BitwiseAnd(bits, all_set), b.BitwiseAnd(bits, 2 ** (_width(op) - 1))
        bits = b.where(power > (bias + kept_bias) << mantissa, b.BitwiseOr(zero, all_set), bits)
        bits = b.where(power <= (bias - kept_bias) << mantissa, zero, bits)
    nan = x if op.attrs["mantissa_bits"] else b.constant(np.inf, x.dtype)
    return b.where(b.IsNan(x), nan, b.Bitcast(bits, type=x.dtype))
