"""Ops that tell a tensor's shape, or give its elements another."""

from __future__ import annotations

import math

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Ranked, Shape
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Ints, PartialInts, Vector
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same


def shape_fact(x: Fact, *, out_type: DType) -> Fact:
    if x.shape is None:
        return Fact(out_type, (None,))
    return Fact.of_items(x.shape, (len(x.shape),), out_type)


@op("Shape", shape=shape_fact)
def shape_of(x: Array, *, out_type: DType) -> Ints:
    if x.ndim:
        _check_countable(max(x.shape), out_type)
    return x.shape


def _shape_facts(values: list[Fact], *, out_type: DType) -> list[Fact]:
    return [shape_fact(x, out_type=out_type) for x in values]


@op("ShapeN", shape=_shape_facts)
def shapes_of(values: list[Array], *, out_type: DType) -> list[Ints]:
    return [shape_of(x, out_type=out_type) for x in values]


def _size_fact(x: Fact, *, out_type: DType) -> Fact:
    return Fact.of_items([shapes.size(x.shape)], (), out_type)


@op("Size", shape=_size_fact)
def size_of(x: Array, *, out_type: DType) -> int:
    _check_countable(x.size, out_type)
    return x.size


def _check_countable(count: int, out_type: DType) -> None:
    if count >= 2**31 and out_type is dtypes.INT32:
        raise PbconvError(f"the size {count} does not fit in int32; set out_type to int64")


def _rank_fact(x: Fact) -> Fact:
    return Fact.of_items([None if x.shape is None else len(x.shape)], (), dtypes.INT32)


@op("Rank", shape=_rank_fact)
def rank_of(x: Array) -> int:
    return x.ndim


def reshaped_shape(x: Shape, target: PartialInts) -> Shape:
    if target is None:
        return None
    if target.count(-1) > 1 or any(dim is not None and dim < -1 for dim in target):
        raise PbconvError(
            f"the new shape may have no negative size but one -1, yet is {shapes.show(target)}"
        )
    dims = tuple([None if dim == -1 else dim for dim in target])
    size = shapes.size(x)
    if x is None or size is None:
        return dims
    if dims.count(None) == 1:
        missing = _missing_dim(x, target)
        dims = tuple([missing if dim is None else dim for dim in dims])
    if shapes.size(dims) not in (size, None):
        raise PbconvError(
            f"cannot reshape {shapes.show(x)}, which has {size} elements, to {shapes.show(target)}"
        )
    return dims


def _missing_dim(x: Ranked, target: Ranked) -> Dim:
    """Where the target has a zero, zeros on both sides are left out of the division."""
    if 0 in target and None in target:
        return None
    size = shapes.size(dim for dim in x if dim != 0) if 0 in target else shapes.size(x)
    return size and size // math.prod(dim for dim in target if dim and dim > 0)


@op("Reshape", shape=reshaped_shape, moves=[0], reshapes=True)
def reshape(x: Array, target: Ints) -> Array:
    if 0 in target and -1 in target:
        target = tuple(_missing_dim(x.shape, target) or 0 if dim < 0 else dim for dim in target)
    return x.reshape(target)


def _squeezed(x: Ranked, *, squeeze_dims: Ints) -> Shape:
    if not squeeze_dims:
        return None if None in x else tuple(dim for dim in x if dim != 1)
    axes = {shapes.axis_index(axis, len(x), "each of squeeze_dims") for axis in squeeze_dims}
    for axis in axes:
        if x[axis] not in (1, None):
            raise PbconvError(f"cannot squeeze axis {axis} of {shapes.show(x)}: its size is not 1")
    return tuple(dim for axis, dim in enumerate(x) if axis not in axes)


@op("Squeeze", shape=_squeezed, moves=[0], reshapes=True)
def squeeze(x: Array, *, squeeze_dims: Ints) -> Array:
    if len(squeeze_dims) > 1:
        squeeze_dims = tuple({axis % x.ndim for axis in squeeze_dims})
    return x.squeeze(squeeze_dims or None)


def _expanded(x: Ranked, axis: Array | None) -> Shape:
    if axis is None:
        return shapes.unknown(len(x) + 1)
    if axis.size != 1:
        raise PbconvError(f"the axis must be one value, but has shape {shapes.show(axis.shape)}")
    at = shapes.axis_index(axis.item(), len(x) + 1)
    return (*x[:at], 1, *x[at:])


