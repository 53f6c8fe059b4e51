"""Slices, reversals and padding, as gathers and joins."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.decompose.array.reshaping import zero
from pbconv.decompose.driver import decomposition
from pbconv.decompose.sizes import clamped, items_of, larger
from pbconv.graph import Node
from pbconv.kernel.inputs import Ints, Vector
from pbconv.rewrite.builder import Builder, Value, require

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def sliced_axes(rank: int, count: int, node: Node) -> Iterator[tuple[str, int, int]]:
    """For a strided slice: each step's kind, its place in the vectors and its axis of the input.

    A kind is "new", "shrink" or "range". The axes under the ellipsis are passed over.
    """
    _, _, ellipsis, new, shrink = (node.attrs[name] for name in _MASKS)
    indexed = sum(not (ellipsis | new) >> place & 1 for place in range(count))
    axis = 0
    for place in range(count):
        if ellipsis >> place & 1:
            axis += rank - indexed
        elif new >> place & 1:
            yield "new", place, axis
        else:
            yield "shrink" if shrink >> place & 1 else "range", place, axis
            axis += 1


def bounds_of(node: Node, place: int, start: Any, stop: Any, step: Any) -> slice:
    from_start, to_end = (node.attrs[name] >> place & 1 for name in _MASKS[:2])
    return slice(None if from_start else start, None if to_end else stop, step)


@decomposition("StridedSlice", priority=1)
def slice_at_fed_places(
    b: Builder, x: Value, begin: Value, end: Value, strides: Vector, *, node: Node
) -> Value:
    """Single indices that are computed become gathers, so that the result's shape is known."""
    starts, stops = items_of(begin), items_of(end)
    steps = list(sliced_axes(x.rank, len(strides), node))
    fed = [
        (p, axis) for kind, p, axis in steps if kind == "shrink" and isinstance(starts[p], Value)
    ]
    require(fed, "it has no computed index")
    for place, axis in fed:
        index = b.where(starts[place] < 0, starts[place] + x.size(axis), starts[place])
        x, starts[place], stops[place] = x.take(index.reshape([1]), axis), 0, 1
    masks = {name: node.attrs[name] for name in _MASKS}
    rest: Value = b.StridedSlice(x, b.vector(starts), b.vector(stops), strides, **masks)
    return rest


@decomposition("StridedSlice")
def slice_by_gathers(
    b: Builder, x: Value, begin: Value, end: Value, strides: Vector, *, node: Node
) -> Value:
    """Each axis is gathered by a slice of its own indices."""
    starts, stops = items_of(begin), items_of(end)
    for kind, place, axis in reversed(list(sliced_axes(x.rank, len(strides), node))):
        span = bounds_of(node, place, starts[place], stops[place], strides[place])
        if kind == "new":
            x = x.expand(axis)
        elif kind == "shrink":
            x = x.take(starts[place] % x.size(axis), axis)
        elif span != slice(None, None, 1):
            x = x.take(b.arange(x.size(axis))[span], axis)
    return x


def _sliced_positions(b: Builder, sizes: list[Any], bounds: Sequence[Value], node: Node) -> Value:
    """The flat position of each element that the node's strided slice selects."""
    everything = b.arange(math.prod(sizes)).reshape(sizes)
    masks = {name: node.attrs[name] for name in _MASKS}
    positions: Value = b.StridedSlice(everything, *bounds, **masks)
    return positions


def _with_slice(b: Builder, x: Value, bounds: Sequence[Value], new: Value, node: Node) -> Any:
    positions = _sliced_positions(b, x.sizes, bounds, node)
    count = math.prod(positions.sizes)
    new = new.broadcast_to(positions.sizes).reshape([count])
    flat = x.reshape([math.prod(x.sizes)])
    return b.TensorScatterUpdate(flat, positions.reshape([count, 1]), new).reshape(x.sizes)


@decomposition("TensorStridedSliceUpdate")
def update_slice(
    b: Builder, x: Value, begin: Value, end: Value, strides: Value, new: Value, *, node: Node
) -> Any:
    return x if 0 in (*x.shape, *new.shape) else _with_slice(b, x, [begin, end, strides], new, node)


@decomposition("StridedSliceGrad")
def slice_gradient(
    b: Builder, sizes: Value, begin: Value, end: Value, strides: Value, new: Value, *, node: Node
) -> Any:
    zeros = zero(b, new.dtype).broadcast_to(items_of(sizes))
    return zeros if 0 in new.shape else _with_slice(b, zeros, [begin, end, strides], new, node)


