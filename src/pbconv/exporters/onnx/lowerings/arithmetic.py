"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import DType
from pbconv.exporters.onnx import flow, sizes, tensors
from pbconv.exporters.onnx.graph import Value
from pbconv.exporters.onnx.kernels import computable, computing_type
from pbconv.exporters.onnx.table import ONNX, of_tensors
from pbconv.exporters.onnx.tape import Tape
from pbconv.exporters.onnx.tensors import maximum, minimum, where
from pbconv.exporters.table import FLOATS, INTEGERS, SIGNED, UNSIGNED
from pbconv.graph import Node
from pbconv.kernel.facts import Fact

_NUMBERS = (*FLOATS, *INTEGERS)
_DIVISIBLE = [dtype for dtype in INTEGERS if dtype is not dtypes.UINT64]

_ON_SIZES = {"Add": "Add", "AddV2": "Add", "Sub": "Sub", "Mul": "Mul"}

ONNX.same(_NUMBERS, Neg="Neg")
ONNX.same(computable("Abs"), Abs="Abs", Sign="Sign")
ONNX.same(FLOATS, RealDiv="Div", Div="Div", Floor="Floor", Ceil="Ceil", Round="Round", Rint="Round")
ONNX.same(FLOATS, Sqrt="Sqrt", Reciprocal="Reciprocal", Inv="Reciprocal", Pow="Pow")
ONNX.same(FLOATS, IsNan="IsNaN", IsInf="IsInf")
ONNX.same(LogicalAnd="And", LogicalOr="Or", LogicalNot="Not")
ONNX.same(INTEGERS, BitwiseAnd="BitwiseAnd", BitwiseOr="BitwiseOr", BitwiseXor="BitwiseXor")
ONNX.same(INTEGERS, Invert="BitwiseNot")


@ONNX.lowering(*_ON_SIZES, types=_NUMBERS)
def arithmetic(out: Tape, x: Value, y: Value, *, node: Node) -> Value:
    """Sizes are worked on one by one, so that those that are known stay constants."""
    op, pair = _ON_SIZES[node.op], (x, y)
    are_sizes = (x.entries or y.entries) and all(v.entries or v.array is not None for v in pair)
    if not are_sizes or not all(v.rank <= 1 and 0 < (shapes.size(v.shape) or 0) <= 8 for v in pair):
        return out.op(op, pair)
    first, second = map(sizes.entries, pair)
    # A single entry goes with each of the other's.
    places = range(max(len(first), len(second)))
    items = [out.op(op, [first[at % len(first)], second[at % len(second)]]) for at in places]
    return sizes.from_entries(out, items, x.dtype, x.shape == y.shape == ())


@ONNX.lowering("Round", "Floor", "Ceil", types=INTEGERS)
def unchanged(out: Tape, x: Value) -> Value:
    return x


def in_signed_order(x: Value) -> Value:
    """uint64, which ONNX Runtime cannot order, as int64 values that are in the same order."""
    return x.cast(dtypes.INT64) + -(2**63) if x.dtype is dtypes.UINT64 else x


def _comparison(op: str, compare: Callable[[Value, Value], Value]) -> None:
    @ONNX.lowering(op, types=_NUMBERS)
    def lowering(out: Tape, x: Value, y: Value) -> Value:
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
def equal(out: Tape, x: Value, y: Value) -> Value:
    return x.equals(y)


@ONNX.lowering("NotEqual", when=_surely_broadcast)
def not_equal(out: Tape, x: Value, y: Value) -> Value:
    return ~equal(out, x, y)


@ONNX.lowering("Maximum", types=_NUMBERS)
def larger(out: Tape, x: Value, y: Value) -> Value:
    return where(larger_first(x, y), x, y) if x.dtype is dtypes.UINT64 else maximum(x, y)


