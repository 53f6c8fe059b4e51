"""Padding with a constant or a mirror image."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.registry import op
from pbconv.ops.array.creation import fill, zeros

Pairs = Sequence[Sequence[int]]


def checked_pairs(amounts: Array, count: int | None, what: str) -> Pairs:
    """The rows of a matrix that says how much to add or remove at both ends of `count` axes."""
    if not shapes.compatible(amounts.shape, (count, 2)):
        raise PbconvError(
            f"{what} must have shape {shapes.show((count, 2))}, "
            f"but has {shapes.show(amounts.shape)}"
        )
    pairs: Pairs = amounts.tolist()
    if any(before < 0 or after < 0 for before, after in pairs):
        raise PbconvError(f"{what} must not be negative, but is {pairs}")
    return pairs


def _padded(x: Shape, paddings: Array | None, value: Shape = ()) -> Shape:
    shapes.with_rank(value, 0, "constant_values")
    rank = None if x is None else len(x)
    if paddings is None:
        return shapes.unknown(rank)
    pairs = checked_pairs(paddings, rank, "paddings")
    dims = shapes.with_rank(x, len(pairs), "the input")
    return tuple(shapes.total((dim, *pair)) for dim, pair in zip(dims, pairs))


def pad_with(x: Array, pairs: Pairs, value: Array | None = None) -> Array:
    """Pad with `value`, or zeros. Much quicker than `np.pad` on small tensors."""
    shape = tuple([dim + before + after for dim, (before, after) in zip(x.shape, pairs)])
    if shape == x.shape:
        return x
    result = zeros(shape, x.dtype) if value is None else fill(shape, value)
    result[tuple([slice(before, before + dim) for dim, (before, _) in zip(x.shape, pairs)])] = x
    return result


@op("Pad", "PadV2", shape=_padded, pads=True)
def pad(x: Array, paddings: Array, value: Array | None = None) -> Array:
    return pad_with(x, paddings.tolist(), value)


def mirrored_shape(x: Shape, paddings: Array | None, *, mode: str) -> Shape:
    result = _padded(x, paddings)
    if x is not None and paddings is not None:
        unrepeated = 1 if mode == "REFLECT" else 0
        for axis, (dim, pair) in enumerate(zip(x, paddings.tolist())):
            if dim is not None and max(pair) > (most := dim - unrepeated):
                raise PbconvError(
                    f"in mode {mode}, axis {axis} of {shapes.show(x)} can be padded "
                    f"by at most {most}, but the paddings are {pair}"
                )
    return result


@op("MirrorPad", shape=mirrored_shape, pads=True)
def mirror_pad(x: Array, paddings: Array, *, mode: str) -> Array:
    if x.size == 0 or x.ndim == 0:
        return pad(x, paddings)
    return np.pad(x, paddings.tolist(), "reflect" if mode == "REFLECT" else "symmetric")


def _unmirrored(x: Shape, paddings: Array | None, *, mode: str) -> Shape:
    if x is None or paddings is None:
        return _padded(x, paddings)
    pairs = checked_pairs(paddings, len(x), "paddings")
    inner = tuple(None if dim is None else dim - sum(pair) for dim, pair in zip(x, pairs))
    mirrored_shape(inner, paddings, mode=mode)
    return inner


@op("MirrorPadGrad", shape=_unmirrored)
def mirror_pad_grad(x: Array, paddings: Array, *, mode: str) -> Array:
    edge = int(mode == "REFLECT")
    for axis, (before, after) in enumerate(paddings.tolist()):
        rows = np.moveaxis(x, axis, 0)
        inner = rows[before : len(rows) - after].copy()
        inner[edge : edge + before] += rows[:before][::-1]
        inner[::-1][edge : edge + after] += rows[len(rows) - after :]
        x = np.moveaxis(inner, 0, axis)
    return x
