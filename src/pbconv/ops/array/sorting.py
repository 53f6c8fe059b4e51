"""Ops that depend on the order of values."""

from __future__ import annotations

import math

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel.registry import op
from pbconv.ops.array.gathering import check_indices

_SORT_ALL_BELOW = 256
_LONGEST_CHECKED_ROW = 2**18


def _top(x: Shape, k: int | None) -> Shape:
    shapes.min_rank(x, 1, "the input")
    shapes.non_negative((k,), "k")
    if x is None:
        return None
    if k is not None and x[-1] is not None and k > x[-1]:
        raise PbconvError(f"k must be at most the last size of {shapes.show(x)}, but is {k}")
    return (*x[:-1], k)


# With sorted=False any order is right, so this one is too.
@op("TopKV2", shape=_top, widen=True, ignores=["sorted"])
def top_k(x: Array, k: int, *, index_type: DType | None = None) -> tuple[Array, Array]:
    if index_type and x.shape[-1] - 1 > np.iinfo(index_type.numpy).max:
        raise PbconvError(f"index_type {index_type} cannot count {x.shape[-1]} elements")
    shape = (*x.shape[:-1], k)
    if 0 in shape:
        return np.empty(shape, x.dtype), np.empty(shape, np.intp)
    rows = x.reshape(-1, x.shape[-1])
    indices = _first_in_order(-rows if x.dtype.kind == "f" else ~rows, k)
    return np.take_along_axis(rows, indices, 1).reshape(shape), indices.reshape(shape)


def _first_in_order(keys: Array, k: int) -> Array:
    """The first `k` columns of a stable argsort of each row, without sorting all of a long one."""
    if keys.shape[1] >= max(_SORT_ALL_BELOW, 2 * k):
        last = np.partition(keys, k - 1, 1)[:, k - 1 : k]
        if not np.isnan(last).any():
            chosen, tied = keys < last, keys == last
            chosen |= tied & (tied.cumsum(1) <= k - chosen.sum(1, keepdims=True))
            columns = np.nonzero(chosen)[1].reshape(-1, k)
            order = np.argsort(keys[chosen].reshape(-1, k), 1, kind="stable")
            return np.take_along_axis(columns, order, 1)
    return np.argsort(keys, 1, kind="stable")[:, :k]


def _top_by_attr(x: Shape, *, k: int) -> Shape:
    return _top(x, k)


@op("TopK", shape=_top_by_attr, widen=True, ignores=["sorted"])
def top_k_by_attr(x: Array, *, k: int) -> tuple[Array, Array]:
    return top_k(x, k)


def _top_along(x: Ranked, *, k: int, reduction_dimension: int) -> Shape:
    axis = shapes.axis_index(reduction_dimension, len(x), "reduction_dimension")
    _top(x[axis : axis + 1], k)
    return *x[:axis], k, *x[axis + 1 :]


@op(
    "ApproxTopK",
    shape=_top_along,
    widen=True,
    ignores=["recall_target", "reduction_input_size_override", "aggregate_to_topk"],
)
def top_along(x: Array, *, k: int, reduction_dimension: int, is_max_k: bool) -> list[Array]:
    """Exact, as TensorFlow's is on a CPU."""
    rows = np.moveaxis(x, reduction_dimension, -1)
    _, indices = top_k(rows if is_max_k else -rows, k)
    parts = np.take_along_axis(rows, indices, -1), indices
    return [np.moveaxis(part, -1, reduction_dimension) for part in parts]


def _nth(x: Shape, n: int | None) -> Shape:
    shapes.min_rank(x, 1, "the input")
    shapes.non_negative((n,), "n")
    if x is None:
        return None
    if n is not None and x[-1] is not None and n >= x[-1]:
        raise PbconvError(f"n must be less than the last size of {shapes.show(x)}, but is {n}")
    return x[:-1]


@op("NthElement", shape=_nth, widen=True)
def nth_element(x: Array, n: int, *, reverse: bool) -> Array:
    place = x.shape[-1] - 1 - n if reverse else n
    return np.partition(x, place)[..., place]


def _one_per_target(predictions: Shape, targets: Shape) -> Shape:
    batch, _ = shapes.with_rank(predictions, 2, "predictions")
    (count,) = shapes.with_rank(targets, 1, "targets")
    return (shapes.same_dim(batch, count, "the numbers of predictions and targets"),)


