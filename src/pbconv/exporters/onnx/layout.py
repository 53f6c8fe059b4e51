"""Keeping tensors channels first.

A convolution is written between two Transposes. Each op that follows works on what the last
Transpose was given, and is itself followed by one. So the Transposes move down the graph, until
the next convolution's cancels them, and those that nothing reads are dropped in the end.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pbconv.exporters.onnx.graph import Value

Perm = tuple[int, ...]


def inverse(perm: Sequence[int]) -> Perm:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def transposed(x: Value, perm: Sequence[int] | None) -> Value:
    if perm is None:
        return x
    source, earlier = untransposed(x)
    perm = tuple(perm) if earlier is None else tuple(earlier[axis] for axis in perm)
    if perm == tuple(range(len(perm))):
        return source
    if source.array is not None:
        array = source.array
        return x.tape.derived(source, perm, lambda: array.transpose(perm))
    dims = source.shape or (None,) * len(perm)
    shape = tuple(dims[axis] for axis in perm)
    return x.tape.op("Transpose", [source], {"perm": perm}, shape=shape)


def untransposed(x: Value) -> tuple[Value, Perm | None]:
    """What `x` is a transpose of, and how. Axis `a` of `x` is axis `perm[a]` of that."""
    step = x.made_by("Transpose")
    return (step.input(0), step.attrs["perm"]) if step else (x, None)


def beneath(x: Value, axes: Sequence[int]) -> tuple[Value, Perm | None, list[int]]:
    """As `untransposed`, and where `axes` are there."""
    source, perm = untransposed(x)
    if perm is not None:
        return source, perm, [perm[axis] for axis in axes]
    return x, None, [axis % len(x.shape) if x.shape else axis for axis in axes]


def without_axes(perm: Perm | None, dropped: Sequence[int]) -> Perm | None:
    """What is left of `perm` once its source has lost the axes `dropped`."""
    if perm is None:
        return None
    kept = [axis for axis in perm if axis not in dropped]
    return tuple(sorted(kept).index(axis) for axis in kept)


def channels_first(x: Value, rank: int) -> Value:
    return transposed(x, (0, rank - 1, *range(1, rank - 1)))


def channels_last(x: Value, rank: int) -> Value:
    return transposed(x, _to_channels_last(rank))


def _to_channels_last(rank: int) -> Perm:
    return (0, *range(2, rank), 1)


def shared_layout(operands: Sequence[Value]) -> tuple[list[Value], Perm] | None:
    """Operands that broadcast, in the layout that one of them has beneath its Transpose."""
    perms = [perm for x in operands if (perm := untransposed(x)[1])]
    if not perms:
        return None
    perm = next((found for found in perms if _is_of_images(found)), perms[0])
    if any(x.shape is None or len(x.shape) > len(perm) for x in operands):
        return None
    # An image is worth a Transpose of the other operand, since a convolution is likely to follow.
    if not _is_of_images(perm) and not all(_is_free(x, perm) for x in operands):
        return None
    return [_moved(x, perm) for x in operands], perm


def _is_of_images(perm: Perm) -> bool:
    return len(perm) >= 4 and perm == _to_channels_last(len(perm))


def _is_free(x: Value, perm: Perm) -> bool:
    return x.array is not None or x.shape == () or untransposed(x)[1] == perm


def _moved(x: Value, perm: Perm) -> Value:
    missing = len(perm) - x.rank
    if x.shape is None or (missing and all(dim == 1 for dim in x.shape)):
        return x
    tape, array, shape = x.tape, x.array, (1,) * missing + x.shape
    if missing and array is not None:
        x = tape.derived(x, missing, lambda: np.expand_dims(array, tuple(range(missing))))
    elif missing:
        x = tape.op("Unsqueeze", [x, tape.ints(range(missing))], shape=shape)
    return transposed(x, inverse(perm))
