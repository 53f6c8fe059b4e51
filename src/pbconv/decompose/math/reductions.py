"""Reductions, running totals, and ops that depend on the order of values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.decompose.driver import decomposition
from pbconv.decompose.fallbacks import require_wide
from pbconv.decompose.scan import scan
from pbconv.graph import Node
from pbconv.kernel.inputs import Ints
from pbconv.rewrite.builder import Builder, Value, require

_SCANS = {"Cumsum": 0, "Cumprod": 1, "CumulativeLogsumexp": -math.inf}


@decomposition("Mean")
def mean(b: Builder, x: Value, axes: Ints, *, keep_dims: bool) -> Any:
    require_wide(x)
    count = b.constant(math.prod(x.size(axis) for axis in axes))
    if x.dtype.kind != "float":
        count = b.Maximum(count, 1)
    if not x.dtype.is_integer:
        return b.Sum(x, axes, keep_dims=keep_dims) / count.astype(x.dtype)
    wide = dtypes.UINT64 if x.dtype is dtypes.UINT64 else dtypes.INT64
    total = b.Sum(x.astype(wide), axes, keep_dims=keep_dims)
    return b.TruncateDiv(total, count.astype(wide)).astype(x.dtype)


@decomposition("Any")
def any_true(b: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Any:
    return b.Max(x.astype(dtypes.INT32), axes, keep_dims=keep_dims) > 0


@decomposition("All")
def all_true(b: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Any:
    return ~b.Any(~x, axes, keep_dims=keep_dims)


@decomposition("EuclideanNorm")
def norm(b: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Any:
    require_wide(x)
    squares = x * (b.Conj(x) if x.dtype.kind == "complex" else x)
    total = b.Sum(squares, axes, keep_dims=keep_dims)
    return b.Sqrt(total.astype(dtypes.FLOAT64) if x.dtype.is_integer else total).astype(x.dtype)


@decomposition("L2Loss")
def l2_loss(b: Builder, x: Value) -> Any:
    require_wide(x)
    return b.Sum(x * x, list(range(x.rank))) / 2


@decomposition("ArgMax", "ArgMin")
def place_of_extreme(b: Builder, x: Value, axis: int, *, output_type: DType, node: Node) -> Any:
    """The first, and as in TensorFlow never that of a NaN."""
    kind, axis = node.op.removeprefix("Arg"), axis % x.rank
    if x.dtype is dtypes.BOOL:
        x = x.astype(dtypes.INT32)
    if x.dtype.kind == "float":
        x = b.where(b.IsNan(x), -math.inf if kind == "Max" else math.inf, x)
    count = x.size(axis)
    places = b.arange(count).reshape([count, *[1] * (x.rank - axis - 1)])
    is_best = b.Equal(x, b.op(kind, x, axis, keep_dims=True))
    return b.Min(b.where(is_best, places, count), axis).astype(output_type)


def _log_add_exp(b: Builder, x: Value, y: Value) -> Value:
    larger = b.Maximum(x, y)
    return b.where(b.IsInf(larger), larger, larger + b.Log1p(b.Exp(-b.Abs(x - y))))


def _combined(b: Builder, op: str, x: Value, y: Value) -> Value:
    if op == "CumulativeLogsumexp":
        return _log_add_exp(b, x, y)
    return x + y if op == "Cumsum" else x * y


@decomposition(*_SCANS, priority=1)
def scan_by_doubling(
    b: Builder, x: Value, axis: int, *, exclusive: bool, reverse: bool, node: Node
) -> Value:
    """Each step combines every element with the one twice as far back as the last step did."""
    require(not x.dtype.is_narrow_float, "TensorFlow rounds each of its steps")
    count, axis = x.dim(axis), axis % x.rank
    start = b.constant(_SCANS[node.op], x.dtype)

    def shifted(x: Value, distance: int) -> Any:
        paddings = np.zeros((x.rank, 2), np.int32)
        paddings[axis, int(reverse)] = distance
        kept = slice(distance, None) if reverse else slice(0, count - distance)
        return b.PadV2(x.along(axis, kept), paddings, start)

    if exclusive and count:
        x = shifted(x, 1)
    for step in range(max(count - 1, 0).bit_length()):
        x = _combined(b, node.op, x, shifted(x, 2**step))
    return x


@decomposition(*_SCANS)
def scan_in_a_loop(
    b: Builder, x: Value, axis: int, *, exclusive: bool, reverse: bool, node: Node
) -> Value:
    """For a dynamic length. The loop's body is decomposed later, so its ops are tried here."""
    require(not x.dtype.is_narrow_float, "TensorFlow rounds each of its steps")
    require(x.shape[axis] is None, "its length is fixed")
    _combined(b, node.op, x, x)

    def step(
        b: Builder, old: list[Value], items: list[Value], _: list[Value]
    ) -> tuple[Value, list[Value]]:
        new = _combined(b, node.op, old[0], items[0])
        return old[0] if exclusive else new, [new]

    x = x.moveaxis(axis, 0)
    start = b.full(x.sizes[1:], _SCANS[node.op], x.dtype)
    totals, _ = scan(b, step, [start], [b.ReverseV2(x, [0]) if reverse else x])
    turned: Value = b.ReverseV2(totals, [0]) if reverse else totals
    return turned.moveaxis(0, axis)


@decomposition("NthElement")
def nth_element(b: Builder, x: Value, n: Value, *, reverse: bool) -> Any:
    rank = n + 1 if reverse else x.size(-1) - n
    return b.TopKV2(x, rank)[0][..., -1]


@decomposition("InTopKV2")
def in_top_k(b: Builder, predictions: Value, targets: Value, k: Value) -> Any:
    chosen = b.Equal(targets.expand(1), b.arange(predictions.size(1), targets.dtype))
    scores = b.Sum(b.where(chosen, predictions, 0), 1, keep_dims=True)
    better = b.Sum((predictions > scores).astype(k.dtype), 1)
    return b.Any(chosen, 1) & b.All(b.IsFinite(predictions), 1) & (better < k)


@decomposition("LowerBound", "UpperBound")
def bisect(b: Builder, rows: Value, values: Value, *, out_type: DType, node: Node) -> Value:
    length, longest = rows.size(1), 2**31 - 1 if rows.shape[1] is None else rows.dim(1)
    low, high = (b.full(values.sizes, end, dtypes.INT32) for end in (0, length))
    for _ in range(longest.bit_length()):
        middle = (low + high) // 2
        probes = b.GatherV2(rows, b.Minimum(middle, length - 1), 1, batch_dims=1)
        onward = (~(values < probes) if node.op == "UpperBound" else probes < values) & (low < high)
        low, high = b.where(onward, middle + 1, low), b.where(onward, high, middle)
    return low.astype(out_type)
