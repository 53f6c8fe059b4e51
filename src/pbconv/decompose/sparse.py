"""Sparse and ragged tensors, and other results whose sizes depend on values."""

from __future__ import annotations

import math
from typing import Any

from pbconv.base.dtypes import INT32, INT64, DType
from pbconv.decompose.driver import decomposition
from pbconv.rewrite.builder import Builder, Value, require


def _true_places(b: Builder, mask: Value) -> Value:
    places: Value = b.Where(mask)
    return places.reshape([-1])


def _splits(b: Builder, lengths: Value) -> Value:
    """Where each row starts, and where the last one ends."""
    splits: Value = b.Cumsum(b.concat([[0], lengths], 0), 0)
    return splits


def _rows_and_columns(b: Builder, splits: Value) -> tuple[Value, Value]:
    """Of every element. Its row is the number of rows that end at or before it."""
    splits = splits.astype(INT32)
    ends, count = splits[1:], splits[-1]
    rows = b.Cumsum(b.UnsortedSegmentSum(b.OnesLike(ends), ends, count + 1), 0)[:-1]
    return rows, b.arange(count) - splits.take(rows)


def _longest(b: Builder, lengths: Value) -> Any:
    return b.Maximum(b.Max(lengths, 0), 0)


@decomposition("DynamicPartition", priority=-1)
def partition_as_fed(b: Builder, data: Value, parts: Value, *, num_partitions: int) -> list[Value]:
    count = math.prod(parts.sizes)
    rows, parts = data.reshape([count, *data.sizes[parts.rank :]]), parts.reshape([count])
    return [rows.take(_true_places(b, b.Equal(parts, part))) for part in range(num_partitions)]


@decomposition("ListDiff")
def list_diff(b: Builder, x: Value, y: Value, *, out_idx: DType) -> list[Value]:
    places = _true_places(b, ~b.Any(b.Equal(x.expand(1), y), 1))
    return [x.take(places), places.astype(out_idx)]


