"""Which types ONNX Runtime computes in, and what stands in for the others.

An op that is not listed takes every type. The lists hold from ONNX Runtime 1.23 on.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cache

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.base.errors import UnsupportedError

# The numbers of TensorProto.DataType.
_ELEMENT_TYPES = {
    **{"float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7},
    **{"string": 8, "bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13},
    "bfloat16": 16,
}
_OPS_BY_TYPES = {
    "float32": """
        Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cosh Det Elu Erf GRU Gelu
        GlobalAveragePool GlobalMaxPool HardSigmoid LRN LSTM LeakyRelu NonMaxSuppression PRelu
        Resize Selu Sinh Softplus Softsign Tan
    """,
    "float32 float64": """
        BatchNormalization Ceil Cos DFT DepthToSpace Exp Floor Gemm IsInf IsNaN LayerNormalization
        Log LogSoftmax Pow Reciprocal ReduceL1 ReduceMean Relu Round Sigmoid Sin Softmax
        SpaceToDepth Sqrt Tanh
    """,
    "float32 float64 int8 uint8": "MaxPool",
    "float32 float64 int32": "ArgMax ArgMin",
    "float32 float64 int64 string": "Unique",
    "float32 float64 int32 int64": """
        Abs Add Clip CumSum Div Einsum Greater GreaterOrEqual Less LessOrEqual MatMul Max Min Mod
        Mul Neg Range ReduceMax ReduceMin ReduceProd ReduceSum Sign Sub TopK
    """,
    "float32 float64 int32 int64 bool string": "Equal",
    "float32 float64 int32 int64 bool int8 uint8": "Pad",
    "float32 float64 int32 int64 string": "SplitToSequence",
    "float32 float64 int32 int64 string uint8": "Where",
    "float32 float64 int32 int64 string bool int8 int16 uint8 uint16 uint32 uint64": "Tile",
    "uint32 uint64": "BitShift",
    " ".join(_ELEMENT_TYPES.keys() - {"bfloat16"}): "Expand",
    " ".join(_ELEMENT_TYPES.keys() - {"bfloat16", "float16"}): "Size",
}
KERNEL_TYPES = {
    op: frozenset(dtypes.BY_NAME[name] for name in types.split())
    for types, ops in _OPS_BY_TYPES.items()
    for op in ops.split()
}

# These only choose among their inputs, so floats that hold every value can stand in for integers.
_CHOOSING = frozenset(["ArgMax", "ArgMin", "DepthToSpace", "MaxPool", "SpaceToDepth"])
# These give the same bits whether the top one is a sign or not.
_BLIND_TO_SIGN = frozenset(
    """
    Add CumSum Einsum Equal MatMul Mul Neg Pad SplitToSequence Sub Unique Where
    """.split()  # noqa: SIM905
)


@cache
def computing_type(op: str, dtype: DType) -> DType:
    """The type in which ONNX Runtime computes `op` for operands of `dtype`, with nothing lost."""
    taken = KERNEL_TYPES.get(op)
    if taken is None or dtype in taken:
        return dtype
    for candidate in _stand_ins(op, dtype):
        if candidate in taken:
            return candidate
    raise UnsupportedError(f"ONNX Runtime has no {op} for {dtype}, nor for a wider type")


def _stand_ins(op: str, dtype: DType) -> list[DType]:
    if dtype.is_narrow_float:
        return [dtypes.FLOAT32]
    if dtype.kind not in ("int", "uint", "bool"):
        return []
    found = []
    if dtype.itemsize < 4:
        found += [dtypes.INT32, dtypes.UINT32] if dtype.kind == "uint" else [dtypes.INT32]
    if dtype.itemsize < 8 or op in _BLIND_TO_SIGN:
        found.append(dtypes.INT64)
    if op in _CHOOSING and dtype.itemsize < 8:
        found.append(dtypes.FLOAT32 if dtype.itemsize < 4 else dtypes.FLOAT64)
    return found


def stored_type(dtype: DType) -> DType:
    """The type of the ONNX tensor that holds one of TensorFlow's."""
    if dtype.stored.name not in _ELEMENT_TYPES:
        raise UnsupportedError(f"ONNX Runtime has no tensors of {dtype}")
    return dtype.stored


def element_type(dtype: DType) -> int:
    return _ELEMENT_TYPES[stored_type(dtype).name]


@cache
def computable(*ops: str) -> frozenset[DType]:
    """The types for which all of `ops` can be written."""
    found = set()
    for dtype in map(dtypes.BY_NAME.__getitem__, _ELEMENT_TYPES):
        with suppress(UnsupportedError):
            for op in ops:
                computing_type(op, dtype)
            found.add(dtype)
    return frozenset(found)
