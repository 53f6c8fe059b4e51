"""Slices, reversals and padding, as gathers and joins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.decompose.array.reshaping import zero
from pbconv.decompose.driver import decomposition
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Ints, Vector, partial_ints
from pbconv.rewrite.builder import Builder, Value, require

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _items(vector: Value) -> list[Any]:
    """Each as an int if it is known, or else as an int32 scalar."""
    known = partial_ints(vector.fact) or (None,) * vector.dim(0)
    return [
        vector.take(place).astype(dtypes.INT32) if item is None else item
        for place, item in enumerate(known)
    ]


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


@decomposition("StridedSlice")
def slice_at_fed_places(
    b: Builder, x: Value, begin: Value, end: Value, strides: Vector, *, node: Node
) -> Value:
    """Single indices that are computed become gathers, so that the result's shape is known."""
    starts, stops = _items(begin), _items(end)
    steps = list(sliced_axes(x.rank, len(strides), node))
    fed = [
        (p, axis) for kind, p, axis in steps if kind == "shrink" and isinstance(starts[p], Value)
    ]
    require(fed, "")
    for place, axis in fed:
        index = b.where(starts[place] < 0, starts[place] + x.size(axis), starts[place])
        x, starts[place], stops[place] = x.take(index.reshape([1]), axis), 0, 1
    masks = {name: node.attrs[name] for name in _MASKS}
    rest: Value = b.StridedSlice(x, b.vector(starts), b.vector(stops), strides, **masks)
    return rest


@decomposition("StridedSlice")
def slice_by_gathers(
    b: Builder,
    x: Value,
    begin: Vector,
    end: Vector,
    strides: Vector,
    *,
    node: Node,
    results: Sequence[Fact],
) -> Value:
    for kind, place, axis in sliced_axes(x.rank, len(begin), node):
        if kind == "new":
            continue
        everything = range(x.dim(axis))
        if kind == "shrink":
            x = x.take([everything[begin[place]]], axis)
            continue
        kept = everything[bounds_of(node, place, begin[place], end[place], strides[place])]
        if kept != everything:
            x = x.take(np.array(kept, np.int32), axis)
    require(shapes.is_static(results[0].shape), "its result has open sizes")
    return x.reshape(results[0].shape or ())


@decomposition("Slice")
def constant_slice(b: Builder, x: Value, begin: Vector, size: Vector) -> Value:
    spans = [slice(at, None if count < 0 else at + count) for at, count in zip(begin, size)]
    return x[tuple(spans)] if spans else x


@decomposition("Slice")
def slice_at_fed_start(b: Builder, x: Value, begin: Value, size: Vector) -> Value:
    for axis, (start, count) in enumerate(zip(_items(begin), size)):
        count = x.size(axis) - start if count < 0 else count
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
    for shift, axis in zip(_items(shifts.reshape([-1])), axes):
        if x.shape[axis] != 0:
            x = x.take((b.arange(x.size(axis)) - shift % x.size(axis)) % x.size(axis), axis)
    return x


@decomposition("Pad")
def pad(b: Builder, x: Value, paddings: Value) -> Any:
    return b.PadV2(x, paddings, zero(b, x.dtype))


@decomposition("PadV2")
def pad_by_joining(b: Builder, x: Value, paddings: Array, value: Value) -> Value:
    for axis, ends in enumerate(paddings.tolist()):
        before, after = (
            [value.broadcast_to([*x.sizes[:axis], count, *x.sizes[axis + 1 :]])] if count else []
            for count in ends
        )
        x = b.concat([*before, x, *after], axis)
    return x


@decomposition("MirrorPad")
def mirror_pad(b: Builder, x: Value, paddings: Array, *, mode: str) -> Value:
    style: Any = mode.lower()
    for axis, ends in enumerate(paddings.tolist()):
        if any(ends):
            x = x.take(np.pad(np.arange(x.dim(axis), dtype=np.int32), ends, style), axis)
    return x


@decomposition("MatrixBandPart")
def band_part(b: Builder, x: Value, lower: Value, upper: Value) -> Value:
    offsets = b.arange(x.size(-1), lower.dtype) - b.arange(x.size(-2), lower.dtype).expand(1)
    inside = ((lower < 0) | (-offsets <= lower)) & ((upper < 0) | (offsets <= upper))
    return b.where(inside, x, zero(b, x.dtype))