@ONNX.lowering("Minimum", types=_NUMBERS)
def smaller(out: Tape, x: Value, y: Value) -> Value:
    return where(larger_first(x, y), y, x) if x.dtype is dtypes.UINT64 else minimum(x, y)


def larger_first(x: Value, y: Value) -> Value:
    return in_signed_order(x) > in_signed_order(y)


@ONNX.lowering("ClipByValue", types=_NUMBERS)
def clip(out: Tape, x: Value, low: Value, high: Value) -> Value:
    bounds = [end.array for end in (low, high) if end.array is not None and end.shape == ()]
    if x.dtype in FLOATS and len(bounds) == 2 and bounds[0] <= bounds[1]:
        return out.op("Clip", [x, low, high])
    return larger(out, smaller(out, x, high), low)


@ONNX.lowering("Square", types=_NUMBERS)
def square(out: Tape, x: Value) -> Value:
    return x * x


@ONNX.lowering("Rsqrt", types=FLOATS)
def rsqrt(out: Tape, x: Value) -> Value:
    return out.op("Reciprocal", [out.op("Sqrt", [x])])


@ONNX.lowering("AddN", when=of_tensors)
def add_n(out: Tape, terms: list[Value]) -> Value:
    wide = [x.cast(dtypes.FLOAT32) if x.dtype.is_narrow_float else x for x in terms]
    return reduce(operator.add, wide).cast(terms[0].dtype)


