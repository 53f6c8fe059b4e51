"""Ops on single elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import BOOL, FLOAT32, INT32, DType
from pbconv.exporters.tflite.tape import (
    FLOAT,
    LITE,
    MOVABLE,
    NUMBERS,
    LiteTensor,
    Tape,
    rank_of,
    up_to,
)
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.rewrite.builder import require

_WORDS = (FLOAT32, INT32)
_CASTABLE = (
    *MOVABLE,
    dtypes.UINT16,
    dtypes.UINT32,
    dtypes.FLOAT16,
    dtypes.BFLOAT16,
    dtypes.FLOAT64,
)

LITE.same(FLOAT, Ceil="CEIL", Floor="FLOOR", Round="ROUND", Exp="EXP", Log="LOG", Sqrt="SQRT")
# Rsqrt is decomposed, and idioms.py restores it where that is safe.
LITE.same(FLOAT, Square="SQUARE", Sin="SIN", Cos="COS", Tanh="TANH", Elu="ELU")
LITE.same(FLOAT, Sigmoid="LOGISTIC", Relu="RELU", Relu6="RELU6", LogSoftmax="LOG_SOFTMAX")
LITE.same(_WORDS, Abs="ABS")
LITE.same(NUMBERS, Neg="NEG")
LITE.same(LogicalNot="LOGICAL_NOT")


def _broadcasts_up_to(rank: int) -> Callable[..., bool]:
    def fits(*operands: Fact, incompatible_shape_error: bool = True) -> bool:
        alike = len({x.shape for x in operands}) == 1 and shapes.is_static(operands[0].shape)
        within = max(map(rank_of, operands)) <= rank
        require(alike or within, f"its kernel broadcasts ranks up to {rank}")
        return incompatible_shape_error

    return fits


def _binary(types: Sequence[DType], rank: int, result: DType | None = None, **names: str) -> None:
    def write(out: Tape, x: LiteTensor, y: LiteTensor, *, node: Node) -> LiteTensor:
        return out.op(names[node.op], [x, y], result)

    LITE.lowering(*names, types=types, when=_broadcasts_up_to(rank))(write)


_binary(NUMBERS, 5, AddV2="ADD", Sub="SUB", Maximum="MAXIMUM", Minimum="MINIMUM")
_binary(FLOAT, 5, Mul="MUL", RealDiv="DIV")
_binary([INT32, dtypes.INT64], 4, Mul="MUL")
_binary([INT32], 5, TruncateDiv="DIV")
_binary([INT32], 4, FloorDiv="FLOOR_DIV")
_binary(_WORDS, 4, Pow="POW", SquaredDifference="SQUARED_DIFFERENCE")
_binary([INT32, dtypes.UINT32], 4, BitwiseXor="BITWISE_XOR")
_binary(NUMBERS, 4, BOOL, Less="LESS", LessEqual="LESS_EQUAL")
_binary(NUMBERS, 4, BOOL, Greater="GREATER", GreaterEqual="GREATER_EQUAL")
_binary([*NUMBERS, BOOL, dtypes.STRING], 4, BOOL, Equal="EQUAL", NotEqual="NOT_EQUAL")
_binary([BOOL], 4, LogicalAnd="LOGICAL_AND", LogicalOr="LOGICAL_OR")


@LITE.lowering("FloorMod", types=NUMBERS, when=up_to(4))
def floor_remainder(out: Tape, x: LiteTensor, y: LiteTensor) -> LiteTensor:
    """The least integer modulo -1 would end the process, and anything modulo 1 is as much zero."""
    if y.dtype.is_integer and (y.data is None or (y.data == -1).any()):
        minus_one, one = (LiteTensor.of(np.array(number, y.dtype.numpy)) for number in (-1, 1))
        y = out.op("SELECT_V2", [out.op("EQUAL", [y, minus_one], BOOL), one, y], y.dtype)
    return out.op("FLOOR_MOD", [x, y])


@LITE.lowering("Atan2", types=[FLOAT32, dtypes.FLOAT64])
def atan2(out: Tape, y: LiteTensor, x: LiteTensor, *, results: Sequence[Fact]) -> LiteTensor:
    """The kernel does not broadcast."""
    made = out.new(results[0])
    if shapes.is_static(made.shape):
        sizes = out.ints(made.shape)
    elif not x.rank or not y.rank:
        sizes = out.sizes(x if x.rank else y)
    else:
        sizes = out.op("BROADCAST_ARGS", [out.sizes(y), out.sizes(x)], shape=(made.rank,))
    operands = [
        z
        if z.shape == made.shape and None not in z.shape
        else out.op("BROADCAST_TO", [z, sizes], shape=made.shape)
        for z in (y, x)
    ]
    return out.op("ATAN2", operands)


@LITE.lowering("SelectV2", types=MOVABLE, when=_broadcasts_up_to(5))
def select(out: Tape, condition: LiteTensor, then: LiteTensor, otherwise: LiteTensor) -> LiteTensor:
    return out.op("SELECT_V2", [condition, then, otherwise], then.dtype)


@LITE.lowering("LeakyRelu", types=FLOAT)
def leaky_relu(out: Tape, x: LiteTensor, *, alpha: float) -> LiteTensor:
    return out.op("LEAKY_RELU", [x], alpha=alpha)


@LITE.lowering("_Gelu", types=FLOAT)
def gelu(out: Tape, x: LiteTensor, *, approximate: bool) -> LiteTensor:
    return out.op("GELU", [x], approximate=approximate)


@LITE.lowering("_PRelu", types=FLOAT, when=lambda x, alpha: rank_of(x) <= 4 and rank_of(alpha) > 0)
def prelu(out: Tape, x: LiteTensor, alpha: LiteTensor) -> LiteTensor:
    return out.op("PRELU", [x, alpha])


@LITE.lowering("Softmax", types=FLOAT)
def softmax(out: Tape, x: LiteTensor) -> LiteTensor:
    return out.op("SOFTMAX", [x], beta=1.0)


def _is_castable(*, SrcT: DType, DstT: DType, Truncate: bool) -> bool:
    is_truncated = Truncate and DstT.kind == "float" and DstT.itemsize < SrcT.itemsize
    return {SrcT.stored, DstT.stored} <= {*_CASTABLE} and not is_truncated


@LITE.lowering("Cast", when=_is_castable)
def cast(out: Tape, x: LiteTensor, *, DstT: DType) -> LiteTensor:
    """TensorFlow saturates on the way from a float to 8 or 16 bits, and this kernel does not."""
    dtype = DstT.stored
    if x.dtype.kind == "float" and dtype.is_integer and dtype.itemsize <= 2:
        span, x = np.iinfo(dtype.numpy), out.cast(x, FLOAT32)
        for name, bound in (("MAXIMUM", span.min), ("MINIMUM", span.max)):
            x = out.op(name, [x, LiteTensor.of(np.array(bound, np.float32))])
    return out.cast(x, dtype)


@LITE.lowering("Bitcast")
def bitcast(out: Tape, x: LiteTensor, *, type: DType) -> LiteTensor:
    return out.op("BITCAST", [x], type.stored)


@LITE.lowering("Real", "Imag", "ComplexAbs")
def part(out: Tape, z: LiteTensor, *, Tout: DType, node: Node) -> LiteTensor:
    return out.op("COMPLEX_ABS" if node.op == "ComplexAbs" else node.op.upper(), [z], Tout)


@LITE.lowering("RandomUniform", "RandomStandardNormal", when=lambda *, dtype: dtype is FLOAT32)
def draw(out: Tape, sizes: LiteTensor, *, seed: int, seed2: int, node: Node) -> LiteTensor:
    name = "RANDOM_UNIFORM" if node.op == "RandomUniform" else "RANDOM_STANDARD_NORMAL"
    return out.op(name, [out.indices(sizes)], FLOAT32, seed=seed, seed2=seed2)
