"""Arithmetic on sparse tensors, and cutting and joining them."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Shape
from pbconv.kernel.inputs import Ints, PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.ops.math.totals import add_at
from pbconv.ops.sparse.tensors import check_within, count_and_rank, length_shape


def _groups(indices: Array) -> tuple[Array, Array]:
    """The distinct indices in order, and the place among them of each one given."""
    if not indices.size:
        return indices[:1], np.zeros(len(indices), np.intp)
    distinct, places = np.unique(indices, axis=0, return_inverse=True)
    return distinct, places.reshape(-1)


def _combined(function: np.ufunc, values: Array, places: Array) -> Array:
    order = np.argsort(places, kind="stable")
    starts = np.flatnonzero(np.diff(places[order], prepend=-1))
    return function.reduceat(values[order], starts, dtype=values.dtype)


def _any_count(rank: Dim) -> list[Shape]:
    return [(None, rank), (None,), (rank,)]


def _paired(
    a: Shape, a_values: Shape, a_shape: PartialInts, b: Shape, b_values: Shape, b_shape: PartialInts
) -> list[Shape]:
    dims = length_shape(shapes.merge(a_shape, b_shape, "the dense shapes"))
    rank = count_and_rank(a, a_values, dims)[1]
    return _any_count(count_and_rank(b, b_values, (rank,))[1])[:2]


def _aligned(a: Array, a_values: Array, b: Array, b_values: Array) -> tuple[Array, Array, Array]:
    """The indices of either, each one's values at them, and which of them both have."""
    indices, places = _groups(np.concatenate([a, b]))
    values = np.zeros((2, len(indices)), a_values.dtype)
    add_at(values[0], places[: len(a)], a_values)
    add_at(values[1], places[len(a) :], b_values)
    return indices, values, np.bincount(places, minlength=len(indices)) > 1


def _summed(
    a: Shape,
    a_values: Shape,
    a_shape: PartialInts,
    b: Shape,
    b_values: Shape,
    b_shape: PartialInts,
    threshold: Shape,
) -> list[Shape]:
    shapes.with_rank(threshold, 0, "thresh")
    indices, _ = _paired(a, a_values, a_shape, b, b_values, b_shape)
    return _any_count(shapes.with_rank(indices, 2, "the indices")[1])


@op("SparseAdd", shape=_summed, widen=True)
def sparse_add(
    a: Array, a_values: Array, shape: Array, b: Array, b_values: Array, _: Array, threshold: Array
) -> list[Array]:
    indices, values, shared = _aligned(a, a_values, b, b_values)
    sums = values[0] + values[1]
    kept = ~shared | (threshold <= abs(sums))
    return [indices[kept], sums[kept], shape]


def _register_extreme(name: str, function: np.ufunc) -> None:
    @op(name, shape=_paired, widen=True)
    def extreme(
        a: Array, a_values: Array, _a_shape: Array, b: Array, b_values: Array, _b_shape: Array
    ) -> list[Array]:
        indices, values, _ = _aligned(a, a_values, b, b_values)
        return [indices, function(*values)]


_register_extreme("SparseSparseMaximum", np.maximum)
_register_extreme("SparseSparseMinimum", np.minimum)


def _added_to_dense(indices: Shape, values: Shape, shape: PartialInts, dense: Shape) -> Shape:
    count_and_rank(indices, values, length_shape(shape))
    merged = shapes.merge(shape, dense, "the shapes of the sparse and the dense tensor")
    if merged == ():
        raise PbconvError("the tensors must have rank 1 or more")
    return merged


@op("SparseTensorDenseAdd", shape=_added_to_dense, widen=True)
def sparse_dense_add(indices: Array, values: Array, shape: Vector, dense: Array) -> Array:
    check_within(indices, shape)
    sums = dense.copy()
    add_at(sums, tuple(indices.T), values)
    return sums


def _like_values(indices: Shape, values: Shape, shape: PartialInts, dense: Shape = ()) -> Shape:
    count, rank = count_and_rank(indices, values, length_shape(shape))
    if rank == 0:
        raise PbconvError("the sparse tensor must have rank 1 or more")
    if shape is not None and dense is not None:
        pairs = zip(dense[::-1], shape[::-1])
        if len(dense) > len(shape) or any(
            a not in (1, b, None) and b is not None for a, b in pairs
        ):
            raise PbconvError(f"cannot broadcast {shapes.show(dense)} to {shapes.show(shape)}")
    return (count,)


