"""Tensors made from a shape and a few values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Ints, PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.kernel.rules import requested_shape, same


def zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """Like `np.zeros`, where the zero of strings is the empty one."""
    return np.full(shape, b"", object) if dtype.kind == "O" else np.zeros(shape, dtype)


def _filled(dims: PartialInts, value: Shape) -> Shape:
    if not shapes.compatible(value, (1,)):
        shapes.with_rank(value, 0, "the value")
    return shapes.non_negative(dims, "dims")


@op("Fill", shape=_filled, moves=[1])
def fill(dims: Ints, value: Array) -> Array:
    result = np.empty(dims, value.dtype)
    result[...] = value
    return result


@op("Empty", shape=requested_shape, ignores=["init"])
def empty(shape: Vector, *, dtype: DType) -> Array:
    return zeros(shape, dtype.numpy)


def _zeros_fact(x: Fact) -> Fact:
    return Fact(x.dtype, x.shape, content=x.content and x.content.without_value())


@op("ZerosLike", shape=_zeros_fact)
def zeros_like(x: Array, *, T: DType) -> Any:
    if T.kind != "handle":
        return zeros(x.shape, x.dtype)
    if x.ndim or not hasattr(x.item(), "zeros_like"):
        raise UnsupportedError(f"of the tensors of type {T}, only a single TensorList has zeros")
    return x.item().zeros_like()


@op("OnesLike", shape=same)
def ones_like(x: Array) -> Array:
    return np.ones(x.shape, x.dtype)


def _range_length(first: Array, end: Array, step: Array) -> int:
    for name, value in (("start", first), ("limit", end), ("delta", step)):
        if value.shape not in ((), (1,)):
            raise PbconvError(f"{name} must be a scalar, but has shape {list(value.shape)}")
    start, limit, delta = first.item(), end.item(), step.item()
    if delta == 0 or not (start <= limit if delta > 0 else start >= limit):
        raise PbconvError(f"steps of {delta} do not lead from {start} to {limit}")
    if first.dtype.kind in "iu":
        return int(-((start - limit) // delta))
    # The rounding of the tensors' own type decides whether the last element is there.
    with np.errstate(all="ignore"):
        steps = abs(float(((end - first) / step).item()))
    if not math.isfinite(steps):
        raise PbconvError(f"the range from {start} to {limit} by {delta} has no end")
    return math.ceil(steps)


def _range_shape(start: Array | None, limit: Array | None, delta: Array | None) -> Shape:
    if start is None or limit is None or delta is None:
        return (None,)
    return (_range_length(start, limit, delta),)


@op("Range", shape=_range_shape)
def arange(start: Array, limit: Array, delta: Array) -> Array:
    steps = np.arange(_range_length(start, limit, delta)).astype(start.dtype)
    values: Array = start + steps * delta
    return values


def _spaced(start: float | None, stop: float | None, num: int | None) -> Shape:
    if num is not None and num <= 0:
        raise PbconvError(f"num must be positive, but is {num}")
    return (num,)


@op("LinSpace", shape=_spaced, widen=True)
def linspace(start: Array, stop: Array, num: int) -> Array:
    if num == 1:
        return start.reshape(1)
    step = (stop - start) / start.dtype.type(num - 1)
    values: Array = start + step * np.arange(num, dtype=start.dtype)
    values[-1] = stop
    return values


def _one_hot_shape(indices: Shape, depth: int | None, on: Shape, off: Shape, *, axis: int) -> Shape:
    shapes.with_rank(on, 0, "on_value")
    shapes.with_rank(off, 0, "off_value")
    shapes.non_negative((depth,), "depth")
    if indices is None:
        return None
    if not -1 <= axis <= len(indices):
        raise PbconvError(f"axis must be in [-1, {len(indices)}], but is {axis}")
    at = axis % (len(indices) + 1)
    return (*indices[:at], depth, *indices[at:])


@op("OneHot", shape=_one_hot_shape)
def one_hot(indices: Array, depth: int, on: Array, off: Array, *, axis: int) -> Array:
    at = axis % (indices.ndim + 1)
    before, after = indices.shape[:at], indices.shape[at:]
    flat = indices.reshape(math.prod(before), math.prod(after)).astype(np.int64)
    result = fill((len(flat), depth, flat.shape[1]), off)
    rows, columns = np.nonzero((flat >= 0) & (flat < depth))
    result[rows, flat[rows, columns], columns] = on
    return result.reshape((*before, depth, *after))
