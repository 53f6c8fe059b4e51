"""Gathers, scatters and segments.

An index that TensorFlow would refuse gives whatever the target makes of it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array, DType
from pbconv.decompose.array.reshaping import zero
from pbconv.decompose.driver import decomposition
from pbconv.decompose.fallbacks import require_wide
from pbconv.decompose.sizes import items_of
from pbconv.decompose.twins import divide
from pbconv.graph import Node
from pbconv.rewrite.builder import Builder, Value, require

# A scatter that a target lacks compares every update with every row.
_MOST_COMPARED = 2**24
_SCATTERS = {"Sum": "Add", "Max": "Max", "Min": "Min"}


def _check_policy(bad_indices_policy: str) -> None:
    require(bad_indices_policy != "IGNORE", "it ignores bad indices")


def _flat_positions(b: Builder, indices: Value, sizes: Sequence[Any]) -> Value:
    """Of index vectors along the last axis, in an array of these sizes."""
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    positions: Value = b.Sum(indices * b.vector(strides).astype(indices.dtype), -1)
    return positions


def _usable(indices: Value) -> Value:
    return indices if indices.dtype is dtypes.INT64 else indices.astype(dtypes.INT32)


@decomposition("GatherV2", priority=-1)
def gather_strings(b: Builder, x: Value, indices: Value, axis: int, *, batch_dims: int) -> Value:
    """For a target that gathers them only from a vector."""
    require(x.dtype is dtypes.STRING and x.rank > 1, "it is not on a matrix of strings")
    count = math.prod(x.sizes)
    places = b.GatherV2(b.arange(count).reshape(x.sizes), indices, axis, batch_dims=batch_dims)
    return x.reshape([count]).take(places)


@decomposition("SelectV2", priority=-1)
def select_labels(b: Builder, condition: Value, then: Value, otherwise: Value) -> Value:
    """A choice between constant strings, for a target that can only gather those."""
    is_constant = then.constant is not None and otherwise.constant is not None
    require(then.dtype is dtypes.STRING and is_constant, "it is not between constant strings")
    sizes = [math.prod(x.dims) for x in (then, otherwise)]
    first, second = b.arange(sizes[0]), b.arange(sizes[1]) + sizes[0]
    places = b.where(condition, first.reshape(then.dims), second.reshape(otherwise.dims))
    return b.concat([then.reshape([-1]), otherwise.reshape([-1])], 0).take(places)


@decomposition("GatherV2")
def gather_in_batches(b: Builder, x: Value, indices: Value, axis: int, *, batch_dims: int) -> Value:
    batch = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    require(batch, "it has no batch axes")
    axis, indices = axis % x.rank, _usable(indices)
    shared, between, after = x.sizes[:batch], x.sizes[batch:axis], x.sizes[axis + 1 :]
    count, rows, picked = math.prod(shared), math.prod(between), indices.sizes[batch:]
    starts = b.arange(count * rows).reshape([count, rows, 1]) * x.size(axis)
    places = indices.reshape([count, 1, math.prod(picked)]) + starts.astype(indices.dtype)
    flat = x.reshape([count * rows * x.size(axis), math.prod(after)])
    return flat.take(places).reshape([*shared, *between, *picked, *after])


@decomposition("GatherNd")
def gather_nd(b: Builder, x: Value, indices: Value, *, bad_indices_policy: str) -> Value:
    _check_policy(bad_indices_policy)
    depth = indices.dim(-1)
    rows = x.reshape([math.prod(x.sizes[:depth]), *x.sizes[depth:]])
    return rows.take(_flat_positions(b, _usable(indices), x.sizes[:depth]))


@decomposition("ScatterNd")
def scatter_into_zeros(
    b: Builder, indices: Value, updates: Value, sizes: Value, *, bad_indices_policy: str
) -> Any:
    _check_policy(bad_indices_policy)
    if updates.dtype is dtypes.BOOL:
        return b.ScatterNd(indices, updates.astype(dtypes.INT32), sizes) > 0
    return b.TensorScatterAdd(b.BroadcastTo(zero(b, updates.dtype), sizes), indices, updates)


@decomposition("TensorScatterSub")
def scatter_by_adding(
    b: Builder, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str
) -> Any:
    _check_policy(bad_indices_policy)
    return b.TensorScatterAdd(x, indices, -updates)


def _as_rows(b: Builder, x: Value, indices: Value, updates: Value) -> tuple[Value, Value, Value]:
    """The target and the updates as matrices, and the row of each update."""
    require(indices.rank > 1, "its indices are a vector")
    depth, count = indices.dim(-1), math.prod(indices.sizes[:-1])
    width = math.prod(x.sizes[depth:])
    positions = _flat_positions(b, _usable(indices), x.sizes[:depth]).astype(dtypes.INT32)
    rows = x.reshape([math.prod(x.sizes[:depth]), width])
    return rows, positions.reshape([count]), updates.reshape([count, width])


@decomposition("TensorScatterUpdate")
def scatter_by_gathering(
    b: Builder, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str
) -> Value:
    """Each row looks up the last update that names it."""
    _check_policy(bad_indices_policy)
    rows, positions, new = _as_rows(b, x, indices, updates)
    count = rows.size(0)
    last = b.UnsortedSegmentMax(b.arange(new.size(0)) + count, positions, count)
    return b.concat([rows, new], 0).take(b.Maximum(last, b.arange(count))).reshape(x.sizes)


@decomposition("TensorScatterAdd", "TensorScatterMax", "TensorScatterMin")
def scatter_by_segments(
    b: Builder, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str, node: Node
) -> Any:
    _check_policy(bad_indices_policy)
    require(x.dtype is not dtypes.BOOL, "it is on booleans")
    rows, positions, new = _as_rows(b, x, indices, updates)
    kind = node.op.removeprefix("TensorScatter")
    if kind == "Add":
        return x + b.UnsortedSegmentSum(new, positions, rows.size(0)).reshape(x.sizes)
    found = b.op(f"UnsortedSegment{kind}", new, positions, rows.size(0)).reshape(x.sizes)
    result = b.op(f"{kind}imum", x, found)
    if x.dtype.kind != "float":
        return result
    # A segment starts from the last finite value, which would replace an infinity in x.
    counts = b.NotEqual(new, -math.inf if kind == "Max" else math.inf).astype(dtypes.INT32)
    is_updated = b.UnsortedSegmentMax(counts, positions, rows.size(0)) > 0
    return b.where(is_updated.reshape(x.sizes), result, x)


def _start_of(kind: str, dtype: DType) -> Any:
    if kind in ("Sum", "Prod"):
        return int(kind == "Prod")
    require(not dtype.is_narrow_float or dtype is dtypes.FLOAT16, f"it is on {dtype}")
    span = np.finfo(dtype.numpy) if dtype.kind == "float" else np.iinfo(dtype.numpy)
    return span.min if kind == "Max" else span.max


def _segment_rows(data: Value, ids: Value) -> tuple[Value, Value, list[Any]]:
    count, inner = math.prod(ids.sizes), data.sizes[ids.rank :]
    return data.reshape([count, math.prod(inner)]), _usable(ids).reshape([count]), inner


@decomposition("UnsortedSegmentSum", "UnsortedSegmentMax", "UnsortedSegmentMin", priority=1)
def segments_by_scattering(b: Builder, data: Value, ids: Value, count: Value, *, node: Node) -> Any:
    """Rows with a negative id go to a spare segment."""
    kind, count = node.op.removeprefix("UnsortedSegment"), count.astype(dtypes.INT32)
    rows, ids, inner = _segment_rows(data, ids)
    starts = b.full([count + 1, rows.size(1)], _start_of(kind, data.dtype), data.dtype)
    places = b.where(ids < 0, count.astype(ids.dtype), ids).expand(1)
    totals = b.op(f"TensorScatter{_SCATTERS[kind]}", starts, places, rows)
    return totals[:count].reshape([count, *inner])


@decomposition(*(f"UnsortedSegment{kind}" for kind in ("Sum", "Prod", "Max", "Min")))
def segments_by_comparing(b: Builder, data: Value, ids: Value, count: int, *, node: Node) -> Any:
    kind = node.op.removeprefix("UnsortedSegment")
    require(count * math.prod(data.dims) <= _MOST_COMPARED, "it has too many segments to compare")
    rows, ids, inner = _segment_rows(data, ids)
    start = b.constant(_start_of(kind, data.dtype), data.dtype)
    belongs = b.Equal(b.arange(count, ids.dtype).reshape([count, 1, 1]), ids.expand(1))
    totals = b.op(kind, b.where(belongs, rows, start), 1).reshape([count, *inner])
    return b.op(f"{kind}imum", totals, start) if kind in ("Max", "Min") else totals


def _segment_count(b: Builder, ids: Value) -> Any:
    return b.Maximum(b.Max(ids.astype(dtypes.INT32), 0), -1) + 1


def _lengths(b: Builder, data: Value, ids: Value, count: Value) -> Value:
    lengths: Value = b.UnsortedSegmentSum(b.OnesLike(ids).astype(dtypes.INT32), ids, count)
    return lengths.reshape([count.astype(dtypes.INT32), *[1] * (data.rank - 1)])


def _over_runs(b: Builder, kind: str, data: Value, ids: Value, count: Value) -> Any:
    if kind in ("Sum", "Prod"):
        return b.op(f"UnsortedSegment{kind}", data, ids, count)
    lengths = _lengths(b, data, ids, count)
    if kind in ("Max", "Min"):
        return b.where(lengths > 0, b.op(f"UnsortedSegment{kind}", data, ids, count), 0)
    require_wide(data)
    divisor = b.Maximum(lengths, 1).astype(data.dtype)
    divisor = b.Sqrt(divisor) if kind == "SqrtN" else divisor
    return divide(b, b.UnsortedSegmentSum(data, ids, count), divisor)


@decomposition(*(f"Segment{kind}" for kind in ("Sum", "Mean", "Prod", "Max", "Min")))
def sorted_segments(b: Builder, data: Value, ids: Value, *, node: Node) -> Any:
    return _over_runs(b, node.op.removeprefix("Segment"), data, ids, _segment_count(b, ids))


@decomposition(
    *(
        f"SparseSegment{kind}{counted}"
        for kind in ("Sum", "Mean", "SqrtN")
        for counted in ("", "WithNumSegments")
    )
)
def sparse_segments(
    b: Builder, data: Value, indices: Value, ids: Value, count: Value | None = None, *, node: Node
) -> Any:
    kind = node.op.removeprefix("SparseSegment").removesuffix("WithNumSegments")
    count = _segment_count(b, ids) if count is None else count
    return _over_runs(b, kind, data.take(indices), ids, count)


@decomposition("SparseToDense")
def densify(b: Builder, indices: Value, sizes: Value, values: Value, default: Value) -> Any:
    count = indices.size(0) if indices.rank else 1
    dense = b.BroadcastTo(default, sizes)
    return b.TensorScatterUpdate(
        dense, indices.reshape([count, sizes.dim(0)]), values.broadcast_to([count])
    )


@decomposition("InvertPermutation")
def invert_permutation(b: Builder, order: Value) -> Any:
    return b.UnsortedSegmentSum(b.arange(order.size(0)), order, order.size(0)).astype(order.dtype)


@decomposition("UnravelIndex")
def unravel_index(b: Builder, indices: Value, dims: Value) -> Any:
    sizes, digits = items_of(dims), []
    for size in (b.constant(size).astype(indices.dtype) for size in reversed(sizes)):
        digits.append(indices % size)
        indices = indices // size
    return b.Pack(digits[::-1])


@decomposition("DynamicPartition")
def partition(b: Builder, data: Value, partitions: Array, *, num_partitions: int) -> list[Value]:
    rows = data.reshape([partitions.size, *data.sizes[partitions.ndim :]])
    return [rows.take(np.flatnonzero(partitions == part)) for part in range(num_partitions)]


@decomposition("DynamicStitch")
def stitch(b: Builder, indices: list[Value], data: list[Value]) -> Any:
    inner = data[0].sizes[indices[0].rank :]
    counts = [math.prod(places.sizes) for places in indices]
    places = b.concat([x.reshape([count]) for x, count in zip(indices, counts)], 0)
    rows = b.concat([x.reshape([count, *inner]) for x, count in zip(data, counts)], 0)
    empty = zero(b, rows.dtype).broadcast_to([_segment_count(b, places), *inner])
    return b.TensorScatterUpdate(empty, places.expand(1), rows)


@decomposition("Bincount", "DenseBincount")
def bincount(
    b: Builder,
    values: Value,
    size: Value,
    weights: Value,
    *,
    node: Node,
    binary_output: bool = False,
) -> Any:
    size, values = size.astype(dtypes.INT32), _usable(values)
    leading = values.sizes[:-1] if node.op == "DenseBincount" else []
    rows = math.prod(leading)
    places = values
    if leading:
        places = values + (b.arange(rows).expand(1) * size).astype(values.dtype)
    dtype = weights.dtype
    if binary_output or 0 in weights.shape:  # More targets add int32 than int64.
        weights = b.full(values.sizes, 1, dtypes.INT32 if dtype is dtypes.INT64 else dtype)
    elif None in weights.shape:  # If they turn out empty, every value counts as 1.
        ones = b.full([math.prod(values.sizes)], 1, weights.dtype)
        weights = b.concat([weights.reshape([-1]), ones], 0)[: ones.size(0)]
    places = b.where(values < size.astype(values.dtype), places, -1)
    counts = b.UnsortedSegmentSum(weights.reshape(values.sizes), places, size * rows)
    counts = b.Minimum(counts, 1) if binary_output else counts
    return counts.astype(dtype).reshape([*leading, size])
