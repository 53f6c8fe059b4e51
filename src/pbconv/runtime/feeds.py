"""A caller's value as the tensor that a graph expects."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.base.shapes import Shape
from pbconv.graph.attrs import read_only


def to_tensor(value: Any, name: str, dtype: DType, shape: Shape) -> Array:
    """Floats may be rounded to the input's precision; any other change of value is refused."""
    try:
        if dtype is dtypes.STRING:
            array = _strings(value)
        elif dtype.kind == "handle":
            raise UnsupportedError(printable(f"cannot feed {name}: it is a {dtype}, not an array"))
        else:
            array = np.asarray(value)
            if array.dtype != dtype.numpy:
                array = _converted(array, dtype)
    except ValueError as error:
        raise PbconvError(printable(f"input {name} must be {dtype}: {error}")) from None
    if not shapes.compatible(array.shape, shape):
        hint = "; add a batch dimension" if shapes.compatible((1, *array.shape), shape) else ""
        raise PbconvError(
            f"input {printable(name)} must have shape {shapes.show(shape)}, "
            f"but has {shapes.show(array.shape)}{hint}"
        )
    return read_only(array)


def dtype_of(value: Any, name: str) -> DType:
    """For feeding the output of an op that pbconv does not know."""
    try:
        return dtypes.from_numpy(np.asarray(value).dtype)
    except ValueError as error:
        raise PbconvError(printable(f"input {name} is not an array: {error}")) from None


def _strings(value: Any) -> Array:
    array = np.array(value, object)
    flat = array.reshape(-1)
    for index, item in enumerate(flat):
        if not isinstance(item, str | bytes):
            raise ValueError(f"it holds {type(item).__name__} values, not str or bytes")
        flat[index] = item.encode() if isinstance(item, str) else bytes(item)
    return flat.reshape(array.shape)


def _converted(array: Array, dtype: DType) -> Array:
    if array.dtype.kind in "OSUTMm" or array.dtype.names:
        raise ValueError(f"it holds {'text' if array.dtype.kind in 'SUT' else array.dtype} values")
    if array.dtype.kind == "c" and dtype.kind != "complex":
        raise ValueError("it holds complex values")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype.numpy)
        if dtype.kind in ("float", "complex"):
            lost = np.isfinite(array) & ~np.isfinite(converted)
        else:
            lost = (converted.astype(array.dtype) != array) | ((converted < 0) != (array < 0))
    if lost.any():
        raise ValueError(f"it holds {array[lost].flat[0]}, which that type cannot represent")
    return converted
