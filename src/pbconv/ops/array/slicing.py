"""Slices, reversals and rotations."""

from __future__ import annotations

from functools import lru_cache
from types import EllipsisType
from typing import Literal, NamedTuple

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Ranked, Shape
from pbconv.graph import Node
from pbconv.kernel.inputs import Ints, PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.ops.array.creation import zeros

Index = tuple[int | slice | EllipsisType | None, ...]
MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _sliced(x: Shape, begin: PartialInts, size: PartialInts) -> Shape:
    ranks = {len(given) for given in (x, begin, size) if given is not None}
    if len(ranks) > 1:
        raise PbconvError(
            f"begin {shapes.show(begin)} and size {shapes.show(size)} must have one value "
            f"for each axis of {shapes.show(x)}"
        )
    if not ranks:
        return None
    unknown = (None,) * ranks.pop()
    dims = []
    for dim, start, count in zip(x or unknown, begin or unknown, size or unknown):
        if count == -1:
            count = None if dim is None or start is None else dim - start
        least_start, least_count = start or 0, count or 0
        too_long = dim is not None and least_start + least_count > dim
        if least_start < 0 or least_count < 0 or too_long:
            raise PbconvError(
                f"the slice at {shapes.show(begin)} of size {shapes.show(size)} "
                f"does not lie within {shapes.show(x)}"
            )
        dims.append(count)
    return tuple(dims)


@op("Slice", shape=_sliced, moves=[0])
def plain_slice(x: Array, begin: Vector, size: Vector) -> Array:
    return x[_block_index(begin, size)]


@lru_cache(maxsize=1024)
def _block_index(begin: Vector, size: Vector) -> Index:
    spans = [slice(at, None if count < 0 else at + count) for at, count in zip(begin, size)]
    return (*spans, ...)


class _Entry(NamedTuple):
    """What one position of a strided slice's vectors stands for."""

    kind: Literal["ellipsis", "new", "shrink", "range"]
    from_start: bool
    to_end: bool


@lru_cache(maxsize=1024)
def _entries(count: int, masks: Ints) -> tuple[_Entry, ...]:
    if masks[2] & (masks[2] - 1) & 0xFFFFFFFF:
        raise PbconvError(f"ellipsis_mask may have only one bit set, but is {masks[2]}")
    entries = []
    for position in range(count):
        from_start, to_end, ellipsis, new, shrink = (bool(mask >> position & 1) for mask in masks)
        if ellipsis or new:
            entries.append(_Entry("ellipsis" if ellipsis else "new", from_start, to_end))
        else:
            entries.append(_Entry("shrink" if shrink else "range", from_start, to_end))
    return tuple(entries)


def _masks(node: Node) -> Ints:
    return tuple([node.attrs[name] for name in MASKS])


def slice_entries(count: int, node: Node) -> tuple[_Entry, ...]:
    return _entries(count, _masks(node))


def strided_shape(
    x: Shape, begin: PartialInts, end: PartialInts, strides: PartialInts, *, node: Node
) -> Shape:
    """The shape of a strided slice by the masks of `node`, with all the checks."""
    return _strided_shape(x, begin, end, strides, _masks(node))


@lru_cache(maxsize=1024)
def _strided_shape(
    x: Shape, begin: PartialInts, end: PartialInts, strides: PartialInts, masks: Ints
) -> Shape:
    counts = {len(vector) for vector in (begin, end, strides) if vector is not None}
    if len(counts) > 1:
        given = ", ".join(map(shapes.show, (begin, end, strides)))
        raise PbconvError(f"begin, end and strides must be equally long, but are {given}")
    if x is None or not counts:
        return None
    entries = _entries(counts.pop(), masks)
    indexed = sum(entry.kind in ("shrink", "range") for entry in entries)
    if indexed > len(x):
        raise PbconvError(f"the slice has {indexed} indices, too many for shape {shapes.show(x)}")
    unknown = (None,) * len(entries)
    dims: list[Dim] = []
    axis = 0
    for entry, *span in zip(entries, begin or unknown, end or unknown, strides or unknown):
        start, stop, step = span
        if entry.kind == "new":
            dims.append(1)
        elif entry.kind == "ellipsis":
            dims += x[axis : axis + len(x) - indexed]
            axis += len(x) - indexed
        else:
            if step == 0:
                raise PbconvError(f"strides must not be zero, but are {shapes.show(strides)}")
            if entry.kind == "range":
                dims.append(_range_length(x[axis], entry, start, stop, step))
            else:
                _check_shrunk(x[axis], start, step, axis)
            axis += 1
    return (*dims, *x[axis:])


def _range_length(dim: Dim, entry: _Entry, start: Dim, stop: Dim, step: Dim) -> Dim:
    if dim is None or step is None:
        return None
    if (start is None and not entry.from_start) or (stop is None and not entry.to_end):
        return None
    return len(range(dim)[_range(entry, start, stop, step)])


def _range(entry: _Entry, start: Dim, stop: Dim, step: int) -> slice:
    return slice(None if entry.from_start else start, None if entry.to_end else stop, step)


def _check_shrunk(dim: Dim, index: Dim, step: Dim, axis: int) -> None:
    if step is not None and step < 0:
        raise PbconvError(f"the stride of a single index must be positive, but is {step}")
    if dim is not None and index is not None:
        shapes.axis_index(index, dim, f"the index for axis {axis}")


