"""Reductions over the rows that share a segment id."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Shape
from pbconv.kernel.facts import Fact
from pbconv.kernel.registry import op
from pbconv.ops.array.gathering import are_within
from pbconv.ops.math.arithmetic import divide
from pbconv.ops.math.totals import LONG_RUN, wide_type

Reduce = Callable[[Array, Array], Array]
"""From sorted rows, and where each run of them starts, to one row a run."""


def _by(combine: np.ufunc) -> Reduce:
    return lambda rows, starts: combine.reduceat(rows, starts, dtype=rows.dtype)


_sum = _by(np.add)  # `reduceat` adds each run in pairs, whatever the strides.


def _product(rows: Array, starts: Array) -> Array:
    is_long = _lengths(rows, starts).max() > LONG_RUN
    return np.multiply.reduceat(rows, starts, dtype=wide_type(rows) if is_long else rows.dtype)


def _lengths(rows: Array, starts: Array) -> Array:
    ends = np.concatenate([starts[1:], [len(rows)]])
    return np.reshape(ends - starts, (-1,) + (1,) * (rows.ndim - 1))


def _mean(rows: Array, starts: Array) -> Array:
    return divide(_sum(rows, starts), _lengths(rows, starts).astype(rows.dtype))


def _sum_over_root(rows: Array, starts: Array) -> Array:
    return np.divide(_sum(rows, starts), np.sqrt(_lengths(rows, starts)))


def _reduce_runs(reduce: Reduce, rows: Array, ids: Array, count: int, empty: Any) -> Array:
    shape = (count, *rows.shape[1:])
    limits.check_tensor(shape, rows.itemsize)
    if not rows.size:
        return np.full(shape, empty, rows.dtype)
    is_start = np.empty(len(ids), bool)
    is_start[0] = True
    np.not_equal(ids[1:], ids[:-1], out=is_start[1:])
    (starts,) = is_start.nonzero()
    if len(starts) == count:
        return reduce(rows, starts).astype(rows.dtype, copy=False)
    result = np.full(shape, empty, rows.dtype)
    result[ids[starts]] = reduce(rows, starts)
    return result


def _count_sorted(ids: Array) -> int:
    if not len(ids):
        return 0
    if (falls := (ids[1:] < ids[:-1]).nonzero()[0]).size:
        before, after = ids[falls[0] : falls[0] + 2]
        raise PbconvError(f"segment_ids must be sorted, but {after} follows {before}")
    if ids.item(0) < 0:
        raise PbconvError(f"segment_ids must not be negative, but start at {ids[0]}")
    return int(ids.item(-1)) + 1


def _check_below(ids: Array, count: int) -> None:
    if ids.size and ids.max() >= count:
        raise PbconvError(f"segment_ids must be below num_segments, {count}, but reach {ids.max()}")


def _last_id(ids: Fact) -> Dim:
    """The number of segments, where constant ids tell it."""
    return None if ids.value is None or ids.value.ndim != 1 else _count_sorted(ids.value)


def _sorted_shape(data: Shape, segment_ids: Fact) -> Shape:
    shapes.min_rank(data, 1, "data")
    count = _last_id(segment_ids)
    return data and (count, *data[1:])


def _check_one_id_a_row(rows: Array, ids: Array, what: str) -> None:
    if rows.shape[:1] != ids.shape:
        both = f"the length of {what} and the shape of segment_ids"
        shapes.merge(rows.shape[:1], ids.shape, both)


def _sorted(name: str, reduce: Reduce, empty: int = 0) -> None:
    @op(name, shape=_sorted_shape, widen=True)
    def kernel(data: Array, segment_ids: Array) -> Array:
        _check_one_id_a_row(data, segment_ids, "data")
        return _reduce_runs(reduce, data, segment_ids, _count_sorted(segment_ids), empty)


_sorted("SegmentSum", _sum)
_sorted("SegmentMean", _mean)
_sorted("SegmentProd", _product, empty=1)
_sorted("SegmentMax", _by(np.maximum))
_sorted("SegmentMin", _by(np.minimum))


def _unsorted_shape(data: Shape, segment_ids: Shape, num_segments: int | None) -> Shape:
    shapes.non_negative((num_segments,), "num_segments")
    if data is None or segment_ids is None:
        return None
    rank = len(segment_ids)
    shapes.merge(data[:rank], segment_ids, "the start of data's shape and the shape of segment_ids")
    return (num_segments, *data[rank:])


def _range_of(dtype: DType) -> Any:
    if dtype.kind != "float":
        return np.iinfo(dtype.numpy)
    library = importlib.import_module("ml_dtypes") if dtype.name == "bfloat16" else np
    return library.finfo(dtype.numpy)


def _unsorted(name: str, combine: np.ufunc, start: Callable[[DType], Any]) -> None:
    @op(f"UnsortedSegment{name}", f"Segment{name}V2", shape=_unsorted_shape, widen=True)
    def kernel(data: Array, segment_ids: Array, num_segments: int, *, T: DType) -> Any:
        ids = segment_ids.reshape(-1)
        rows = data.reshape(len(ids), *data.shape[segment_ids.ndim :])
        if rows.size:
            _check_below(ids, num_segments)
        order = np.argsort(ids, kind="stable")[np.count_nonzero(ids < 0) :]
        first = np.array(start(T), rows.dtype)
        reduce = _product if combine is np.multiply else _by(combine)
        result = _reduce_runs(reduce, rows[order], ids[order], num_segments, first)
        # The finite start takes part, so that the maximum of -inf alone is the lowest number.
        return combine(result, first) if name in ("Max", "Min") else result


_unsorted("Sum", np.add, lambda _: 0)
_unsorted("Prod", np.multiply, lambda _: 1)
_unsorted("Max", np.maximum, lambda dtype: _range_of(dtype).min)
_unsorted("Min", np.minimum, lambda dtype: _range_of(dtype).max)


def _sparse_shape(data: Shape, indices: Shape, segment_ids: Fact) -> Shape:
    shapes.with_rank(indices, 1, "indices")
    return _sorted_shape(data, segment_ids)


def _counted_shape(
    data: Shape, indices: Shape, segment_ids: Shape, num_segments: int | None
) -> Shape:
    shapes.min_rank(data, 1, "data")
    shapes.with_rank(indices, 1, "indices")
    shapes.non_negative((num_segments,), "num_segments")
    return data and (num_segments, *data[1:])


def _sparse(name: str, reduce: Reduce) -> None:
    hints = ["sparse_gradient"]

    def reduce_chosen(data: Array, indices: Array, segment_ids: Array, count: int) -> Array:
        if not are_within(indices, len(data)):
            outside = indices[(indices < 0) | (indices >= len(data))]
            raise PbconvError(f"indices must be in [0, {len(data)}), but one is {outside[0]}")
        limits.check_tensor((len(indices), *data.shape[1:]), data.itemsize)
        return _reduce_runs(reduce, data[indices], segment_ids, count, 0)

    @op(f"{name}WithNumSegments", shape=_counted_shape, widen=True, ignores=hints)
    def counted(data: Array, indices: Array, segment_ids: Array, num_segments: int) -> Array:
        _check_one_id_a_row(indices, segment_ids, "indices")
        _count_sorted(segment_ids)
        _check_below(segment_ids, num_segments)
        return reduce_chosen(data, indices, segment_ids, num_segments)

    @op(name, shape=_sparse_shape, widen=True, ignores=hints)
    def kernel(data: Array, indices: Array, segment_ids: Array) -> Array:
        _check_one_id_a_row(indices, segment_ids, "indices")
        return reduce_chosen(data, indices, segment_ids, _count_sorted(segment_ids))


_sparse("SparseSegmentSum", _sum)
_sparse("SparseSegmentMean", _mean)
_sparse("SparseSegmentSqrtN", _sum_over_root)
