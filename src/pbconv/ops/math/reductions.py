"""Reductions and running totals over axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel import costs
from pbconv.kernel.inputs import Ints
from pbconv.kernel.registry import op
from pbconv.kernel.rules import scalar
from pbconv.ops.math.arithmetic import divide
from pbconv.ops.math.totals import LONG_RUN, total, wide_type

_SCANNED_AT_ONCE = 2**20


def reduced(x: Ranked, axes: Ints | None, *, keep_dims: bool) -> Shape:
    if axes is None:
        return shapes.unknown(len(x)) if keep_dims else None
    chosen = {shapes.axis_index(axis, len(x)) for axis in axes}
    if len(chosen) < len(axes):
        raise PbconvError(f"the axes must differ from one another, but are {list(axes)}")
    if keep_dims:
        return tuple(1 if axis in chosen else dim for axis, dim in enumerate(x))
    return tuple(dim for axis, dim in enumerate(x) if axis not in chosen)


@op("Sum", shape=reduced, widen=True, over_axes=True, cost=costs.per_input(1))
def reduce_sum(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    return total(x, axes, keep_dims)


@op("Mean", shape=reduced, widen=True, over_axes=True, cost=costs.per_input(1))
def reduce_mean(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    count = math.prod([x.shape[axis] for axis in axes])
    if x.dtype.kind != "f":
        count = max(count, 1)  # Only for real floats is the mean of nothing NaN.
    if x.dtype.kind in "fc":
        return total(x, axes, keep_dims) / count
    sums = np.asarray(x.sum(axes, np.dtype(f"{x.dtype.kind}8"), keepdims=keep_dims))
    return divide(sums, np.array(count, sums.dtype)).astype(x.dtype)


@op("Prod", shape=reduced, widen=True, over_axes=True, cost=costs.per_input(1))
def reduce_prod(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    if math.prod([x.shape[axis] for axis in axes]) > LONG_RUN:
        return x.prod(axes, wide_type(x), keepdims=keep_dims).astype(x.dtype)
    return x.prod(axes, x.dtype, keepdims=keep_dims)


@op("All", shape=reduced, over_axes=True)
def reduce_all(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    return x.all(axes, keepdims=keep_dims)


@op("Any", shape=reduced, over_axes=True)
def reduce_any(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    return x.any(axes, keepdims=keep_dims)


@op("Max", shape=reduced, widen=True, over_axes=True, cost=costs.per_input(1))
def reduce_max(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return np.max(x, axes, keepdims=keep_dims, initial=lowest)


@op("Min", shape=reduced, widen=True, over_axes=True, cost=costs.per_input(1))
def reduce_min(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    highest = np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max
    return np.min(x, axes, keepdims=keep_dims, initial=highest)


@op("EuclideanNorm", shape=reduced, widen=True, over_axes=True, cost=costs.per_input(2))
def euclidean_norm(x: Array, axes: Ints, *, keep_dims: bool) -> Any:
    squares = total(x * x.conj(), axes, keep_dims)
    return np.sqrt(squares, dtype=np.float64 if x.dtype.kind in "iu" else None).astype(x.dtype)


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


@op("ArgMax", shape=_searched, widen=True, over_axes=True, cost=costs.per_input(1))
def arg_max(x: Array, axis: int, *, output_type: DType) -> Any:
    return _without_nan(x, -np.inf).argmax(axis).astype(output_type.numpy, copy=False)


@op("ArgMin", shape=_searched, widen=True, over_axes=True, cost=costs.per_input(1))
def arg_min(x: Array, axis: int, *, output_type: DType) -> Any:
    return _without_nan(x, np.inf).argmin(axis).astype(output_type.numpy, copy=False)


def _scanned(x: Ranked, axis: int | None) -> Shape:
    if axis is not None:
        shapes.axis_index(axis, len(x))
    return x


def _scan_widely(combine: np.ufunc, source: Array, target: Array) -> None:
    """In double precision, a block of rows at a time."""
    rows = max(_SCANNED_AT_ONCE // source[0].size, 1)
    carried = None
    for start in range(0, len(source), rows):
        block = source[start : start + rows].astype(wide_type(source))
        if carried is not None:
            block[0] = combine(carried, block[0])
        target[start : start + rows] = combine.accumulate(block, 0, out=block)
        carried = block[-1]


def _scanner(name: str, combine: np.ufunc, start: float, widen: bool = False) -> None:
    @op(name, shape=_scanned, widen=widen, over_axes=True, cost=costs.per_input(1))
    def kernel(x: Array, axis: int, *, exclusive: bool, reverse: bool) -> Array:
        result = np.empty(x.shape, x.dtype)
        step = -1 if reverse else 1
        source, target = x.swapaxes(0, axis)[::step], result.swapaxes(0, axis)[::step]
        if exclusive:
            target[:1] = start
            source, target = source[:-1], target[1:]
        if len(source) > LONG_RUN and x.size and wide_type(x) != x.dtype:
            _scan_widely(combine, source, target)
        else:
            combine.accumulate(source, 0, x.dtype, target)
        return result


# On a short axis every step of these two is rounded to the type, however narrow, as in TensorFlow.
_scanner("Cumsum", np.add, 0)
_scanner("Cumprod", np.multiply, 1)
_scanner("CumulativeLogsumexp", np.logaddexp, -np.inf, widen=True)
