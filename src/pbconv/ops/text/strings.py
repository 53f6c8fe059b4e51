"""Joining, measuring, cutting and recasing strings."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.graph.attrs import show, to_text
from pbconv.kernel.inputs import Ints
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same
from pbconv.ops.math.reductions import reduced

_CHARACTER = re.compile(rb"(?s).[\x80-\xbf]*")
_TRAILING_BYTES = bytes(range(0x80, 0xC0))


def each(function: Callable[[Any], Any], x: Array, dtype: Any = object) -> Array:
    """`function` of each element, in the same shape."""
    items = x.ravel().tolist() if x.dtype.hasobject else x.ravel()
    return np.array(list(map(function, items)), dtype).reshape(x.shape)


def quoted(text: bytes) -> str:
    """A string of the model or its input, short enough for a message."""
    return show(to_text(text[:200]))


def check_text_size(size: int) -> None:
    """Refuse to make strings of that many bytes in all, if it is too many."""
    limits.check_tensor([size], 1)


def _join_rows(rows: Sequence[Sequence[bytes]], separator: bytes) -> Array:
    check_text_size(sum(sum(map(len, row)) + len(row) * len(separator) for row in rows))
    return np.array([separator.join(row) for row in rows], object)


def _joined_shape(inputs: list[Shape]) -> Shape:
    result: Shape = () if all(shape == () for shape in inputs) else None
    for shape in inputs:
        if shape:
            result = shapes.merge(result, shape, "the shapes of inputs that are not scalars")
    return result


@op("StringJoin", shape=_joined_shape)
def string_join(inputs: list[Array], *, separator: bytes) -> Array:
    if not inputs:
        return np.array(b"", object)
    shape = max((item.shape for item in inputs), key=len)
    rows = list(zip(*[np.broadcast_to(item, shape).ravel() for item in inputs]))
    return _join_rows(rows, separator).reshape(shape)


@op("ReduceJoin", shape=reduced)
def reduce_join(x: Array, axes: Ints, *, keep_dims: bool, separator: bytes) -> Array:
    # The first axis listed varies fastest.
    joined = [axis % x.ndim for axis in reversed(axes)]
    kept = [axis for axis in range(x.ndim) if axis not in joined]
    sizes = [math.prod(x.shape[axis] for axis in part) for part in (kept, joined)]
    rows = x.transpose(kept + joined).reshape(sizes).tolist()
    shape: Any = reduced(x.shape, axes, keep_dims=keep_dims)
    result: Array = _join_rows(rows, separator).reshape(shape)
    return result


@op("StringLength", shape=same)
def string_length(x: Array, *, unit: str) -> Array:
    if unit == "BYTE":
        return each(len, x, np.int32)
    return each(lambda text: len(text.translate(None, _TRAILING_BYTES)), x, np.int32)


@op("StringStrip", shape=same)
def string_strip(x: Array) -> Array:
    return each(bytes.strip, x)


def _recased_shape(x: Shape, *, encoding: str) -> Shape:
    if encoding not in ("", "utf-8"):
        raise PbconvError(f"attr encoding must be '' (ASCII) or 'utf-8', but is {show(encoding)}")
    return x


def _as_unicode(change: Callable[[str], str]) -> Callable[[bytes], bytes]:
    # TensorFlow hands ICU a C string, which ends at the first NUL.
    return lambda text: change(text.partition(b"\0")[0].decode(errors="replace")).encode()


@op("StringLower", shape=_recased_shape)
def string_lower(x: Array, *, encoding: str) -> Array:
    return each(_as_unicode(str.lower) if encoding else bytes.lower, x)


@op("StringUpper", shape=_recased_shape)
def string_upper(x: Array, *, encoding: str) -> Array:
    return each(_as_unicode(str.upper) if encoding else bytes.upper, x)


def _substring_shape(x: Shape, pos: Shape, length: Shape) -> Shape:
    pos = shapes.merge(pos, length, "the shapes of pos and len")
    return shapes.broadcast(x, pos)


@op("Substr", shape=_substring_shape)
def substr(x: Array, pos: Array, length: Array, *, unit: str) -> Array:
    def cut(text: bytes, start: int, count: int) -> bytes:
        units = text if unit == "BYTE" else _CHARACTER.findall(text)
        if not -len(units) <= start <= len(units):
            raise PbconvError(f"pos {start} is out of range for the string {quoted(text)}")
        if unit != "BYTE" and start < 0 and count < 0:
            raise PbconvError(f"counting characters, pos {start} needs a len of 0 or more")
        if start < 0:
            start += len(units)
        if count < 0:
            count = len(units) if unit == "BYTE" else 0
        part = units[start : start + count]
        return part if isinstance(part, bytes) else b"".join(part)

    x, pos, length = np.broadcast_arrays(x, pos, length)
    parts = map(cut, x.ravel(), pos.ravel().tolist(), length.ravel().tolist())
    return np.array(list(parts), object).reshape(x.shape)
