"""A caller's value as the tensor that a graph expects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError, printable
from pbconv.base.shapes import Shape
from pbconv.graph.attrs import read_only


def to_tensor(value: Any, name: str, dtype: DType, shape: Shape) -> Array:
    """Floats may be rounded to the input's precision; any other change of value is refused."""
    if dtype.kind == "handle":
        raise UnsupportedError(printable(f"cannot feed {name}: it is a {dtype}, not an array"))
    try:
        array = converted(value, dtype)
    except ValueError as error:
        raise PbconvError(printable(f"input {name} must be {dtype}: {error}")) from None
    if not shapes.compatible(array.shape, shape):
        hint = "; add a batch dimension" if shapes.compatible((1, *array.shape), shape) else ""
        raise PbconvError(
            f"input {printable(name)} must have shape {shapes.show(shape)}, "
            f"but has {shapes.show(array.shape)}{hint}"
        )
    return read_only(array)


def converted(value: Any, dtype: DType) -> Array:
    """Or a ValueError that says what is in the way."""
    if dtype is dtypes.STRING:
        return _strings(value)
    array = np.asarray(value)
    if _may_have_lost_digits(value, array, dtype):
        return _integers(value, dtype)
    return array if array.dtype == dtype.numpy else _cast(array, dtype)


def dtype_of(value: Any, name: str) -> DType:
    """For feeding the output of an op that pbconv does not know."""
    try:
        return dtypes.from_numpy(np.asarray(value).dtype)
    except ValueError as error:
        raise PbconvError(printable(f"input {name} is not an array: {error}")) from None


def _strings(value: Any) -> Array:
    array = np.array(value, object)
    flat = array.reshape(-1)
    if set(map(type, flat.tolist())) <= {bytes}:
        return array
    for index, item in enumerate(flat):
        if not isinstance(item, str | bytes):
            raise ValueError(f"it holds {type(item).__name__} values, not str or bytes")
        flat[index] = item.encode() if isinstance(item, str) else bytes(item)
    return flat.reshape(array.shape)


def _may_have_lost_digits(value: Any, array: Array, dtype: DType) -> bool:
    """NumPy makes floats of a list that holds a float, or both signed and unsigned integers."""
    if dtype.numpy not in (np.int64, np.uint64) or not isinstance(value, Sequence | int):
        return False
    return array.dtype.kind in "fO"


def _integers(value: Any, dtype: DType) -> Array:
    """Converted one by one, with no common type between."""
    array = np.array(value, object)
    bounds = np.iinfo(dtype.numpy)
    numbers = []
    for item in array.reshape(-1):
        number = item.item() if isinstance(item, np.generic | np.ndarray) else item
        if not isinstance(number, int | float):
            raise ValueError(f"it holds {type(number).__name__} values")
        if not bounds.min <= number <= bounds.max or number != int(number):
            raise ValueError(f"it holds {number}, which that type cannot represent")
        numbers.append(int(number))
    return np.array(numbers, dtype.numpy).reshape(array.shape)


def _cast(array: Array, dtype: DType) -> Array:
    if array.dtype.kind in "OSUTMm" or array.dtype.names:
        raise ValueError(f"it holds {'text' if array.dtype.kind in 'SUT' else array.dtype} values")
    if array.dtype.kind == "c" and dtype.kind != "complex":
        raise ValueError("it holds complex values")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype.numpy)
        if dtype.kind in ("float", "complex"):
            lost = np.isfinite(array) & ~np.isfinite(cast)
        else:
            lost = (cast.astype(array.dtype) != array) | ((cast < 0) != (array < 0))
    if lost.any():
        raise ValueError(f"it holds {array[lost][0]}, which that type cannot represent")
    return cast