@op("InTopKV2", shape=_one_per_target)
def in_top_k(predictions: Array, targets: Array, k: int) -> Array:
    valid = (targets >= 0) & (targets < predictions.shape[1]) & np.isfinite(predictions).all(1)
    rows = predictions[valid]
    scores = np.take_along_axis(rows, targets[valid, None], 1)
    result = np.zeros(len(targets), bool)
    result[valid] = (rows > scores).sum(1) < k
    return result


@op("InTopK", shape=_one_per_target)
def in_top_k_by_attr(predictions: Array, targets: Array, *, k: int) -> Array:
    return in_top_k(predictions, targets, k)


def _searched(sorted_rows: Shape, values: Shape) -> Shape:
    rows, _ = shapes.with_rank(sorted_rows, 2, "sorted_inputs")
    batch, count = shapes.with_rank(values, 2, "values")
    return shapes.same_dim(rows, batch, "the numbers of rows"), count


def _rises(row: Array) -> bool:
    """Whether it is sorted, without a NaN, and short enough for that to be quick to tell."""
    if row.dtype.kind not in "iuf" or not 1 < len(row) <= _LONGEST_CHECKED_ROW:
        return False
    return bool(np.count_nonzero(row[1:] >= row[:-1]) == len(row) - 1)


def _has_no_nan(values: Array) -> bool:
    return not np.count_nonzero(values != values)


def _bisect(sorted_rows: Array, values: Array, past_equal: bool) -> Array:
    """Binary search in all rows at once, by the same comparisons as C++ makes, NaNs included."""
    if len(sorted_rows) == 1 and _rises(sorted_rows[0]) and (past_equal or _has_no_nan(values)):
        return np.asarray(sorted_rows[0].searchsorted(values, "right" if past_equal else "left"))
    low = np.zeros(values.shape, np.int64)
    length = sorted_rows.shape[1]
    high = low + length
    for _ in range(length.bit_length()):
        middle = (low + high) >> 1
        probes = np.take_along_axis(sorted_rows, np.minimum(middle, length - 1), 1)
        onward = (~(values < probes) if past_equal else probes < values) & (low < high)
        low, high = np.where(onward, middle + 1, low), np.where(onward, high, middle)
    return low


@op("LowerBound", shape=_searched, widen=True)
def lower_bound(sorted_rows: Array, values: Array) -> Array:
    return _bisect(sorted_rows, values, past_equal=False)


@op("UpperBound", shape=_searched, widen=True)
def upper_bound(sorted_rows: Array, values: Array) -> Array:
    return _bisect(sorted_rows, values, past_equal=True)


def _vector(x: Shape) -> Shape:
    return shapes.with_rank(x, 1, "the input")


@op("InvertPermutation", shape=_vector)
def invert_permutation(x: Array) -> Array:
    check_indices(x, len(x), "the permutation")
    inverse = np.full(len(x), -1)
    inverse[x] = np.arange(len(x))
    if (inverse < 0).any():
        raise PbconvError(f"the input must be a permutation, but lacks {inverse.argmin()}")
    return inverse


def _rows(x: Shape) -> Shape:
    shapes.min_rank(x, 1, "the input")
    return x


@op("IsotonicRegression", shape=_rows)
def isotonic_regression(x: Array) -> tuple[Array, Array]:
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).astype(np.float64)
    fitted, segments = np.empty(rows.shape), np.empty(rows.shape, np.int32)
    for index, row in enumerate(rows if rows.size else ()):
        means, counts = _pool_violators(row.tolist())
        fitted[index] = np.repeat(means, counts)
        segments[index] = np.repeat(np.arange(len(counts)), counts)
    return fitted.reshape(x.shape), segments.reshape(x.shape)


def _pool_violators(values: list[float]) -> tuple[list[float], list[int]]:
    """The mean and length of each run of the closest sequence that never rises."""
    means: list[float] = []
    counts: list[int] = []
    for mean in values:
        count = 1
        while means and mean > means[-1]:
            mean = (mean * count + means.pop() * counts[-1]) / (count + counts[-1])
            count += counts.pop()
        means.append(mean)
        counts.append(count)
    return means, counts
