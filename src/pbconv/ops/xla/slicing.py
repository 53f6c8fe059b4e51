"""XLA's ops that move elements about. A slice that would reach outside is moved back in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Ranked, Shape
from pbconv.graph import FuncRef
from pbconv.kernel.inputs import Ints, Vector
from pbconv.kernel.parameters import Apply
from pbconv.kernel.registry import op
from pbconv.kernel.rules import all_forwarded, forwarded
from pbconv.ops.array import basic
from pbconv.ops.xla.common import combine_into, dilated, one_each, other_axes, padded, parsed
from pbconv.proto.xla_pb2 import GatherDimensionNumbers

op("XlaOptimizationBarrier", shape=all_forwarded)(basic.identity_n)
op("XlaSharding", shape=forwarded, ignores=["sharding", "unspecified_dims"])(basic.identity)


def _aligned_shapes(lhs: Ranked, rhs: Ranked, axes: Ints) -> list[Shape]:
    """The operand of lower rank gets the other's rank, with its own sizes at `axes`."""
    if not axes:
        if lhs and rhs and len(lhs) != len(rhs):
            raise PbconvError("without broadcast_dims, the ranks must be equal or one must be 0")
        return [lhs, rhs]
    small, large = (lhs, rhs) if len(lhs) < len(rhs) else (rhs, lhs)
    one_each(axes, len(small), "broadcast_dims")
    other_axes(axes, len(large), "broadcast_dims")
    sizes = dict(zip(axes, small))
    aligned = tuple(sizes.get(axis, 1) for axis in range(len(large)))
    return [aligned, rhs] if len(lhs) < len(rhs) else [lhs, aligned]


@op("XlaBroadcastHelper", shape=_aligned_shapes)
def align(lhs: Array, rhs: Array, axes: Ints) -> list[Array]:
    aligned = _aligned_shapes(lhs.shape, rhs.shape, axes)
    return [x.reshape(shape) for x, shape in zip((lhs, rhs), aligned) if shapes.is_static(shape)]


def _padded_shape(x: Shape, value: Shape, low: Vector, high: Vector, interior: Vector) -> Shape:
    shapes.with_rank(value, 0, "padding_value")
    dims = shapes.with_rank(x, len(low), "for this padding, the input")
    one_each(high, len(dims), "high paddings")
    one_each(interior, len(dims), "interior paddings", least=0)
    sizes = tuple(
        None if dim is None else dilated(dim, gap + 1) + before + after
        for dim, before, after, gap in zip(dims, low, high, interior)
    )
    return shapes.non_negative(sizes, "the padded shape")


@op("XlaPad", shape=_padded_shape)
def pad(x: Array, value: Array, low: Vector, high: Vector, interior: Vector) -> Array:
    return padded(x, value, list(zip(low, high)), [gap + 1 for gap in interior])


def _check_fits(sizes: Ranked, whole: Ranked, what: str) -> None:
    shapes.non_negative(sizes, what)
    if len(sizes) != len(whole) or any(
        size and dim is not None and size > dim for size, dim in zip(sizes, whole)
    ):
        raise PbconvError(f"{what} {shapes.show(sizes)} must fit in shape {shapes.show(whole)}")


def _slice_shape(x: Shape, starts: Shape, sizes: Ranked) -> Shape:
    shapes.merge(starts, (len(sizes),), "the shape of the start indices and the rank")
    _check_fits(sizes, shapes.with_rank(x, len(sizes), "the input"), "the slice")
    return sizes


def _dynamic_slice_shape(x: Shape, starts: Shape, sizes: Vector) -> Shape:
    return _slice_shape(x, starts, sizes)


def _clamped(shape: Sequence[int], starts: Vector, sizes: Sequence[int]) -> tuple[slice, ...]:
    firsts = [min(max(start, 0), dim - size) for dim, start, size in zip(shape, starts, sizes)]
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes))


@op("XlaDynamicSlice", shape=_dynamic_slice_shape)
def dynamic_slice(x: Array, starts: Vector, sizes: Vector) -> Array:
    return x[_clamped(x.shape, starts, sizes)]


def _updated_shape(x: Shape, update: Shape, starts: Shape) -> Shape:
    if update is not None:
        _slice_shape(x, starts, update)
    return x


@op("XlaDynamicUpdateSlice", shape=_updated_shape)
def dynamic_update_slice(x: Array, update: Array, starts: Vector) -> Array:
    result = x.copy()
    window: Any = (*_clamped(x.shape, starts, update.shape), ...)
    result[window] = update
    return result


