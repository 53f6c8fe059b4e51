"""Reductions and running totals over axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pbconv import shapes
from pbconv.dtypes import Array, DType
from pbconv.errors import PbconvError
from pbconv.ops.arithmetic import divide
from pbconv.ops.inputs import Ints
from pbconv.ops.registry import op
from pbconv.ops.rules import scalar
from pbconv.shapes import Ranked, Shape


def reduced(x: Ranked, axes: Ints | None, *, keep_dims: bool) -> Shape:
    if axes is None:
        return shapes.unknown(len(x)) if keep_dims else None
    chosen = {shapes.axis_index(axis, len(x)) for axis in axes}
    if len(chosen) < len(axes):
        raise PbconvError(f"the axes must differ from one another, but are {list(axes)}")
    if keep_dims:
        return tuple(1 if axis in chosen else dim for axis, dim in enumerate(x))
    return tuple(dim for axis, dim in enumerate(x) if axis not in chosen)


def _reducer(name: str, combine: np.ufunc) -> None:
    @op(name, shape=reduced, widen=True)
    def kernel(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
        return combine.reduce(x, axes, x.dtype, keepdims=keep_dims)


_reducer("Sum", np.add)
_reducer("Prod", np.multiply)
_reducer("All", np.logical_and)
_reducer("Any", np.logical_or)


def _extremes(x: Array) -> tuple[Any, Any]:
    if x.dtype.kind == "f":
        return -np.inf, np.inf
    return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max


@op("Max", shape=reduced, widen=True)
def reduce_max(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    return np.maximum.reduce(x, axes, keepdims=keep_dims, initial=_extremes(x)[0])


@op("Min", shape=reduced, widen=True)
def reduce_min(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    return np.minimum.reduce(x, axes, keepdims=keep_dims, initial=_extremes(x)[1])


@op("Mean", shape=reduced, widen=True)
def reduce_mean(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    count = math.prod([x.shape[axis] for axis in axes])
    if x.dtype.kind not in "iu":
        return np.add.reduce(x, axes, keepdims=keep_dims) / count
    total = np.add.reduce(x, axes, f"{x.dtype.kind}8", keepdims=keep_dims)
    return divide(total, np.array(max(count, 1), total.dtype)).astype(x.dtype)


@op("EuclideanNorm", shape=reduced, widen=True)
def euclidean_norm(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    total = np.add.reduce(x * x.conj(), axes, x.dtype, keepdims=keep_dims)
    return np.sqrt(total, dtype=np.float64 if x.dtype.kind in "iu" else None).astype(x.dtype)


@op("L2Loss", shape=scalar, widen=True)
def l2_loss(x: Array) -> Any:
    return np.square(x).sum() / 2


def _searched(x: Ranked, axis: int | None) -> Shape:
    shapes.min_rank(x, 1, "the input")
    if axis is None:
        return shapes.unknown(len(x) - 1)
    axis = shapes.axis_index(axis, len(x))
    if x[axis] == 0:
        raise PbconvError(f"axis {axis} must not be empty, but the shape is {shapes.show(x)}")
    return x[:axis] + x[axis + 1 :]


def _without_nan(x: Array, stand_in: float) -> Array:
    """TensorFlow's search passes over NaN, where NumPy's stops at it."""
    if x.dtype.kind == "f" and (is_nan := np.isnan(x)).any():
        return np.where(is_nan, stand_in, x)
    return x


@op("ArgMax", shape=_searched, widen=True)
def arg_max(x: Array, axis: int, *, output_type: DType) -> Any:
    return _without_nan(x, -np.inf).argmax(axis).astype(output_type.numpy, copy=False)


@op("ArgMin", shape=_searched, widen=True)
def arg_min(x: Array, axis: int, *, output_type: DType) -> Any:
    return _without_nan(x, np.inf).argmin(axis).astype(output_type.numpy, copy=False)


def _scanned(x: Ranked, axis: int | None) -> Shape:
    if axis is not None:
        shapes.axis_index(axis, len(x))
    return x


def _scanner(name: str, combine: np.ufunc, start: float) -> None:
    @op(name, shape=_scanned, widen=True)
    def kernel(x: Array, axis: int, *, exclusive: bool, reverse: bool) -> Array:
        result = np.empty(x.shape, x.dtype)
        step = -1 if reverse else 1
        source, target = x.swapaxes(0, axis)[::step], result.swapaxes(0, axis)[::step]
        if exclusive:
            target[:1] = start
            source, target = source[:-1], target[1:]
        combine.accumulate(source, 0, x.dtype, target)
        return result


_scanner("Cumsum", np.add, 0)
_scanner("Cumprod", np.multiply, 1)
_scanner("CumulativeLogsumexp", np.logaddexp, -np.inf)
