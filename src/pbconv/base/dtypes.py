"""TensorFlow's element types, and the NumPy types that hold them."""

from __future__ import annotations

from functools import cache, cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pbconv.base.errors import PbconvError

Array = NDArray[Any]
Kind = Literal["float", "complex", "int", "uint", "bool", "quantized", "string", "handle", "bad"]
REF_OFFSET = 100


class DType:
    """One element type. There is one object for each, so compare with `is`."""

    def __init__(self, enum: int, name: str, kind: Kind, itemsize: int, storage: str = "") -> None:
        self.enum = enum
        self.name = name
        self.kind = kind
        self.itemsize = itemsize
        self._storage = storage or name

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.kind == "bad":
            raise PbconvError(f"{self.name} is not a type that tensors can have")
        if self._storage != "ml_dtypes":
            return np.dtype(self._storage)
        import ml_dtypes  # Takes longer to import than all the rest.

        scalar: type[np.generic] = getattr(ml_dtypes, self.name)
        return np.dtype(scalar)

    @property
    def stored(self) -> DType:
        """The plain integer that holds a quantized type, or else the type itself."""
        return from_numpy(self.numpy) if self.kind == "quantized" else self

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def is_narrow_float(self) -> bool:
        return self.kind == "float" and self.itemsize < 4

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return from_enum, (self.enum,)


FLOAT32 = DType(1, "float32", "float", 4)
FLOAT64 = DType(2, "float64", "float", 8)
INT32 = DType(3, "int32", "int", 4)
UINT8 = DType(4, "uint8", "uint", 1)
INT16 = DType(5, "int16", "int", 2)
INT8 = DType(6, "int8", "int", 1)
STRING = DType(7, "string", "string", 8, "object")
COMPLEX64 = DType(8, "complex64", "complex", 8)
INT64 = DType(9, "int64", "int", 8)
BOOL = DType(10, "bool", "bool", 1)
QINT8 = DType(11, "qint8", "quantized", 1, "int8")
QUINT8 = DType(12, "quint8", "quantized", 1, "uint8")
QINT32 = DType(13, "qint32", "quantized", 4, "int32")
BFLOAT16 = DType(14, "bfloat16", "float", 2, "ml_dtypes")
QINT16 = DType(15, "qint16", "quantized", 2, "int16")
QUINT16 = DType(16, "quint16", "quantized", 2, "uint16")
UINT16 = DType(17, "uint16", "uint", 2)
COMPLEX128 = DType(18, "complex128", "complex", 16)
FLOAT16 = DType(19, "float16", "float", 2)
RESOURCE = DType(20, "resource", "handle", 8, "object")
VARIANT = DType(21, "variant", "handle", 8, "object")
UINT32 = DType(22, "uint32", "uint", 4)
UINT64 = DType(23, "uint64", "uint", 8)

ALL = (
    *[value for value in list(globals().values()) if isinstance(value, DType)],
    DType(24, "float8_e5m2", "float", 1, "ml_dtypes"),
    DType(25, "float8_e4m3fn", "float", 1, "ml_dtypes"),
    DType(26, "float8_e4m3fnuz", "float", 1, "ml_dtypes"),
    DType(27, "float8_e4m3b11fnuz", "float", 1, "ml_dtypes"),
    DType(28, "float8_e5m2fnuz", "float", 1, "ml_dtypes"),
    DType(29, "int4", "int", 1, "ml_dtypes"),
    DType(30, "uint4", "uint", 1, "ml_dtypes"),
    DType(31, "int2", "int", 1, "ml_dtypes"),
    DType(32, "uint2", "uint", 1, "ml_dtypes"),
    DType(33, "float4_e2m1fn", "float", 1, "ml_dtypes"),
)
BY_NAME = {dtype.name: dtype for dtype in ALL}
_BY_ENUM = {dtype.enum: dtype for dtype in ALL}


def from_enum(enum: int) -> DType:
    """The type for a DataType number. Reference types and unknown numbers have the kind "bad"."""
    return _BY_ENUM.get(enum) or _bad(enum)


def without_ref(enum: int) -> DType:
    """As `from_enum`, where a reference type stands for the type it refers to."""
    return _BY_ENUM.get(enum - REF_OFFSET) or from_enum(enum)


@cache
def _bad(enum: int) -> DType:
    base = _BY_ENUM.get(enum - REF_OFFSET)
    name = f"{base}_ref" if base else f"type number {enum}" if enum else "DT_INVALID"
    return DType(enum, name, "bad", 1)


@cache
def from_numpy(dtype: np.dtype[Any]) -> DType:
    """The type that an array of `dtype` most plainly is: never quantized, never a handle."""
    if dtype.kind in "OSUT":
        return STRING
    if dtype.name not in BY_NAME:
        raise PbconvError(f"TensorFlow has no type like NumPy's {dtype}")
    return BY_NAME[dtype.name]


def in_numpy_type(array: Array) -> Array:
    """The same values in one of NumPy's own types, where they are in one of ml_dtypes'."""
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
