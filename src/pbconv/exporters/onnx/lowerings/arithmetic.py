"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.exporters.onnx import sizes, tensors
from pbconv.exporters.onnx.kernels import computable, computing_type
from pbconv.exporters.onnx.table import ONNX, of_tensors
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.onnx.tensors import maximum, minimum, where
from pbconv.exporters.table import FLOATS, INTEGERS, SIGNED, UNSIGNED
from pbconv.kernel.facts import Fact

_NUMBERS = (*FLOATS, *INTEGERS)
_DIVISIBLE = [dtype for dtype in INTEGERS if dtype is not dtypes.UINT64]

ONNX.same(_NUMBERS, AddV2="Add", Sub="Sub", Neg="Neg")
ONNX.same(computable("Abs"), Abs="Abs", Sign="Sign")
ONNX.same(FLOATS, RealDiv="Div", Floor="Floor", Ceil="Ceil", Round="Round")
ONNX.same(FLOATS, Sqrt="Sqrt", Reciprocal="Reciprocal", Pow="Pow")
ONNX.same(FLOATS, IsNan="IsNaN", IsInf="IsInf")
ONNX.same(LogicalAnd="And", LogicalOr="Or", LogicalNot="Not")
ONNX.same(INTEGERS, BitwiseAnd="BitwiseAnd", BitwiseOr="BitwiseOr", BitwiseXor="BitwiseXor")
ONNX.same(INTEGERS, Invert="BitwiseNot")