@decomposition("SparseReshape")
def sparse_reshape(b: Builder, indices: Value, old: Value, new: Value) -> list[Value]:
    rest = b.Prod(old, 0) // b.Maximum(b.Abs(b.Prod(new, 0)), 1)
    new = b.where(new < 0, rest, new)
    old_strides, strides = (b.Cumprod(x, 0, exclusive=True, reverse=True) for x in (old, new))
    places = b.Sum(indices * old_strides, 1, keep_dims=True)
    return [places // b.Maximum(strides, 1) % b.Maximum(new, 1), new]


def _filled(b: Builder, indices: Value, values: Value, count: Value, default: Value) -> list[Any]:
    rows = indices[:, 0]
    is_empty = b.Equal(b.UnsortedSegmentSum(b.OnesLike(rows), rows, count), 0)
    added = b.Where(is_empty)
    indices = b.concat([indices, b.Pad(added, [[0, 0], [0, indices.dim(1) - 1]])], 0)
    values = b.concat([values, default.broadcast_to([added.size(0)])], 0)
    # Among equals the first comes first, so this sorts by row and keeps the order within one.
    order = b.TopKV2(-indices[:, 0], indices.size(0))[1]
    new_places = b.InvertPermutation(order)[: rows.size(0)]
    return [indices.take(order), values.take(order), is_empty, new_places.astype(INT64)]


@decomposition("SparseFillEmptyRows")
def fill_empty_rows(b: Builder, indices: Value, values: Value, shape: Value, default: Value) -> Any:
    return _filled(b, indices.reshape([indices.size(0), shape.dim(0)]), values, shape[0], default)


@decomposition("RaggedFillEmptyRows")
def ragged_fill_empty_rows(
    b: Builder, rows: Value, values: Value, count: Value, default: Value
) -> Any:
    indices, *rest = _filled(b, rows.expand(1), values, count, default)
    return [indices[:, 0], *rest]


def _counts_by_row(
    b: Builder, rows: Value, values: Value, weights: Value, count: Any, size: Value, binary: bool
) -> Value:
    size, values = size.astype(INT32), values.reshape([-1])
    if binary or not math.prod(weights.dims):
        weights = b.full(values.sizes, 1, weights.dtype)
    is_counted = values < size.astype(values.dtype)
    places = b.where(is_counted, rows.astype(INT32) * size + values.astype(INT32), -1)
    counts: Value = b.UnsortedSegmentSum(weights.reshape([-1]), places, size * count)
    return (b.Minimum(counts, 1) if binary else counts).reshape([count, size])


@decomposition("SparseBincount")
def sparse_bincount(
    b: Builder,
    indices: Value,
    values: Value,
    shape: Value,
    size: Value,
    weights: Value,
    *,
    binary_output: bool,
) -> Value:
    if shape.dim(0) == 1:
        return _counts_by_row(b, b.constant(0), values, weights, 1, size, binary_output)[0]
    count = shape[0].astype(INT32)
    return _counts_by_row(b, indices[:, 0], values, weights, count, size, binary_output)


@decomposition("RaggedBincount")
def ragged_bincount(
    b: Builder, splits: Value, values: Value, size: Value, weights: Value, *, binary_output: bool
) -> Value:
    rows, _ = _rows_and_columns(b, splits)
    return _counts_by_row(b, rows, values, weights, splits.size(0) - 1, size, binary_output)


@decomposition("RaggedRange")
def ragged_range(b: Builder, starts: Value, stops: Value, deltas: Value, *, Tsplits: DType) -> Any:
    if starts.dtype.is_integer:
        steps = -((starts - stops) // deltas)
    else:
        steps = b.Ceil((stops - starts) / deltas)
    lengths = b.Maximum(steps, 0).astype(INT32).reshape([-1])
    splits = _splits(b, lengths)
    rows, columns = _rows_and_columns(b, splits)
    first, step = (x.broadcast_to(lengths.sizes).take(rows) for x in (starts, deltas))
    return splits.astype(Tsplits), first + columns.astype(starts.dtype) * step


@decomposition("RaggedGather")
def ragged_gather(b: Builder, splits: list[Value], values: Value, indices: Value) -> list[Value]:
    dims, dtype = indices.sizes, splits[0].dtype
    made = [b.arange(math.prod(dims[:axis]) + 1) * dims[axis] for axis in range(1, indices.rank)]
    chosen = indices.reshape([-1])
    for level in splits:
        starts = level.astype(INT32).take(chosen)
        made.append(_splits(b, level[1:].astype(INT32).take(chosen) - starts))
        rows, columns = _rows_and_columns(b, made[-1])
        chosen = starts.take(rows) + columns
    kept = made if indices.rank else made[1:]
    return [*(x.astype(dtype) for x in kept), values.take(chosen)]


@decomposition("RaggedTensorToSparse")
def ragged_to_sparse(b: Builder, splits: list[Value], values: Value) -> list[Value]:
    shape, count = [splits[0].size(0) - 1], values.size(0)
    indices = b.arange(shape[0]).expand(1)
    levels = [level.astype(INT32) for level in splits]
    shape += [_longest(b, level[1:] - level[:-1]) for level in levels]
    for size in values.sizes[1:]:
        levels.append(b.arange(count + 1) * size)
        shape.append(size)
        count = count * size
    for level in levels:
        rows, columns = _rows_and_columns(b, level)
        indices = b.concat([indices.take(rows), columns.expand(1)], 1)
    return [indices.astype(INT64), values.reshape([-1]), b.vector(shape).astype(INT64)]


@decomposition("RaggedTensorToTensor")
def ragged_to_tensor(
    b: Builder,
    shape: Value,
    values: Value,
    default: Value,
    partitions: list[Value],
    *,
    row_partition_types: tuple[str, ...],
) -> Value:
    """Each place of the result looks up its value, or one more row that holds the default."""
    levels = [(kind, x.astype(INT32)) for kind, x in zip(row_partition_types, partitions)]
    count = levels.pop(0)[1] if levels[0][0] == "FIRST_DIM_SIZE" else partitions[0].size(0) - 1
    require(
        not shape.rank or shape.dim(0) == len(levels) + values.rank,
        "its shape has the wrong length",
    )

    def wanted(axis: int, needed: Any) -> Any:
        asked = (shape[axis] if shape.rank else shape).astype(INT32)
        if asked.constant is not None:
            return needed if asked.constant < 0 else int(asked.constant)
        return b.where(asked < 0, needed, asked)

    places = b.Minimum(b.arange(wanted(0, count)), count)
    for axis, (kind, splits) in enumerate(levels, 1):
        if kind == "VALUE_ROWIDS":
            splits = _splits(b, b.UnsortedSegmentSum(b.OnesLike(splits), splits, count))
        lengths, count = splits[1:] - splits[:-1], splits[-1]
        columns = b.arange(wanted(axis, _longest(b, lengths)))
        is_inside = columns < b.concat([lengths, [0]], 0).take(places).expand(-1)
        places = b.where(is_inside, splits.take(places).expand(-1) + columns, count)
    return b.concat([values, default.broadcast_to([1, *values.sizes[1:]])], 0).take(places)


@decomposition("CTCGreedyDecoder")
def decode_greedily(
    b: Builder, logits: Value, lengths: Value, *, merge_repeated: bool, blank_index: int
) -> list[Value]:
    steps, batch, classes = logits.sizes
    logits = logits.transpose([1, 0, 2])
    labels = b.ArgMax(logits, 2)
    is_inside = b.arange(steps) < lengths.expand(1)
    kept = is_inside & b.NotEqual(labels, b.constant(blank_index % classes).astype(INT64))
    if merge_repeated:
        kept = kept & b.NotEqual(labels, b.PadV2(labels, [[0, 0], [1, 0]], -1)[:, :-1])
    places, ones = b.Where(kept), kept.astype(INT32)
    columns = b.GatherNd(b.Cumsum(ones, 1, exclusive=True), places).astype(INT64)
    return [
        b.concat([places[:, :1], columns.expand(1)], 1),
        b.GatherNd(labels, places),
        b.vector([batch, _longest(b, b.Sum(ones, 1))]).astype(INT64),
        -b.Sum(b.where(is_inside, b.Max(logits, 2), 0), 1, keep_dims=True),
    ]