@lru_cache(maxsize=1024)
def _strided_index(begin: Vector, end: Vector, strides: Vector, masks: Ints) -> Index:
    index: list[int | slice | EllipsisType | None] = []
    for entry, start, stop, step in zip(_entries(len(begin), masks), begin, end, strides):
        if entry.kind == "range":
            index.append(_range(entry, start, stop, step))
        elif entry.kind == "shrink":
            index.append(start)
        else:
            index.append(None if entry.kind == "new" else ...)
    return tuple(index) if ... in index else (*index, ...)


@op("StridedSlice", shape=strided_shape, moves=[0])
def strided_slice(
    x: Array,
    begin: Vector,
    end: Vector,
    strides: Vector,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Array:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return x[_strided_index(begin, end, strides, masks)]


def strided_updated(
    x: Shape, begin: PartialInts, end: PartialInts, strides: PartialInts, new: Shape, *, node: Node
) -> Shape:
    target = strided_shape(x, begin, end, strides, node=node)
    if shapes.is_static(target) and shapes.is_static(new) and 0 not in target:
        extra = max(len(new) - len(target), 0)
        if any(dim not in (1, to) for dim, to in zip(new[::-1], (*target[::-1], *[1] * extra))):
            raise PbconvError(
                f"cannot broadcast the value {shapes.show(new)} to the slice {shapes.show(target)}"
            )
    return x


@op("TensorStridedSliceUpdate", shape=strided_updated, ignores=MASKS)
def strided_update(
    x: Array, begin: Vector, end: Vector, strides: Vector, new: Array, *, node: Node
) -> Array:
    result = x.copy()
    target = result[_strided_index(begin, end, strides, _masks(node))]
    if target.size:
        target[...] = new
    return result


def _strided_source(
    x: PartialInts,
    begin: PartialInts,
    end: PartialInts,
    strides: PartialInts,
    dy: Shape,
    *,
    node: Node,
) -> Shape:
    sliced = strided_shape(shapes.non_negative(x, "the shape"), begin, end, strides, node=node)
    shapes.merge(sliced, dy, "the shapes of the slice and its gradient")
    return x


@op("StridedSliceGrad", shape=_strided_source, ignores=MASKS)
def strided_slice_grad(
    shape: Vector, begin: Vector, end: Vector, strides: Vector, dy: Array, *, node: Node
) -> Array:
    return strided_update(zeros(shape, dy.dtype), begin, end, strides, dy, node=node)


def _reversed(x: Shape, axes: Vector | None) -> Shape:
    if x and axes and len({shapes.axis_index(axis, len(x)) for axis in axes}) < len(axes):
        raise PbconvError(f"the axes must differ from one another, but are {list(axes)}")
    return x


@op("ReverseV2", shape=_reversed, moves=[0], over_axes=True)
def reverse(x: Array, axes: Vector) -> Array:
    return np.flip(x, axes) if x.ndim else x


def _reversed_by_flags(x: Shape, flags: Shape) -> Shape:
    (count,) = shapes.with_rank(flags, 1, "dims")
    return x if count is None or x == () else shapes.with_rank(x, count, "the input")


@op("Reverse", shape=_reversed_by_flags)
def reverse_by_flags(x: Array, flags: Vector) -> Array:
    return reverse(x, tuple(axis for axis, flag in enumerate(flags) if flag))


def _reversed_sequences(x: Ranked, lengths: Shape, *, seq_dim: int, batch_dim: int) -> Shape:
    if seq_dim == batch_dim or not (0 <= seq_dim < len(x) and 0 <= batch_dim < len(x)):
        raise PbconvError(
            f"seq_dim and batch_dim must be two axes in [0, {len(x)}), "
            f"but are {seq_dim} and {batch_dim}"
        )
    (count,) = shapes.with_rank(lengths, 1, "seq_lengths")
    batch = shapes.same_dim(x[batch_dim], count, "the batch size and the number of seq_lengths")
    return (*x[:batch_dim], batch, *x[batch_dim + 1 :])


@op("ReverseSequence", shape=_reversed_sequences)
def reverse_sequence(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int) -> Array:
    longest = x.shape[seq_dim]
    if (bad := lengths[(lengths < 0) | (lengths > longest)]).size:
        raise PbconvError(f"seq_lengths must be in [0, {longest}], but one is {bad[0]}")
    if x.size == 0:
        return x
    steps, ends = np.arange(longest), lengths[:, None]
    sources = np.where(steps < ends, ends - 1 - steps, steps)
    rows = np.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    return np.moveaxis(rows[np.arange(len(rows))[:, None], sources], (0, 1), (batch_dim, seq_dim))


def _rolled(x: Shape, shift: Shape, axes: Shape) -> Shape:
    shapes.min_rank(x, 1, "the input")
    shapes.merge(shift, axes, "the shapes of shift and axis")
    return x


@op("Roll", shape=_rolled, moves=[0])
def roll(x: Array, shifts: Ints, axes: Ints) -> Array:
    totals = [0] * x.ndim
    for shift, axis in zip(shifts, axes):
        totals[shapes.axis_index(axis, x.ndim)] += shift
    for axis, total in enumerate(totals):
        if total and x.size:
            x = np.roll(x, total % x.shape[axis], axis)
    return x