@ONNX.lowering("Mul", types=_NUMBERS)
def multiply(out: Tape, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    if not (bias := out.bias()):
        return x * y
    # Runtimes keep an image in their own layout through this op, but not through a Mul.
    scale = tensors.reshaped(y, [shapes.size(y.shape) or -1])
    mean, variance = (out.array(np.full(scale.shape or (), n), x.dtype) for n in (0, 1))
    return out.op("BatchNormalization", [x, scale, *bias, mean, variance], {"epsilon": 0.0})


def in_signed_order(x: OnnxValue) -> OnnxValue:
    """uint64, which ONNX Runtime cannot order, as int64 values that are in the same order."""
    return x.cast(dtypes.INT64) + -(2**63) if x.dtype is dtypes.UINT64 else x


def _comparison(op: str, compare: Callable[[OnnxValue, OnnxValue], OnnxValue]) -> None:
    @ONNX.lowering(op, types=_NUMBERS)
    def lowering(out: Tape, x: OnnxValue, y: OnnxValue) -> OnnxValue:
        return compare(in_signed_order(x), in_signed_order(y))


_comparison("Less", operator.lt)
_comparison("LessEqual", operator.le)
_comparison("Greater", operator.gt)
_comparison("GreaterEqual", operator.ge)


def _surely_broadcast(x: Fact, y: Fact, *, incompatible_shape_error: bool) -> bool:
    """Without the error, shapes that do not broadcast give a scalar."""
    if incompatible_shape_error or () in (x.shape, y.shape):
        return True
    if x.shape is None or y.shape is None:
        return False
    pairs = zip(reversed(x.shape), reversed(y.shape))
    return all(1 in pair or (pair[0] == pair[1] and None not in pair) for pair in pairs)


@ONNX.lowering("Equal", when=_surely_broadcast)
def equal(out: Tape, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    return x.equals(y)


ONNX.same(computable("Max"), Maximum="Max", Minimum="Min")


def _has_constant_bounds(x: Fact, low: Array, high: Array) -> bool:
    return low.shape == high.shape == () and bool(low <= high)


@ONNX.lowering("ClipByValue", types=FLOATS, when=_has_constant_bounds)
def clip(out: Tape, x: OnnxValue, low: OnnxValue, high: OnnxValue) -> OnnxValue:
    return out.op("Clip", [x, low, high])


@ONNX.lowering("BiasAdd")
def bias_add(out: Tape, x: OnnxValue, bias: OnnxValue, *, data_format: str) -> OnnxValue:
    return x + (tensors.along(bias, 1, x.rank) if data_format == "NCHW" else bias)


def _safe_divisor(y: OnnxValue) -> OnnxValue:
    """1 for -1, since dividing the lowest integer by that ends ONNX Runtime's process."""
    if y.dtype in UNSIGNED or y.dtype.itemsize < 4 or sizes.before_cast(y):
        return y
    return where(y.equals(-1), 1, y)


@ONNX.lowering("TruncateDiv", types=_DIVISIBLE)
def divide_integers(out: Tape, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    safe = _safe_divisor(y)
    return x / y if safe is y else x / safe * where(y.equals(-1), y, 1)


@ONNX.lowering("FloorMod", types=_DIVISIBLE)
def integer_floor_remainder(out: Tape, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    return x % _safe_divisor(y)


@ONNX.lowering("FloorDiv", types=_DIVISIBLE)
def floor_divide_integers(out: Tape, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    quotient = divide_integers(out, x, y)
    if x.dtype in UNSIGNED:
        return quotient
    # Subtracting the remainder first could overflow.
    was_rounded_up = ~(x - quotient * y).equals(x % _safe_divisor(y))
    return quotient - was_rounded_up.cast(x.dtype)


@ONNX.lowering("TruncateMod", types=FLOATS)
def remainder(out: Tape, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    return out.op("Mod", [x, y], {"fmod": 1})


def _shifted(x: OnnxValue, y: OnnxValue, direction: str) -> OnnxValue:
    most = 8 * x.dtype.itemsize - 1
    amount = where(in_signed_order(y) > in_signed_order(y.tape.array(most, y.dtype)), most, y)
    amount = maximum(amount, 0) if y.dtype in SIGNED else amount
    operands = [value.cast(dtypes.UINT64) for value in (x, amount)]
    return x.tape.op("BitShift", operands, {"direction": direction}).cast(x.dtype)


@ONNX.lowering("LeftShift", types=INTEGERS)
def left_shift(out: Tape, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    return _shifted(x, y, "LEFT")


@ONNX.lowering("RightShift", types=INTEGERS)
def right_shift(out: Tape, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    if x.dtype in UNSIGNED:
        return _shifted(x, y, "RIGHT")
    # -1 - x flips every bit, so that zeros can be shifted in.
    return where(x < 0, -1 - _shifted(-1 - x, y, "RIGHT"), _shifted(x, y, "RIGHT"))


@ONNX.lowering("SelectV2", when=of_tensors)
def select(out: Tape, condition: OnnxValue, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    return where(condition, x, y)


def _only_rounds(*, SrcT: DType, DstT: DType, Truncate: bool) -> bool:
    if dtypes.STRING in (SrcT, DstT):
        return False
    return not (Truncate and SrcT.kind == DstT.kind == "float" and DstT.itemsize <= SrcT.itemsize)


@ONNX.lowering("Cast", when=_only_rounds)
def cast(out: Tape, x: OnnxValue, *, DstT: DType) -> OnnxValue:
    if x.dtype.kind == "float" and DstT.numpy.kind in "iu" and DstT.itemsize <= 2:
        # TensorFlow saturates these, and gives the least value for NaN.
        wide, span = x.cast(computing_type("Min", x.dtype)), np.iinfo(DstT.numpy)
        x = where(wide >= span.min, minimum(wide, span.max), span.min)
    return (x.cast(dtypes.FLOAT32) if DstT.is_narrow_float else x).cast(DstT)


def _between_integers(*, T: DType, type: DType) -> bool:
    return all(dtype.kind in ("int", "uint", "quantized") for dtype in (T, type)) or T is type


@ONNX.lowering("Bitcast", when=_between_integers)
def bitcast(out: Tape, x: OnnxValue, *, type: DType) -> OnnxValue:
    """The lowest byte comes first."""
    old, new = x.dtype.itemsize, type.itemsize
    if old == new:
        return x.cast(type)
    shifts = out.array(range(0, 8 * max(old, new), 8 * min(old, new)), dtypes.UINT64)
    if old > new:
        bits = tensors.unsqueezed(x, [-1]).cast(dtypes.UINT64)
        return out.op("BitShift", [bits, shifts], {"direction": "RIGHT"}).cast(type)
    unsigned = x.cast(dtypes.BY_NAME[f"uint{8 * old}"]).cast(dtypes.UINT64)
    parts = out.op("BitShift", [unsigned, shifts], {"direction": "LEFT"})
    return reduce(operator.add, [tensors.taken(parts, at, -1) for at in range(new // old)]).cast(
        type
    )