def _quotient(x: Array, y: Array) -> Any:
    if x.dtype.kind not in "iu":
        return x / y
    if not y.all():
        raise PbconvError("integer division by zero")
    return (x - np.fmod(x, y)) // y


def _register_by_element(name: str, function: Any) -> None:
    @op(name, shape=_like_values, widen=True)
    def by_element(indices: Array, values: Array, shape: Vector, dense: Array) -> Any:
        check_within(indices, shape)
        places = indices[:, len(shape) - dense.ndim :] * np.not_equal(dense.shape, 1)
        return function(values, dense[tuple(places.T)])


_register_by_element("SparseDenseCwiseAdd", np.add)
_register_by_element("SparseDenseCwiseMul", np.multiply)
_register_by_element("SparseDenseCwiseDiv", _quotient)


def _softmax_shape(indices: Shape, values: Shape, shape: Shape) -> Shape:
    count, rank = count_and_rank(indices, values, shape)
    if rank in (0, 1):
        raise PbconvError(f"the sparse tensor must have rank 2 or more, but has rank {rank}")
    return (count,)


@op("SparseSoftmax", shape=_softmax_shape, widen=True)
def sparse_softmax(indices: Array, values: Array, _shape: Array) -> Any:
    # The results are in the order of the sorted indices, whatever the order given.
    order = np.lexsort(indices.T[::-1])
    values, rows = values[order], _groups(indices[order, :-1])[1]
    powers = np.exp(values - _combined(np.maximum, values, rows)[rows])
    return powers / _combined(np.add, powers, rows)[rows]


def _kept_axes(rank: int, axes: Ints) -> list[int]:
    reduced = {shapes.axis_index(axis, rank, "a reduction axis") for axis in axes}
    return [axis for axis in range(rank) if axis not in reduced]


def _reduced(
    indices: Shape, values: Shape, shape: PartialInts, axes: Ints | None, *, keep_dims: bool
) -> Shape:
    count_and_rank(indices, values, length_shape(shape))
    if shape is None or axes is None:
        return None
    dims = shapes.non_negative(shape, "the dense shape") or ()
    kept = _kept_axes(len(dims), axes)
    return tuple(dim if i in kept else 1 for i, dim in enumerate(dims) if keep_dims or i in kept)


def _reduced_sparse(
    indices: Shape, values: Shape, shape: PartialInts, axes: Ints | None, *, keep_dims: bool
) -> list[Shape]:
    return _any_count(*length_shape(_reduced(indices, values, shape, axes, keep_dims=keep_dims)))


def _register_reduction(name: str, function: np.ufunc) -> None:
    @op(f"{name}Sparse", shape=_reduced_sparse, widen=True)
    def to_sparse(
        indices: Array, values: Array, shape: Vector, axes: Ints, *, keep_dims: bool
    ) -> list[Array]:
        check_within(indices, shape)
        is_kept = np.isin(range(len(shape)), _kept_axes(len(shape), axes))
        shown = is_kept | keep_dims
        distinct, places = _groups(np.where(is_kept, indices, 0)[:, shown])
        dims = np.where(is_kept, np.array(shape, np.int64), 1)[shown]
        return [distinct, _combined(function, values, places), dims]

    @op(name, shape=_reduced, widen=True)
    def to_dense(
        indices: Array, values: Array, shape: Vector, axes: Ints, *, keep_dims: bool
    ) -> Array:
        indices, values, dims = to_sparse(indices, values, shape, axes, keep_dims=keep_dims)
        dense = np.zeros((1, *dims), values.dtype)
        dense[(np.zeros(len(values), np.intp), *indices.T)] = values
        return dense.reshape(dims)


_register_reduction("SparseReduceSum", np.add)
_register_reduction("SparseReduceMax", np.maximum)


def _joined(
    indices: list[Shape], values: list[Shape], dense_shapes: list[Shape], *, concat_dim: int
) -> list[Shape]:
    counts, rank = [], None
    for parts in zip(indices, values, dense_shapes):
        count, own = count_and_rank(*parts)
        counts.append(count)
        rank = shapes.same_dim(rank, own, "the ranks of the sparse tensors")
    if rank is not None:
        shapes.axis_index(concat_dim, rank, "attr concat_dim")
    total = None if None in counts else sum(count or 0 for count in counts)
    return [(total, rank), (total,), (rank,)]


