"""Ragged tensors: flat values, and row splits for each ragged axis."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Shape
from pbconv.graph.attrs import show
from pbconv.kernel.inputs import Ints
from pbconv.kernel.registry import op
from pbconv.ops.sparse.partitions import check_splits, positions_in_rows, splits_of


def check_parts(splits: Sequence[Shape], values: Shape) -> None:
    for shape in splits:
        if shapes.with_rank(shape, 1, "row splits") == (0,):
            raise PbconvError("row splits must not be empty")
    shapes.min_rank(values, 1, "the ragged values")


def check_nesting(splits: Sequence[Array], values: Array) -> None:
    counts = [len(inner) - 1 for inner in splits[1:]] + [len(values)]
    for level, count in zip(splits, counts):
        check_splits(level, count, "row splits")


def _range_shapes(*bounds: Shape) -> list[Shape]:
    rows: Dim = 1 if all(shape == () for shape in bounds) else None
    for shape in filter(None, bounds):
        (length,) = shapes.with_rank(shape, 1, "starts, limits or deltas, if not a scalar,")
        rows = shapes.same_dim(rows, length, "the lengths of starts, limits and deltas")
    return [(shapes.total([rows, 1]),), (None,)]


@op("RaggedRange", shape=_range_shapes)
def ragged_range(starts: Array, stops: Array, deltas: Array, *, Tsplits: DType) -> list[Array]:
    starts, stops, deltas = np.broadcast_arrays(*map(np.atleast_1d, (starts, stops, deltas)))
    if not deltas.all():
        raise PbconvError("deltas must not be zero")
    if starts.dtype.kind == "i":
        steps = -((starts.astype(object) - stops) // deltas)
    else:
        steps = np.ceil((stops - starts) / deltas).astype(np.float64)
    steps = np.maximum(steps, 0)
    if not steps.sum() <= np.iinfo(Tsplits.numpy).max:
        raise PbconvError(f"the ranges have more elements than {Tsplits} can count")
    limits.check_tensor([int(steps.sum())], 8)
    lengths = steps.astype(np.int64)
    splits = splits_of(lengths)
    rows, columns = positions_in_rows(lengths)
    if starts.dtype.kind == "i":
        return [splits, starts[rows] + columns * deltas[rows]]
    # TensorFlow adds the delta again and again, with a rounding each time.
    terms = np.where(columns == 0, starts[rows], deltas[rows])
    return [splits, np.concatenate([row.cumsum() for row in np.split(terms, splits[1:-1])])]


def _gathered(
    splits: list[Shape], values: Shape, indices: Shape, *, OUTPUT_RAGGED_RANK: int
) -> list[Shape]:
    check_parts(splits, values)
    if indices is not None:
        rank = len(splits) + len(indices) - 1
        shapes.same_dim(rank, OUTPUT_RAGGED_RANK, "the result's ragged rank and its attr")
    return [*[(None,)] * OUTPUT_RAGGED_RANK, values and (None, *values[1:])]


def uniform_splits(shape: Sequence[int]) -> list[Array]:
    """The row splits of each axis of a dense shape but the first."""
    return [np.arange(math.prod(shape[:axis]) + 1) * shape[axis] for axis in range(1, len(shape))]


@op("RaggedGather", shape=_gathered)
def ragged_gather(splits: list[Array], values: Array, indices: Array) -> list[Array]:
    check_nesting(splits, values)
    chosen, count = indices.ravel(), len(splits[0]) - 1
    if (outside := chosen[(chosen < 0) | (chosen >= count)]).size:
        raise PbconvError(f"index {outside[0]} is not in [0, {count})")
    result = uniform_splits(indices.shape)
    for level in splits:
        lengths = level[1:][chosen] - level[chosen]
        result.append(splits_of(lengths))
        limits.check_tensor([int(result[-1][-1])], 8)
        rows, columns = positions_in_rows(lengths)
        chosen = level[chosen][rows] + columns
    limits.check_tensor([len(chosen), *values.shape[1:]], values.itemsize)
    splits = result if indices.ndim else result[1:]
    return [*splits, values[chosen]]


def _sparse_shapes(splits: list[Shape], values: Shape) -> list[Shape]:
    check_parts(splits, values)
    count, rank = shapes.size(values), None if values is None else len(splits) + len(values)
    return [(count, rank), (count,), (rank,)]


@op("RaggedTensorToSparse", shape=_sparse_shapes)
def ragged_to_sparse(splits: list[Array], values: Array) -> list[Array]:
    check_nesting(splits, values)
    shape = [len(splits[0]) - 1]
    indices = np.arange(shape[0])[:, None]
    for lengths in map(np.diff, splits):
        rows, columns = positions_in_rows(lengths)
        indices = np.column_stack([indices[rows], columns])
        shape.append(lengths.max(initial=0))
    for size in values.shape[1:]:
        rows, columns = positions_in_rows(np.full(len(indices), size))
        indices = np.column_stack([indices[rows], columns])
        shape.append(size)
    return [indices, values.ravel(), np.array(shape)]


def _padded_shape(
    shape: Array | None,
    values: Shape,
    default: Shape,
    partitions: list[Shape],
    *,
    row_partition_types: tuple[str, ...],
) -> Shape:
    kinds = row_partition_types
    if kinds[:1] == ("FIRST_DIM_SIZE",):
        kinds = kinds[1:]
    if (
        not kinds
        or not set(kinds) <= {"ROW_SPLITS", "VALUE_ROWIDS"}
        or row_partition_types[0] == "VALUE_ROWIDS"
        or len(partitions) != len(row_partition_types)
    ):
        raise PbconvError(
            f"attr row_partition_types must name each of {len(partitions)} partitions: "
            "FIRST_DIM_SIZE or ROW_SPLITS, then ROW_SPLITS or VALUE_ROWIDS; "
            f"but it is {show(row_partition_types)}"
        )
    for kind, partition in zip(row_partition_types, partitions):
        shapes.with_rank(partition, int(kind != "FIRST_DIM_SIZE"), kind)
    shapes.min_rank(values, 1, "values")
    if values and default:
        fits = [dim if dim != 1 else None for dim in default]
        trailing = values[max(1, len(values) - len(default)) :]
        shapes.merge(tuple(fits), trailing, "the shapes of default_value and of each value")
    known = values and (None,) * (len(kinds) + 1) + values[1:]
    if shape is None or (shape.ndim == 0 and shape == -1):
        return known
    if shape.ndim != 1 or (shape < -1).any():
        raise PbconvError(f"shape must be -1 or a vector of sizes and -1, but is {shape.tolist()}")
    wanted = tuple(None if dim == -1 else dim for dim in shape.tolist())
    return shapes.merge(wanted, known, "shape and the ragged tensor's shape")


def _rows_and_columns(kind: str, partition: Array, row_count: int) -> tuple[Array, Array]:
    if kind == "ROW_SPLITS":
        check_splits(partition, partition[-1] if len(partition) else 0, "row splits")
        shapes.same_dim(len(partition) - 1, row_count, "the numbers of rows in nested partitions")
        limits.check_tensor([int(partition[-1])], 8)
        return positions_in_rows(np.diff(partition))
    if ((partition < 0) | (partition >= row_count)).any() or (np.diff(partition) < 0).any():
        raise PbconvError(f"value_rowids must be sorted and in [0, {row_count})")
    return partition, np.arange(len(partition)) - partition.searchsorted(partition)


@op("RaggedTensorToTensor", shape=_padded_shape)
def ragged_to_tensor(
    shape: Ints,
    values: Array,
    default: Array,
    partitions: list[Array],
    *,
    row_partition_types: tuple[str, ...],
) -> Array:
    levels = list(zip(row_partition_types, partitions))
    has_size = row_partition_types[0] == "FIRST_DIM_SIZE"
    count = int(levels.pop(0)[1]) if has_size else len(partitions[0]) - 1
    if count < 0:
        raise PbconvError(f"the number of rows must not be negative, but is {count}")
    dims = [count]
    indices: list[Array] = []
    for kind, partition in levels:
        rows, columns = _rows_and_columns(kind, partition, count)
        indices = [*([axis[rows] for axis in indices] or [rows]), columns]
        dims.append(int(columns.max(initial=-1)) + 1)
        count = len(rows)
    shapes.same_dim(count, len(values), "the numbers of partitioned and of given values")
    if shape != (-1,):
        dims = [dim if wanted == -1 else wanted for dim, wanted in zip(dims, shape)]
    limits.check_tensor([*dims, *values.shape[1:]], values.itemsize)
    dense = np.full([*dims, *values.shape[1:]], default, values.dtype)
    kept = np.all([axis < dim for axis, dim in zip(indices, dims)], 0)
    dense[tuple(axis[kept] for axis in indices)] = values[kept]
    return dense
