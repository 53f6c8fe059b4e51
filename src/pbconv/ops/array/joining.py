"""Joining tensors, and taking them apart."""

from __future__ import annotations

from itertools import accumulate, pairwise

import numpy as np

from pbconv.base import shapes, workspace
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Ranked, Shape
from pbconv.kernel.inputs import Ints, PartialInts, Vector
from pbconv.kernel.registry import op

_LEAST_REUSED_SIZE = 2**13
_ALL = slice(None)


def _only(axis: Ints) -> int:
    if len(axis) != 1:
        raise PbconvError(f"the axis must be one value, but is {list(axis)}")
    return axis[0]


def _with_dim(shape: Ranked, axis: int, dim: Dim) -> Ranked:
    return (*shape[:axis], dim, *shape[axis + 1 :])


def concatenated_shape(values: list[Shape], axis: Ints | None) -> Shape:
    ranked = [shape for shape in values if shape is not None]
    if not ranked:
        return None
    rank = len(ranked[0])
    if rank == 0:
        raise PbconvError("scalars cannot be concatenated; Pack joins them")
    if axis is None:
        return shapes.unknown(rank)
    at = shapes.axis_index(_only(axis), rank)
    common = _with_dim(ranked[0], at, None)
    for shape in ranked[1:]:
        others = _with_dim(shape, at, None)
        if len(shape) != rank or not shapes.compatible(common, others):
            raise PbconvError(
                f"the inputs may differ only along axis {at}, "
                f"but have shapes {', '.join(map(shapes.show, values))}"
            )
        common = shapes.merge(common, others) or ()
    return _with_dim(common, at, shapes.total(shape[at] if shape else None for shape in values))


@op("ConcatV2", shape=concatenated_shape, moves=[0], over_axes=True)
def concat(values: list[Array], axis: Ints) -> Array:
    first = values[0]
    if first.size < _LEAST_REUSED_SIZE:
        return np.concatenate(values, axis[0])
    shape = list(first.shape)
    shape[axis[0]] = sum(value.shape[axis[0]] for value in values)
    return np.concatenate(values, axis[0], out=workspace.empty(shape, first.dtype))


def _concatenated_axis_first(axis: Ints | None, values: list[Shape]) -> Shape:
    return concatenated_shape(values, axis)


@op("Concat", shape=_concatenated_axis_first, moves=[1])
def concat_axis_first(axis: Ints, values: list[Array]) -> Array:
    return concat(values, axis)


def _offset_shapes(axis: int | None, sizes: list[Shape]) -> list[Shape]:
    return [shapes.with_rank(size, 1, "each shape") for size in sizes]


@op("ConcatOffset", shape=_offset_shapes)
def concat_offset(axis: int, sizes: list[Vector]) -> list[Ranked]:
    concatenated_shape(list(sizes), (axis,))
    origin = (0,) * len(sizes[0])
    starts = accumulate((size[axis] for size in sizes[:-1]), initial=0)
    return [_with_dim(origin, axis % len(origin), start) for start in starts]


def _rows_joined(values: list[Shape], *, shape: Shape) -> Shape:
    if not shape or not shapes.is_static(shape) or shape[0] != len(values):
        raise PbconvError(
            f"attr shape must be fully known and start with {len(values)}, "
            f"but is {shapes.show(shape)}"
        )
    for row in values:
        shapes.merge(row, (1, *shape[1:]), "the shapes of an input and a row of the result")
    return shape


@op("ParallelConcat", shape=_rows_joined)
def parallel_concat(values: list[Array]) -> Array:
    return np.concatenate(values)


def _packed(values: list[Shape], *, axis: int) -> Shape:
    common = None
    for shape in values:
        common = shapes.merge(common, shape, "the inputs' shapes")
    if common is None:
        return None
    at = shapes.axis_index(axis, len(common) + 1)
    return (*common[:at], len(values), *common[at:])


@op("Pack", shape=_packed, moves=[0])
def pack(values: list[Array], *, axis: int) -> Array:
    if not values[0].ndim and not values[0].dtype.hasobject:
        return np.array(values, values[0].dtype)
    index = (_ALL,) * (axis % (values[0].ndim + 1)) + (None,)
    return np.concatenate([value[index] for value in values], axis)


def _unpacked(x: Ranked, *, num: int, axis: int) -> Shape:
    at = shapes.axis_index(axis, len(x))
    shapes.same_dim(x[at], num, f"the size of axis {at} and attr num")
    return x[:at] + x[at + 1 :]


@op("Unpack", shape=_unpacked, moves=[0])
def unpack(x: Array, *, num: int, axis: int) -> list[Array]:
    rows = np.moveaxis(x, axis, 0) if axis else x
    return [rows[index, ...] for index in range(num)]


def _split_evenly(axis: int | None, x: Ranked, *, num_split: int) -> Shape:
    if axis is None:
        return shapes.unknown(len(x))
    at = shapes.axis_index(axis, len(x))
    return _with_dim(x, at, shapes.divide(x[at], num_split, f"the size of axis {at}"))


@op("Split", shape=_split_evenly, moves=[1])
def split(axis: int, x: Array, *, num_split: int) -> list[Array]:
    before, size = (_ALL,) * (axis % x.ndim), x.shape[axis] // num_split
    return [x[(*before, slice(part * size, part * size + size))] for part in range(num_split)]


def _split_by_sizes(
    x: Ranked, sizes: PartialInts, axis: Ints | None, *, num_split: int
) -> Shape | list[Shape]:
    if axis is None:
        return shapes.unknown(len(x))
    at = shapes.axis_index(_only(axis), len(x))
    if sizes is None:
        return _with_dim(x, at, None)
    shapes.same_dim(len(sizes), num_split, "the number of size_splits and attr num_split")
    given = [size for size in sizes if size != -1]
    used, whole = shapes.total(given), x[at]
    rest = None if whole is None or used is None else whole - used
    is_open = len(given) < len(sizes)
    if (
        len(given) + 1 < len(sizes)
        or any(size and size < 0 for size in (*given, rest))
        or (rest and not is_open)
    ):
        raise PbconvError(
            f"size_splits must add up to axis {at} of {shapes.show(x)}, with at most one -1 "
            f"for the rest, but is {shapes.show(sizes)}"
        )
    return [_with_dim(x, at, rest if size == -1 else size) for size in sizes]


@op("SplitV", shape=_split_by_sizes, moves=[0], over_axes=True)
def split_by_sizes(x: Array, sizes: Vector, axis: Ints) -> list[Array]:
    before, rest = (_ALL,) * (axis[0] % x.ndim), x.shape[axis[0]] - sum(sizes) - 1
    edges = accumulate((rest if size == -1 else size for size in sizes), initial=0)
    return [x[(*before, slice(start, stop))] for start, stop in pairwise(edges)]


def _tiled(x: Shape, multiples: PartialInts) -> Shape:
    if multiples is None:
        return None if x is None else shapes.unknown(len(x))
    shapes.non_negative(multiples, "multiples")
    x = shapes.with_rank(x, len(multiples), f"with multiples {shapes.show(multiples)}, the input")
    return tuple(map(shapes.size, zip(x, multiples)))


@op("Tile", shape=_tiled, moves=[0])
def tile(x: Array, multiples: Vector) -> Array:
    if 0 in multiples or x.size == 0:  # NumPy would first repeat along the other axes.
        return np.empty([dim * times for dim, times in zip(x.shape, multiples)], x.dtype)
    return np.tile(x, multiples)
