"""Sizes at run time. Those that are known are constants, so arithmetic on them is folded."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import INT64
from pbconv.base.errors import UnsupportedError
from pbconv.base.shapes import Dim, Shape
from pbconv.exporters.onnx.tape import SMALL, OnnxValue, Tape
from pbconv.passes.layout.sizes import OF_SIZES

Size = OnnxValue | int
"""A number, or an int64 vector."""


def dim(x: OnnxValue, axis: int) -> OnnxValue:
    """The size of one axis, as a vector of one."""
    if x.shape is not None and (size := x.shape[axis]) is not None:
        return x.tape.ints([size])
    if turn := x.made_by("Transpose"):
        return dim(turn.input(0), turn.attrs["perm"][axis])
    out, rank = x.tape, None if x.shape is None else x.rank
    whole = out.op("Shape", [x], dtype=INT64, shape=(rank,))  # OpenCV ignores `start` and `end`.
    index = out.ints([axis % rank if rank else axis])
    return out.op("Gather", [whole, index], {"axis": 0}, shape=(1,))


def dims(x: OnnxValue, axes: Iterable[int] | None = None) -> list[OnnxValue]:
    return [dim(x, axis) for axis in (range(x.rank) if axes is None else axes)]


def shape_of(x: OnnxValue) -> OnnxValue:
    if x.shape is None:
        return x.tape.op("Shape", [x], dtype=INT64, shape=(None,))
    return vector(x.tape, dims(x))


def product(out: Tape, sizes: Iterable[OnnxValue]) -> OnnxValue:
    """Of vectors of one."""
    total, known = None, 1
    for size in sizes:
        if size.array is not None:
            known *= size.array.item()
        else:
            total = size if total is None else total * size
    return out.ints([known]) if total is None else total * known


def count(x: OnnxValue) -> OnnxValue:
    """The number of elements, as a vector of one."""
    if shapes.is_static(x.shape):
        return product(x.tape, dims(x))
    return as_vector(x.tape.op("Size", [x], dtype=INT64, shape=()))


def vector(out: Tape, pieces: Iterable[Size]) -> OnnxValue:
    """Numbers and int64 vectors, one after the other."""
    joined: list[OnnxValue] = []
    for piece in pieces:
        value = piece if isinstance(piece, OnnxValue) else out.ints([piece])
        if joined and joined[-1].array is not None and value.array is not None:
            value = out.ints([*joined.pop().array.tolist(), *value.array.tolist()])  # type: ignore[union-attr]
        joined.append(value)
    if len(joined) <= 1:
        return joined[0] if joined else out.ints([])
    length = shapes.total(x.shape[0] if x.shape else None for x in joined)
    return out.op("Concat", joined, {"axis": 0}, shape=(length,))


def before_cast(x: OnnxValue) -> OnnxValue | None:
    """The int64 sizes that `split_sizes` has cast to `x`, if it has."""
    cast = x.made_by("Cast")
    return cast.input(0) if cast and OF_SIZES in cast.node.attrs else None


def as_vector(x: OnnxValue) -> OnnxValue:
    """Any integer tensor as a flat one of int64."""
    if x.array is not None:
        return x.tape.array(x.array.reshape(-1), INT64)
    x = before_cast(x) or x.cast(INT64)
    if (scalar := x.made_by("Reshape")) and scalar.input(0).shape == (1,):
        return scalar.input(0)
    if x.shape is not None and len(x.shape) == 1:
        return x
    return x.tape.op("Reshape", [x, x.tape.ints([-1])], shape=(shapes.size(x.shape),))


def as_scalar(x: OnnxValue) -> OnnxValue:
    """A tensor of one element as a scalar."""
    if x.shape == ():
        return x
    if x.array is not None:
        return x.tape.array(x.array.reshape(()), x.dtype)
    return x.tape.op("Reshape", [x, x.tape.ints([])], shape=())


def entries(x: OnnxValue, length: Dim = None) -> list[OnnxValue]:
    """Each element of an integer tensor, as an int64 vector of one. There must be few."""
    if x.array is not None:
        return [x.tape.ints([item]) for item in x.array.reshape(-1).tolist()]
    flat = as_vector(x)
    if joined := flat.made_by("Concat"):
        pieces = [piece for piece in joined.inputs if piece]
        if all(shapes.is_static(piece.shape) for piece in pieces):
            return [entry for piece in pieces for entry in entries(piece)]
    length = length_of(x) if length is None else length
    if length == 1:
        return [flat]
    return [x.tape.op("Gather", [flat, x.tape.ints([at])], shape=(1,)) for at in range(length)]


def length_of(x: OnnxValue) -> int:
    """The number of elements of a tensor that lists axes or sizes, and so decides a rank."""
    length = shapes.size(x.shape)
    if length is None or length > SMALL:
        raise UnsupportedError("the rank of the result is not known; give --input-shape")
    return length


def known(sizes: OnnxValue) -> Shape:
    """What is known of the shape that a vector stands for."""
    if sizes.array is not None:
        return tuple(np.ravel(sizes.array).tolist())
    if joined := sizes.made_by("Concat"):
        pieces = [known(piece) for piece in joined.inputs if piece]
        if None not in pieces:
            return tuple(size for piece in pieces for size in piece or ())
    return shapes.unknown(sizes.shape[0]) if sizes.shape else None
