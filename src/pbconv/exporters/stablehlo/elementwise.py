"""Ops on single elements. StableHLO does not broadcast, so that is an op of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.exporters.stablehlo.tape import HLO, NUMBERS, REALS, HloValue, Tape
from pbconv.exporters.table import COMPLEX, FLOATS, INTEGERS, SIGNED
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Vector

_INEXACT = (*FLOATS, *COMPLEX)
_TRUTH = (dtypes.BOOL,)
_COMPARISONS = {"Less": "LT", "LessEqual": "LE", "Greater": "GT", "GreaterEqual": "GE"}

HLO.same((*SIGNED, *FLOATS), Abs="abs")
HLO.same((*SIGNED, *_INEXACT), Neg="negate", Sign="sign")
HLO.same(FLOATS, Ceil="ceil", Floor="floor", Rint="round_nearest_even")
HLO.same(_INEXACT, Exp="exponential", Expm1="exponential_minus_one", Log="log", Sqrt="sqrt")
HLO.same(_INEXACT, Log1p="log_plus_one", Rsqrt="rsqrt", Sigmoid="logistic", Tanh="tanh")
HLO.same(_INEXACT, Sin="sine", Cos="cosine", Tan="tan")
HLO.same(LogicalNot="not", Invert="not")


def _binary(types: Sequence[DType], **names: str) -> None:
    for op, name in names.items():
        HLO.lowering(op, types=types)(_combining(name))


def _combining(name: str) -> Callable[[Tape, HloValue, HloValue], HloValue]:
    return lambda out, x, y: out.arithmetic(name, x, y)


_binary(NUMBERS, AddV2="add", Sub="subtract", Mul="multiply")
_binary(_INEXACT, RealDiv="divide", Pow="power")
_binary(REALS, TruncateMod="remainder")
_binary(INTEGERS, TruncateDiv="divide", BitwiseAnd="and", BitwiseOr="or", BitwiseXor="xor")
_binary(FLOATS, Atan2="atan2")
_binary(_TRUTH, LogicalAnd="and", LogicalOr="or")


@HLO.lowering("Maximum", "Minimum", types=REALS)
def extreme(out: Tape, x: HloValue, y: HloValue, *, node: Node) -> HloValue:
    return keeping_nan(out, node.op.lower(), x, y)


def keeping_nan(out: Tape, name: str, x: HloValue, y: HloValue) -> HloValue:
    """With its default options, XLA on a CPU keeps a NaN only if it is on the left."""
    if not x.may_be_nan:
        x, y = y, x
    left, right = out.aligned(x, y)
    result = out.op(name, [left, right])
    if not y.may_be_nan:
        return result
    return out.op("select", [out.compare("NE", right, right), right, result], result.dtype)


@HLO.lowering(*_COMPARISONS)
def order(out: Tape, x: HloValue, y: HloValue, *, node: Node) -> HloValue:
    return out.compare(_COMPARISONS[node.op], x, y)


@HLO.lowering(
    "Equal", "NotEqual", when=lambda *, incompatible_shape_error: incompatible_shape_error
)
def equal(out: Tape, x: HloValue, y: HloValue, *, node: Node) -> HloValue:
    return out.compare("EQ" if node.op == "Equal" else "NE", x, y)


@HLO.lowering("IsFinite")
def is_finite(out: Tape, x: HloValue) -> HloValue:
    return out.op("is_finite", [x], dtypes.BOOL)


@HLO.lowering("SelectV2")
def select(out: Tape, condition: HloValue, then: HloValue, otherwise: HloValue) -> HloValue:
    return out.op("select", out.aligned(condition, then, otherwise), then.dtype)


@HLO.lowering("LeftShift", "RightShift")
def shift(out: Tape, x: HloValue, count: HloValue, *, node: Node) -> HloValue:
    """TensorFlow keeps the count within the width."""
    least, most = out.number(0, x.dtype), out.number(8 * x.dtype.itemsize - 1, x.dtype)
    count = out.op("clamp", [least, count, most], shape=count.shape)
    right = "shift_right_arithmetic" if x.dtype in SIGNED else "shift_right_logical"
    return out.op("shift_left" if node.op == "LeftShift" else right, out.aligned(x, count))


@HLO.lowering("PopulationCount")
def population_count(out: Tape, x: HloValue) -> HloValue:
    return out.convert(out.op("popcnt", [x]), dtypes.UINT8)


@HLO.lowering("Real", "Imag", "ComplexAbs")
def part(out: Tape, z: HloValue, *, Tout: DType, node: Node) -> HloValue:
    return out.op(node.op.removeprefix("Complex").lower(), [z], Tout)


@HLO.lowering("Complex")
def make_complex(out: Tape, real: HloValue, imag: HloValue, *, Tout: DType) -> HloValue:
    return out.op("complex", out.aligned(real, imag), Tout)


def _rounds(x: Fact, *, DstT: DType, Truncate: bool) -> bool:
    narrows = x.dtype is not None and DstT.itemsize < x.dtype.itemsize
    return not (Truncate and narrows and DstT.kind in ("float", "complex"))


@HLO.lowering("Cast", when=_rounds)
def cast(out: Tape, x: HloValue, *, DstT: DType) -> HloValue:
    if x.dtype in COMPLEX and DstT not in COMPLEX:
        x = out.op("real", [x], dtypes.FLOAT32 if x.dtype is dtypes.COMPLEX64 else dtypes.FLOAT64)
    return out.convert(x, DstT)


@HLO.lowering("Bitcast", types=REALS, when=lambda *, type: type in REALS)
def bitcast(out: Tape, x: HloValue, *, type: DType, results: Sequence[Fact]) -> HloValue:
    return out.op("bitcast_convert", [x], type, results[0].shape)


@HLO.lowering("RandomUniform", "RandomStandardNormal")
def draw(out: Tape, sizes: Vector, *, dtype: DType, node: Node) -> HloValue:
    kind = "UNIFORM" if node.op == "RandomUniform" else "NORMAL"
    inputs = [out.number(0, dtype), out.number(1, dtype), out.number(sizes, dtypes.INT64)]
    return out.op(
        "rng", inputs, shape=sizes, rng_distribution=f"#stablehlo<rng_distribution {kind}>"
    )
