"""Counting how often each value occurs in each row, as a sparse tensor."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Shape
from pbconv.graph import Node
from pbconv.kernel.registry import op
from pbconv.ops.math.totals import add_at
from pbconv.ops.sparse.partitions import check_splits, positions_in_rows
from pbconv.ops.sparse.tensors import check_within, count_and_rank

_BOUNDS = ("minlength", "maxlength", "binary_output")  # `_counts` reads these.


def _counted(values: Shape, weights: Shape, rank: Dim) -> list[Shape]:
    if rank not in (None, 1, 2):
        raise PbconvError(f"the values must have 1 or 2 dimensions, but have {rank}")
    if shapes.size(weights):
        shapes.merge(values, weights, "the shapes of values and weights")
    return [(None, rank), (None,), (rank,)]


def _counts(
    rows: Array, batch: tuple[int, ...], values: Array, weights: Array, node: Node
) -> list[Array]:
    """`batch` is empty for a vector, which is then all in row 0."""
    least, most, is_binary = (node.attrs[name] for name in _BOUNDS)
    if (values < 0).any():
        raise PbconvError(f"the values must not be negative, but one is {values.min()}")
    kept = values < most if most >= 0 else np.full(len(values), True)
    pairs = np.stack([rows, values], 1).astype(np.int64)[kept]
    indices, places = np.unique(pairs, return_inverse=True, axis=0)
    counts = np.full(len(indices), int(is_binary), weights.dtype)
    if not is_binary:
        add_at(counts, places.ravel(), weights.ravel()[kept] if weights.size else 1)
    width = most if most >= 0 else max(int(values.max(initial=0)) + 1, least)
    return [indices if batch else indices[:, 1:], counts, np.array([*batch, width])]


def _dense_shapes(values: Shape, weights: Shape) -> list[Shape]:
    return _counted(values, weights, None if values is None else len(values))


@op("DenseCountSparseOutput", shape=_dense_shapes, ignores=_BOUNDS)
def count_dense(values: Array, weights: Array, *, node: Node) -> list[Array]:
    rows = np.arange(values.size) // max(values.shape[-1], 1)
    return _counts(rows, values.shape[:-1], values.ravel(), weights, node)


def _sparse_shapes(indices: Shape, values: Shape, shape: Shape, weights: Shape) -> list[Shape]:
    return _counted(values, weights, count_and_rank(indices, values, shape)[1])


@op("SparseCountSparseOutput", shape=_sparse_shapes, ignores=_BOUNDS)
def count_sparse(
    indices: Array, values: Array, shape: Array, weights: Array, *, node: Node
) -> list[Array]:
    check_within(indices, shape.tolist())
    rows = indices[:, 0] if len(shape) == 2 else np.zeros(len(values), np.int64)
    return _counts(rows, tuple(shape[:-1]), values, weights, node)


def _ragged_shapes(splits: Shape, values: Shape, weights: Shape) -> list[Shape]:
    if shapes.with_rank(splits, 1, "splits")[0] in (0, 1):
        raise PbconvError("splits must describe at least one row")
    return _counted(shapes.with_rank(values, 1, "values"), weights, 2)


@op("RaggedCountSparseOutput", shape=_ragged_shapes, ignores=_BOUNDS)
def count_ragged(splits: Array, values: Array, weights: Array, *, node: Node) -> list[Array]:
    check_splits(splits, len(values), "splits")
    rows = positions_in_rows(np.diff(splits))[0]
    return _counts(rows, (len(splits) - 1,), values, weights, node)