class _Slices:
    """How a gather's result, or a scatter's updates, is laid out as slices of the operand."""

    def __init__(self, dimension_numbers: bytes, operand: Ranked, indices: Ranked) -> None:
        self.numbers = n = parsed(GatherDimensionNumbers, dimension_numbers)
        self.rank = len(operand)
        vector = n.index_vector_dim
        if not 0 <= vector <= len(indices):
            raise PbconvError(f"index_vector_dim must be in [0, {len(indices)}], but is {vector}")
        length = indices[vector] if vector < len(indices) else 1
        shapes.same_dim(length, len(n.start_index_map), "the lengths of an index and of its map")
        other_axes([*n.start_index_map, *n.operand_batching_dims], self.rank, "the indexed axes")
        other_axes([*n.start_indices_batching_dims, vector], len(indices) + 1, "the indices' axes")
        shapes.merge(
            tuple(operand[axis] for axis in n.operand_batching_dims),
            tuple((*indices, -1)[axis] for axis in n.start_indices_batching_dims),
            "the batch sizes of the operand and of the indices",
        )
        self.dropped = [*n.collapsed_slice_dims, *n.operand_batching_dims]
        self.kept = other_axes(self.dropped, self.rank, "the axes that a slice drops")
        self.offsets = list(n.offset_dims)
        one_each(self.offsets, len(self.kept), "the slices' axes")
        for axes in (self.offsets, list(n.collapsed_slice_dims)):
            if axes != sorted(axes):
                raise PbconvError(f"the dimension numbers {axes} must be in rising order")
        self.batch = indices[:vector] + indices[vector + 1 :]
        rank = len(self.batch) + len(self.kept)
        self.axes = other_axes(self.offsets, rank, "the slices' axes") + self.offsets
        """Where each axis of the batch, and then of a slice, is."""

    def shape(self, sizes: Sequence[Dim]) -> Ranked:
        dims = dict(zip(self.axes, (*self.batch, *(sizes[axis] for axis in self.kept))))
        return tuple(dims[axis] for axis in range(len(dims)))

    def starts(self, indices: Array) -> Array:
        """A row for each axis of the operand, and a column for each slice."""
        n = self.numbers
        vector = n.index_vector_dim
        vectors = indices[None] if vector == indices.ndim else np.moveaxis(indices, vector, 0)
        batch = vectors.shape[1:]
        limits.check_tensor((self.rank, *batch), 8)
        starts = np.zeros((self.rank, *batch), np.int64)
        starts[list(n.start_index_map)] = vectors
        for axis, source in zip(n.operand_batching_dims, n.start_indices_batching_dims):
            batch_axis = source - 1 if source > vector else source
            starts[axis] = np.indices(batch, sparse=True)[batch_axis]
        return starts.reshape(self.rank, math.prod(batch))


def _taken(operand: Array, starts: Array, sizes: Sequence[int]) -> Array:
    if not operand.ndim:
        return np.broadcast_to(operand, starts.shape[1:])
    result: Array = sliding_window_view(operand, tuple(sizes))[tuple(starts)]
    return result


def _gather_shape(
    operand: Shape, indices: Ranked, sizes: Vector, *, dimension_numbers: bytes
) -> Shape:
    dims = shapes.with_rank(operand, len(sizes), "for these slice_sizes, the operand")
    _check_fits(sizes, dims, "slice_sizes")
    slices = _Slices(dimension_numbers, dims, indices)
    if any(sizes[axis] > 1 for axis in slices.dropped):
        raise PbconvError(f"slice_sizes {list(sizes)} must be 1 on the axes {slices.dropped}")
    return slices.shape(sizes)


@op("XlaGather", shape=_gather_shape, ignores=["indices_are_sorted"])
def gather(operand: Array, indices: Array, sizes: Vector, *, dimension_numbers: bytes) -> Array:
    slices = _Slices(dimension_numbers, operand.shape, indices.shape)
    shape = [dim or 0 for dim in slices.shape(sizes)]
    if 0 in sizes or 0 in shape:
        return np.zeros(shape, operand.dtype)
    last = np.subtract(operand.shape, sizes, dtype=np.int64, casting="unsafe")[:, None]
    taken = _taken(operand, slices.starts(indices).clip(0, last), sizes)
    return taken.reshape([shape[axis] for axis in slices.axes]).transpose(np.argsort(slices.axes))


def _update_sizes(slices: _Slices, updates: Ranked) -> Ranked:
    sizes = {axis: updates[offset] for axis, offset in zip(slices.kept, slices.offsets)}
    return tuple(sizes.get(axis, 1) for axis in range(slices.rank))


def _scatter_shape(
    operand: Shape, indices: Shape, updates: Shape, *, dimension_numbers: bytes
) -> Shape:
    if operand is not None and indices is not None:
        slices = _Slices(dimension_numbers, operand, indices)
        sizes = _update_sizes(slices, shapes.with_rank(updates, len(slices.axes), "the updates"))
        shapes.merge(updates, slices.shape(sizes), "the shapes of the updates and of the slices")
        kept = [tuple(dims[axis] for axis in slices.kept) for dims in (sizes, operand)]
        _check_fits(kept[0], kept[1], "an update")
    return operand


@op("XlaScatter", shape=_scatter_shape, ignores=["indices_are_sorted"])
def scatter(
    operand: Array,
    indices: Array,
    updates: Array,
    *,
    dimension_numbers: bytes,
    update_computation: FuncRef,
    apply: Apply,
) -> Array:
    """An update that would reach outside is left out."""
    if not operand.size or not updates.size:
        return operand
    slices = _Slices(dimension_numbers, operand.shape, indices.shape)
    sizes = [size or 0 for size in _update_sizes(slices, updates.shape)]
    starts = slices.starts(indices)
    last = np.subtract(operand.shape, sizes, dtype=np.int64, casting="unsafe")[:, None]
    inside = ((starts >= 0) & (starts <= last)).all(0)
    places = _taken(np.arange(operand.size).reshape(operand.shape), starts[:, inside], sizes)
    rows = updates.transpose(slices.axes).reshape(inside.size, -1)[inside]
    result = operand.flatten()
    combine = partial(apply, update_computation, [operand.dtype])
    combine_into(result, places.ravel(), rows.ravel(), combine)
    return result.reshape(operand.shape)