@decomposition("XlaDynamicUpdateSlice", priority=1)
def update_block(b: Builder, x: Value, update: Value, starts: Value) -> Value:
    """Each element looks up its place in the update, and takes that if it is inside."""
    if 0 in update.shape:
        return x
    inside = b.constant(True)
    for axis, (start, whole, size) in enumerate(zip(items_of(starts), x.sizes, update.sizes)):
        if isinstance(whole, int) and whole == size:
            continue
        places = b.arange(whole) - clamped(b, start, whole - size + 1)
        along = [whole, *[1] * (x.rank - axis - 1)]
        inside = inside & ((places >= 0) & (places < size)).reshape(along)
        if isinstance(size, Value):  # It may be 0, and then there is nothing to gather from.
            ends = [[0, int(other == axis)] for other in range(x.rank)]
            update, size = b.Pad(update, ends), size + 1
        update = update.take(clamped(b, places, size), axis)
    return b.where(inside, update, x)


@decomposition("Slice", priority=1)
def constant_slice(b: Builder, x: Value, begin: Vector, size: Vector) -> Value:
    spans = [slice(at, None if count < 0 else at + count) for at, count in zip(begin, size)]
    return x[tuple(spans)] if spans else x


@decomposition("Slice")
def slice_at_fed_start(b: Builder, x: Value, begin: Value, size: Value) -> Value:
    for axis, (start, count) in enumerate(zip(items_of(begin), items_of(size))):
        if isinstance(count, Value):
            count = b.where(count < 0, x.size(axis) - start, count)
        elif count < 0:
            count = x.size(axis) - start
        if isinstance(count, Value) or count != x.shape[axis]:
            x = x.take(b.arange(count) + start, axis)
    return x


@decomposition("ReverseV2")
def reverse(b: Builder, x: Value, axes: Vector) -> Value:
    for axis in axes if x.rank else ():
        x = x.take((x.size(axis) - 1) - b.arange(x.size(axis)), axis)
    return x


@decomposition("ReverseSequence")
def reverse_sequence(
    b: Builder, x: Value, lengths: Value, *, seq_dim: int, batch_dim: int
) -> Value:
    order = [batch_dim, seq_dim, *(a for a in range(x.rank) if a not in (batch_dim, seq_dim))]
    steps, ends = b.arange(x.size(seq_dim)), lengths.astype(dtypes.INT32).expand(1)
    sources = b.where(steps < ends, ends - 1 - steps, steps)
    turned: Value = b.GatherV2(x.transpose(order), sources, 1, batch_dims=1)
    return turned.transpose(np.argsort(order).tolist())


@decomposition("Roll")
def roll(b: Builder, x: Value, shifts: Value, axes: Ints) -> Value:
    for shift, axis in zip(items_of(shifts.reshape([-1])), axes):
        if x.shape[axis] != 0:
            period = larger(b, x.size(axis), 1)
            x = x.take((b.arange(x.size(axis)) - shift % period) % period, axis)
    return x


@decomposition("Pad")
def pad(b: Builder, x: Value, paddings: Value) -> Any:
    return b.PadV2(x, paddings, zero(b, x.dtype))


def _pairs(paddings: Value) -> Iterator[tuple[int, Any, Any]]:
    """Each axis that is padded, and by how many elements before and after."""
    ends = items_of(paddings.reshape([-1]))
    for axis, (before, after) in enumerate(zip(ends[::2], ends[1::2])):
        if before != 0 or after != 0:
            yield axis, before, after


@decomposition("PadV2")
def pad_by_joining(b: Builder, x: Value, paddings: Value, value: Value) -> Value:
    for axis, *ends in _pairs(paddings):
        before, after = (
            [value.broadcast_to([*x.sizes[:axis], n, *x.sizes[axis + 1 :]])] if n != 0 else []
            for n in ends
        )
        x = b.concat([*before, x, *after], axis)
    return x


@decomposition("MirrorPad")
def mirror_pad(b: Builder, x: Value, paddings: Value, *, mode: str) -> Value:
    repeated = int(mode == "SYMMETRIC")
    for axis, before, after in _pairs(paddings):
        size = x.size(axis)
        places = b.arange(before + size + after) - before
        places = b.Maximum(places, -repeated - places)
        x = x.take(b.Minimum(places, 2 * size - 2 + repeated - places), axis)
    return x
