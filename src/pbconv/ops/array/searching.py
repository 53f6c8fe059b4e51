"""Finding elements: those that are true, distinct, or missing from another list."""

from __future__ import annotations

import math

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.inputs import Vector
from pbconv.kernel.registry import op
from pbconv.ops.array.gathering import check_indices

_MOST_HASHED_NUMBERS = 1024  # Sorting is quicker for more.


def _coordinates(x: Shape) -> Shape:
    shapes.min_rank(x, 1, "the condition")
    return None, None if x is None else len(x)


@op("Where", shape=_coordinates, widen=True)
def where(x: Array) -> Array:
    limits.check_tensor((int(np.count_nonzero(x)), x.ndim), 8)
    return np.array(x.nonzero()).T


def _labels(values: Array) -> Array:
    """For each element of a vector, a number that only those equal to it share. NaNs differ."""
    if values.dtype.kind == "O":
        seen: dict[bytes, int] = {}
        return np.array([seen.setdefault(item, len(seen)) for item in values.tolist()], np.intp)
    if values.dtype.kind not in "biuc":
        values = values.astype(np.float64)
    return np.unique(values, return_inverse=True, equal_nan=False)[1]


def _distinct(x: Shape, axes: Vector | None = ()) -> list[Shape]:
    if axes == ():
        x, axes = shapes.with_rank(x, 1, "without an axis, the input"), (0,)
    if axes is not None and len(axes) > 1:
        raise PbconvError(f"there may be at most one axis, but there are {list(axes)}")
    if x is None or axes is None:
        return [None if x is None else shapes.unknown(len(x)), (None,)]
    at = shapes.axis_index(axes[0], len(x))
    return [(*x[:at], None, *x[at + 1 :]), (x[at],)]


def _distinct_and_counts(x: Shape, axes: Vector | None = ()) -> list[Shape]:
    return [*_distinct(x, axes), (None,)]


@op("UniqueWithCounts", "UniqueWithCountsV2", shape=_distinct_and_counts)
def unique_with_counts(x: Array, axes: Vector = ()) -> tuple[Array, Array, Array]:
    axis = axes[0] if axes else 0
    limits.check_tensor((x.shape[axis],), 8)
    labels = _labels(np.moveaxis(x, axis, 0).reshape(-1))
    if x.ndim > 1:
        labels = labels.reshape(x.shape[axis], -1) if x.size else np.zeros((x.shape[axis], 1))
    _, firsts, inverse, counts = np.unique(labels, True, True, True, axis=0 if x.ndim > 1 else None)
    order = np.argsort(firsts)
    return x.take(firsts[order], axis), np.argsort(order)[inverse.reshape(-1)], counts[order]


@op("Unique", "UniqueV2", shape=_distinct)
def unique(x: Array, axes: Vector = ()) -> tuple[Array, Array]:
    kind = x.dtype.kind
    if x.ndim == 1 and (kind == "O" or (kind in "iu" and len(x) <= _MOST_HASHED_NUMBERS)):
        seen: dict[bytes | int, int] = {}
        labels = [seen.setdefault(item, len(seen)) for item in x.tolist()]
        return np.array(list(seen), x.dtype), np.array(labels, np.int32)
    return unique_with_counts(x, axes)[:2]


def _remaining(x: Shape, y: Shape) -> Shape:
    shapes.with_rank(x, 1, "x")
    shapes.with_rank(y, 1, "y")
    return (None,)


@op("ListDiff", shape=_remaining)
def list_diff(x: Array, y: Array) -> tuple[Array, Array]:
    labels = _labels(np.concatenate([x, y]))
    places = np.flatnonzero(~np.isin(labels[: len(x)], labels[len(x) :]))
    return x[places], places


def _unraveled(indices: Shape, dims: Shape) -> Shape:
    (rank,) = shapes.with_rank(dims, 1, "dims")
    if indices is not None and (len(indices) > 1 or 0 in indices):
        raise PbconvError(
            f"indices must be a scalar or a vector with elements, but has shape {list(indices)}"
        )
    return None if indices is None else (rank, *indices)


@op("UnravelIndex", shape=_unraveled)
def unravel_index(indices: Array, dims: Vector) -> Array:
    if min(dims, default=0) <= 0:
        raise PbconvError(f"dims must be positive, but are {list(dims)}")
    check_indices(indices, math.prod(dims))
    return np.array(np.unravel_index(indices, dims))
