"""Sparse tensors: indices [N, rank], values [N] and a dense shape [rank]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Shape
from pbconv.kernel.inputs import PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.ops.array.gathering import are_within, flat_positions
from pbconv.ops.math.totals import add_at
from pbconv.ops.sparse.partitions import check_splits, positions_in_rows


def count_and_rank(indices: Shape, values: Shape, dense_shape: Shape) -> tuple[Dim, Dim]:
    """Check that three shapes are those of one sparse tensor."""
    count, rank = shapes.with_rank(indices, 2, "the sparse indices")
    (given,) = shapes.with_rank(values, 1, "the sparse values")
    (dims,) = shapes.with_rank(dense_shape, 1, "the dense shape")
    return (
        shapes.same_dim(count, given, "the numbers of sparse indices and values"),
        shapes.same_dim(rank, dims, "the ranks of the sparse indices and the dense shape"),
    )


def length_shape(values: PartialInts) -> tuple[Dim]:
    return (None if values is None else len(values),)


def check_within(indices: Array, dense_shape: Sequence[int]) -> None:
    outside = ((indices < 0) | (indices >= np.array(dense_shape, np.int64))).any(1)
    if outside.any():
        index = indices[outside.argmax()].tolist()
        raise PbconvError(f"the sparse index {index} is outside the shape {list(dense_shape)}")


def check_ordered(indices: Array) -> None:
    steps = np.diff(indices, axis=0)
    if steps.size:
        first_change = steps[np.arange(len(steps)), (steps != 0).argmax(1)]
        if (wrong := first_change <= 0).any():
            fault = "out of order" if first_change[wrong.argmax()] else "repeated"
            raise PbconvError(f"the sparse index {indices[wrong.argmax() + 1].tolist()} is {fault}")


def _strides(dims: Sequence[int]) -> Array:
    return np.array([math.prod(dims[axis + 1 :]) for axis in range(len(dims))], np.int64)


def _dense_shape(indices: Shape, shape: PartialInts, values: Shape, default: Shape) -> Shape:
    shapes.with_rank(default, 0, "default_value")
    if indices is not None:
        if len(indices) > 2:
            raise PbconvError(f"the indices must have rank 2 or less, not {shapes.show(indices)}")
        count, rank = (*indices, 1, 1)[:2]
        shapes.same_dim(rank, length_shape(shape)[0], "the ranks of the indices and the output")
        if values:
            shapes.merge(values, (count,), "the values' shape and [number of indices]")
    return shapes.non_negative(shape, "output_shape")


@op("SparseToDense", shape=_dense_shape)
def sparse_to_dense(
    indices: Array, shape: Vector, values: Array, default: Array, *, validate_indices: bool
) -> Array:
    indices = indices.reshape((*indices.shape, 1, 1)[:2]).astype(np.int64, copy=False)
    if indices.shape[1] != len(shape):
        raise PbconvError(f"indices of rank {indices.shape[1]} do not fit the shape {list(shape)}")
    if (positions := flat_positions(indices, shape)) is None:
        check_within(indices, shape)
        positions = indices @ _strides(shape)
    if validate_indices and np.count_nonzero(positions[1:] <= positions[:-1]):
        check_ordered(indices)
    dense = np.empty(math.prod(shape), default.dtype)
    dense[...] = default
    dense[positions] = values
    return dense.reshape(shape)


def _reshaped(indices: Shape, old: Shape, new: Shape) -> list[Shape]:
    count, _ = count_and_rank(indices, None, old)
    new = shapes.with_rank(new, 1, "new_shape")
    return [(count, *new), new]


@lru_cache(maxsize=256)
def _new_dims(old: Vector, new: Vector) -> Vector:
    shapes.non_negative(old, "the dense shape")
    size, known = math.prod(old), math.prod(dim for dim in new if dim != -1)
    if size >= 2**63:
        raise PbconvError(f"the dense shape {list(old)} has too many elements")
    dims = [size // known if dim == -1 and known > 0 else dim for dim in new]
    if new.count(-1) > 1 or min(dims, default=0) < 0 or math.prod(dims) != size:
        raise PbconvError(f"a sparse tensor of shape {list(old)} cannot become {list(new)}")
    return tuple(dims)


@op("SparseReshape", shape=_reshaped)
def sparse_reshape(indices: Array, old: Vector, new: Vector) -> list[Array]:
    dims = _new_dims(old, new)
    if dims == old:
        return [indices, np.array(dims)]
    if 0 in old and len(indices):
        raise PbconvError(f"a sparse tensor of shape {list(old)} cannot have values")
    result = (indices @ _strides(old))[:, None] // _strides(dims)
    result[:, 1:] %= np.array(dims[1:], np.int64)
    return [result, np.array(dims)]


def _reordered(indices: Shape, values: Shape, dense_shape: Shape) -> list[Shape]:
    count, rank = count_and_rank(indices, values, dense_shape)
    return [(count, rank), (count,)]


@op("SparseReorder", shape=_reordered)
def sparse_reorder(indices: Array, values: Array, dense_shape: Vector) -> list[Array]:
    shapes.non_negative(dense_shape, "the dense shape")
    order = np.lexsort(indices.T[::-1]) if indices.size else slice(None)
    return [indices[order], values[order]]


def _fill_rows(indices: Array, values: Array, row_count: int, default: Array) -> list[Array]:
    (count, rank), rows = indices.shape, indices[:, 0]
    if row_count < 0 or not are_within(rows, row_count):
        shapes.non_negative((row_count,), "the number of rows")
        check_within(indices[:, :1], [row_count])
    limits.check_tensor([row_count, rank], 8)
    is_empty = np.logical_not(np.bincount(rows, minlength=row_count))
    (empty_rows,) = is_empty.nonzero()
    if not len(empty_rows) and not np.count_nonzero(rows[1:] < rows[:-1]):
        return [indices, values, is_empty, np.arange(count)]
    filled = np.zeros((count + len(empty_rows), rank), np.int64)
    filled[:count], filled[count:, 0] = indices, empty_rows
    filling = np.empty(len(filled), values.dtype)
    filling[:count], filling[count:] = values, default
    order = filled[:, 0].argsort(kind="stable")
    return [filled.take(order, 0), filling[order], is_empty, order.argsort()[:count]]


def _filled(indices: Shape, values: Shape, shape: PartialInts, default: Shape) -> list[Shape]:
    count, rank = count_and_rank(indices, values, length_shape(shape))
    shapes.with_rank(default, 0, "default_value")
    if rank == 0:
        raise PbconvError("the sparse tensor must have rank 1 or more")
    rows = shapes.non_negative(shape[:1] if shape else (None,), "the number of rows")
    return [(None, rank), (None,), rows, (count,)]


@op("SparseFillEmptyRows", shape=_filled)
def fill_empty_rows(indices: Array, values: Array, shape: Vector, default: Array) -> list[Array]:
    return _fill_rows(indices, values, shape[0], default)


def _ragged_filled(rows: Shape, values: Shape, nrows: int | None, default: Shape) -> list[Shape]:
    (count,) = shapes.with_rank(rows, 1, "value_rowids")
    return [(None,), *_filled((count, 1), values, (nrows,), default)[1:]]


@op("RaggedFillEmptyRows", shape=_ragged_filled)
def ragged_fill_empty_rows(rows: Array, values: Array, nrows: int, default: Array) -> list[Array]:
    indices, *rest = _fill_rows(rows[:, None], values, nrows, default)
    return [indices[:, 0], *rest]


def _check_weights(values: Shape, weights: Shape) -> None:
    if shapes.size(weights):
        shapes.merge(values, weights, "the shapes of values and weights")


def _count_by_row(
    rows: Array, values: Array, weights: Array, shape: tuple[int, int], binary: bool
) -> Array:
    if (values < 0).any():
        raise PbconvError(f"the values must not be negative, but include {values.min()}")
    counts = np.zeros(shape, weights.dtype)
    kept = values < shape[1]
    if binary:
        counts[rows[kept], values[kept]] = 1
    else:
        add_at(counts, (rows[kept], values[kept]), weights.ravel()[kept] if weights.size else 1)
    return counts


def _sparse_bins(
    indices: Shape, values: Shape, shape: PartialInts, size: int | None, weights: Shape
) -> Shape:
    _, rank = count_and_rank(indices, values, length_shape(shape))
    _check_weights(values, weights)
    if rank is None:
        return None
    if rank not in (1, 2):
        raise PbconvError(f"the sparse tensor must have rank 1 or 2, but has rank {rank}")
    rows = (shape or (None,))[: rank - 1]
    return shapes.non_negative((*rows, size), "the shape of the counts")


@op("SparseBincount", shape=_sparse_bins)
def sparse_bincount(
    indices: Array, values: Array, shape: Vector, size: int, weights: Array, *, binary_output: bool
) -> Array:
    check_within(indices, shape)
    if len(shape) == 2:
        return _count_by_row(indices[:, 0], values, weights, (shape[0], size), binary_output)
    rows = np.zeros(len(values), np.intp)
    return _count_by_row(rows, values, weights, (1, size), binary_output).reshape(size)


def _ragged_bins(splits: Shape, values: Shape, size: int | None, weights: Shape) -> Shape:
    (bounds,) = shapes.with_rank(splits, 1, "splits")
    if bounds == 0:
        raise PbconvError("splits must not be empty")
    _check_weights(values, weights)
    return shapes.non_negative((bounds and bounds - 1, size), "the shape of the counts")


@op("RaggedBincount", shape=_ragged_bins)
def ragged_bincount(
    splits: Array, values: Array, size: int, weights: Array, *, binary_output: bool
) -> Array:
    check_splits(splits, values.size, "splits")
    rows, _ = positions_in_rows(np.diff(splits))
    return _count_by_row(rows, values.ravel(), weights, (len(splits) - 1, size), binary_output)


def _product_shape(
    indices: Shape, values: Shape, a: PartialInts, b: Shape, *, adjoint_a: bool, adjoint_b: bool
) -> Shape:
    count_and_rank(indices, values, shapes.merge(length_shape(a), (2,), "a_shape's shape and [2]"))
    rows, inner = (a or (None, None))[:: -1 if adjoint_a else 1]
    given, columns = shapes.with_rank(b, 2, "b")[:: -1 if adjoint_b else 1]
    shapes.same_dim(inner, given, "the inner dimensions")
    return shapes.non_negative((rows, columns), "the product's shape")


@op("SparseTensorDenseMatMul", shape=_product_shape, widen=True)
def sparse_dense_matmul(
    indices: Array, values: Array, shape: Vector, b: Array, *, adjoint_a: bool, adjoint_b: bool
) -> Array:
    if adjoint_a:
        indices, values, shape = indices[:, ::-1], values.conj(), shape[::-1]
    b = b.conj().T if adjoint_b else b
    product = np.zeros((shape[0], b.shape[1]), b.dtype)
    if product.size and b.size:
        check_within(indices, shape)
        limits.check_tensor([len(values), b.shape[1]], b.itemsize)
        add_at(product, indices[:, 0], values[:, None] * b[indices[:, 1]])
    return product