@op("ExpandDims", shape=_expanded, moves=[0], reshapes=True)
def expand_dims(x: Array, axis: Array) -> Array:
    at = axis.item() % (x.ndim + 1)
    return x.reshape((*x.shape[:at], 1, *x.shape[at:]))


def _transposed(x: Shape, perm: PartialInts) -> Shape:
    if perm is None:
        return None if x is None else shapes.unknown(len(x))
    x = shapes.with_rank(x, len(perm), f"with perm {shapes.show(perm)}, the input")
    axes = [None if axis is None else shapes.axis_index(axis, len(x), "perm") for axis in perm]
    known = [axis for axis in axes if axis is not None]
    if len(set(known)) < len(known):
        raise PbconvError(f"perm must name each axis once, but is {shapes.show(perm)}")
    return tuple([None if axis is None else x[axis] for axis in axes])


@op("Transpose", shape=_transposed, moves=[0])
def transpose(x: Array, perm: Vector) -> Array:
    return x.transpose(perm)


@op("ConjugateTranspose", shape=_transposed)
def conjugate_transpose(x: Array, perm: Vector) -> Array:
    return (x.conj() if x.dtype.kind == "c" else x).transpose(perm)


def _broadcast_to(x: Shape, target: PartialInts) -> Shape:
    shapes.non_negative(target, "the shape")
    if x is None or target is None:
        return target
    added = len(target) - len(x)
    pairs = list(zip((1,) * added + x, target))
    if added < 0 or any(old not in (1, None, new) and new is not None for old, new in pairs):
        raise PbconvError(f"cannot broadcast {shapes.show(x)} to {shapes.show(target)}")
    return tuple(old if new is None and old != 1 else new for old, new in pairs)


@op("BroadcastTo", shape=_broadcast_to, moves=[0])
def broadcast_to(x: Array, target: Vector) -> Array:
    return np.broadcast_to(x, target)


def _broadcast_length(a: PartialInts, b: PartialInts) -> Shape:
    result = shapes.broadcast(a, b)
    return (None if result is None else len(result),)


@op("BroadcastArgs", shape=_broadcast_length)
def broadcast_args(a: Vector, b: Vector) -> Shape:
    return shapes.broadcast(a, b)


def _summed_axes_lengths(a: Vector | None, b: Vector | None) -> Shape | list[Shape]:
    if a is None or b is None:
        return (None,)
    return [(len(axes),) for axes in broadcast_gradient_args(a, b)]


@op("BroadcastGradientArgs", shape=_summed_axes_lengths)
def broadcast_gradient_args(a: Vector, b: Vector) -> list[list[int]]:
    rank = len(shapes.broadcast(a, b) or ())
    if a == b:
        return [[], []]
    padded = [(1,) * (rank - len(dims)) + dims for dims in (a, b)]
    return [[axis for axis, dim in enumerate(dims) if dim == 1] for dims in padded]


def _check_formats(src_format: str, dst_format: str) -> None:
    letters = sorted(set(src_format))
    if len(src_format) not in (4, 5) or not letters == sorted(src_format) == sorted(dst_format):
        raise PbconvError(
            "src_format and dst_format must be orders of the same 4 or 5 letters, "
            f"but are {src_format!r} and {dst_format!r}"
        )


@op("DataFormatDimMap", shape=same)
def data_format_dim_map(x: Array, *, src_format: str, dst_format: str) -> Array:
    _check_formats(src_format, dst_format)
    places = np.array([dst_format.index(letter) for letter in src_format])
    return places.take(x % len(places))


def _permuted_vector(x: Shape, *, src_format: str, dst_format: str) -> Shape:
    _check_formats(src_format, dst_format)
    lengths = (len(src_format), len(src_format) - 2)
    allowed = [(length, *pair) for length in lengths for pair in ((), (2,))]
    if not any(shapes.compatible(x, shape) for shape in allowed):
        wanted = " or ".join(map(shapes.show, allowed))
        raise PbconvError(f"the input must have shape {wanted}, but has {shapes.show(x)}")
    return x


@op("DataFormatVecPermute", shape=_permuted_vector, moves=[0])
def data_format_vec_permute(x: Array, *, src_format: str, dst_format: str) -> Array:
    letters = [letter for letter in src_format if len(x) == len(src_format) or letter in "DHW"]
    if len(letters) != len(x):
        raise PbconvError(f"the format {src_format!r} does not have {len(x)} spatial dimensions")
    return x[[letters.index(letter) for letter in dst_format if letter in letters]]