@op("SparseConcat", shape=_joined)
def sparse_concat(
    indices: list[Array], values: list[Array], dense_shapes: list[Array], *, concat_dim: int
) -> list[Array]:
    dims = np.stack(dense_shapes)
    if (dims < 0).any() or np.delete(dims != dims[0], concat_dim, 1).any():
        raise PbconvError(f"cannot join the shapes {dims.tolist()} along axis {concat_dim}")
    lengths, joined, shape = dims[:, concat_dim], np.concatenate(indices), dims[0].copy()
    joined[:, concat_dim] += (lengths.cumsum() - lengths).repeat(list(map(len, indices)))
    shape[concat_dim] = lengths.sum()
    order = np.lexsort(joined.T[::-1])
    return [joined[order], np.concatenate(values)[order], shape]


def _cut(indices: Shape, values: Shape, shape: Shape, start: Shape, size: Shape) -> list[Shape]:
    for given in (start, size):
        shape = shapes.merge(shape, given, "the lengths of shape, start and size")
    return _any_count(count_and_rank(indices, values, shape)[1])


@op("SparseSlice", shape=_cut)
def sparse_slice(
    indices: Array, values: Array, shape: Array, start: Array, size: Array
) -> list[Array]:
    if (shape < 0).any() or (size < 0).any():
        raise PbconvError(f"shape {shape.tolist()} and size {size.tolist()} must not be negative")
    moved = indices - start
    kept = ((moved >= 0) & (moved < size)).all(1)
    return [moved[kept], values[kept], np.clip(shape - start, 0, size)]


def _split(
    axis: Shape, indices: Shape, values: Shape, shape: Shape, *, num_split: int
) -> list[Shape]:
    shapes.with_rank(axis, 0, "split_dim")
    parts = _any_count(count_and_rank(indices, values, shape)[1])
    return [part for part in parts for _ in range(num_split)]


@op("SparseSplit", shape=_split)
def sparse_split(
    axis: int, indices: Array, values: Array, shape: Array, *, num_split: int
) -> list[Array]:
    axis = shapes.axis_index(axis, len(shape), "split_dim")
    if num_split > shape[axis]:
        raise PbconvError(f"cannot split an axis of size {shape[axis]} into {num_split}")
    least, longer = divmod(int(shape[axis]), num_split)
    start, size, pieces = np.zeros_like(shape), shape.copy(), []
    for index in range(num_split):
        size[axis] = least + 1 if index < longer else least
        pieces.append(sparse_slice(indices, values, shape, start, size))
        start[axis] += size[axis]
    return [part for parts in zip(*pieces) for part in parts]


def _distances(
    a: Shape, a_values: Shape, a_shape: PartialInts, b: Shape, b_values: Shape, b_shape: PartialInts
) -> Shape:
    rank = shapes.same_dim(
        count_and_rank(a, a_values, length_shape(a_shape))[1],
        count_and_rank(b, b_values, length_shape(b_shape))[1],
        "the ranks of hypothesis and truth",
    )
    if rank in (0, 1):
        raise PbconvError(f"the sparse tensors must have rank 2 or more, but have rank {rank}")
    if a_shape is None or b_shape is None:
        return None
    pairs = zip(a_shape[:-1], b_shape[:-1])
    dims = tuple(None if x is None or y is None else max(x, y) for x, y in pairs)
    return shapes.non_negative(dims, "the dense shape")


def _levenshtein(a: Array, b: Array) -> int:
    limits.check_tensor([len(a), len(b)], 1)
    row = steps = np.arange(len(b) + 1)
    for unequal in a[:, None] != b:
        best = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + unequal))
        row = np.minimum.accumulate(best - steps) + steps
    return int(row[-1])


@op("EditDistance", shape=_distances)
def edit_distance(
    a: Array,
    a_values: Array,
    a_shape: Array,
    b: Array,
    b_values: Array,
    b_shape: Array,
    *,
    normalize: bool,
) -> Array:
    dims = np.maximum(a_shape, b_shape)[:-1].tolist()
    rows, places = _groups(np.concatenate([a, b])[:, :-1])
    check_within(rows, dims)

    def sequences(values: Array, places: Array) -> list[Array]:
        ends = np.bincount(places, minlength=len(rows)).cumsum()
        return np.split(values[np.argsort(places, kind="stable")], ends)

    distances = np.zeros(dims, np.float32)
    pairs = zip(sequences(a_values, places[: len(a)]), sequences(b_values, places[len(a) :]))
    for row, (guess, truth) in zip(rows, pairs):
        distance = np.float32(_levenshtein(guess, truth))
        distances[tuple(row)] = distance / len(truth) if normalize else distance
    return distances