@ONNX.lowering("BiasAdd", "BiasAddV1")
def bias_add(out: Tape, x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    return x + (tensors.along(bias, 1, x.rank) if data_format == "NCHW" else bias)


@ONNX.lowering("FloorDiv", types=FLOATS)
def floor_divide(out: Tape, x: Value, y: Value) -> Value:
    return out.op("Floor", [x / y])


def _safe_divisor(y: Value) -> Value:
    """1 for -1, since dividing the lowest integer by that ends ONNX Runtime's process."""
    if y.dtype in UNSIGNED or y.dtype.itemsize < 4 or y.entries is not None:
        return y
    return where(y.equals(-1), 1, y)


@ONNX.lowering("Div", "TruncateDiv", types=_DIVISIBLE)
def divide_integers(out: Tape, x: Value, y: Value) -> Value:
    safe = _safe_divisor(y)
    return x / y if safe is y else x / safe * where(y.equals(-1), y, 1)


@ONNX.lowering("FloorMod", types=_DIVISIBLE)
def integer_floor_remainder(out: Tape, x: Value, y: Value) -> Value:
    return x % _safe_divisor(y)


@ONNX.lowering("FloorDiv", types=_DIVISIBLE)
def floor_divide_integers(out: Tape, x: Value, y: Value) -> Value:
    quotient = divide_integers(out, x, y)
    if x.dtype in UNSIGNED:
        return quotient
    # Subtracting the remainder first could overflow.
    was_rounded_up = ~(x - quotient * y).equals(x % _safe_divisor(y))
    return quotient - was_rounded_up.cast(x.dtype)


@ONNX.lowering("TruncateDiv", types=FLOATS)
def truncate_divide(out: Tape, x: Value, y: Value) -> Value:
    quotient = x / y
    return where(quotient < 0, out.op("Ceil", [quotient]), out.op("Floor", [quotient]))


@ONNX.lowering("Mod", "TruncateMod", types=FLOATS)
def remainder(out: Tape, x: Value, y: Value) -> Value:
    return out.op("Mod", [x, y], {"fmod": 1})


@ONNX.lowering("Mod", "TruncateMod", types=_DIVISIBLE)
def integer_remainder(out: Tape, x: Value, y: Value) -> Value:
    # With fmod, ONNX Runtime would go by way of float64.
    return x - divide_integers(out, x, y) * y


@ONNX.lowering("FloorMod", types=FLOATS)
def floor_remainder(out: Tape, x: Value, y: Value) -> Value:
    rest = remainder(out, x, y)
    return where(((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), rest + y, rest)


@ONNX.lowering("Pow", types=INTEGERS)
def integer_power(out: Tape, x: Value, y: Value) -> Value:
    """By squaring, since ONNX Runtime's Pow goes by way of float64."""
    if y.array is not None and y.shape == () and y.array > 0:
        return _constant_power(x, int(y.array))
    result = x * y * 0 + 1

    def turn(_: Value, result: Value, base: Value, bits: Value) -> list[Value]:
        return [where((bits % 2).equals(1), result * base, result), base * base, bits / 2]

    initial = [result, x, y.cast(dtypes.INT64)]
    return flow.loop(out, initial, turn, count=out.ints([8 * x.dtype.itemsize]))[0]


def _constant_power(x: Value, exponent: int) -> Value:
    if exponent == 1:
        return x
    even = _constant_power(x * x, exponent // 2)
    return even * x if exponent % 2 else even


def _shift_amount(x: Value, y: Value) -> Value:
    return smaller(x.tape, maximum(y, 0) if y.dtype in SIGNED else y, _widest_shift(x))


def _widest_shift(x: Value) -> Value:
    return x.tape.array(8 * x.dtype.itemsize - 1, x.dtype)


def _shifted(x: Value, y: Value, direction: str) -> Value:
    operands = [value.cast(dtypes.UINT64) for value in (x, _shift_amount(x, y))]
    return x.tape.op("BitShift", operands, {"direction": direction}).cast(x.dtype)


@ONNX.lowering("LeftShift", types=INTEGERS)
def left_shift(out: Tape, x: Value, y: Value) -> Value:
    return _shifted(x, y, "LEFT")


@ONNX.lowering("RightShift", types=INTEGERS)
def right_shift(out: Tape, x: Value, y: Value) -> Value:
    if x.dtype in UNSIGNED:
        return _shifted(x, y, "RIGHT")
    # -1 - x flips every bit, so that zeros can be shifted in.
    return where(x < 0, -1 - _shifted(-1 - x, y, "RIGHT"), _shifted(x, y, "RIGHT"))


@ONNX.lowering("SelectV2", when=of_tensors)
def select(out: Tape, condition: Value, x: Value, y: Value) -> Value:
    return where(condition, x, y)


@ONNX.lowering("Select", when=of_tensors)
def select_rows(out: Tape, condition: Value, x: Value, y: Value) -> Value:
    """A vector chooses among rows."""
    if condition.rank == 1:
        condition = tensors.along(condition, 0, x.rank if x.shape is not None else y.rank)
    return where(condition, x, y)


def _only_rounds(*, SrcT: DType, DstT: DType, Truncate: bool) -> bool:
    if dtypes.STRING in (SrcT, DstT):
        return False
    return not (Truncate and SrcT.kind == DstT.kind == "float" and DstT.itemsize <= SrcT.itemsize)


@ONNX.lowering("Cast", when=_only_rounds)
def cast(out: Tape, x: Value, *, DstT: DType) -> Value:
    if x.entries is not None and DstT in (dtypes.INT32, dtypes.INT64):
        return sizes.from_entries(out, x.entries, DstT, x.shape == ())
    if x.dtype.kind == "float" and DstT.numpy.kind in "iu" and DstT.itemsize <= 2:
        # TensorFlow saturates these, and gives the least value for NaN.
        wide, span = x.cast(computing_type("Min", x.dtype)), np.iinfo(DstT.numpy)
        x = where(wide >= span.min, minimum(wide, span.max), span.min)
    return (x.cast(dtypes.FLOAT32) if DstT.is_narrow_float else x).cast(DstT)


def _between_integers(*, T: DType, type: DType) -> bool:
    return all(dtype.kind in ("int", "uint", "quantized") for dtype in (T, type)) or T is type


@ONNX.lowering("Bitcast", when=_between_integers)
def bitcast(out: Tape, x: Value, *, type: DType) -> Value:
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
