"""Orders of axes. Axis `a` of a tensor that is transposed by `perm` is axis `perm[a]` before."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise

Perm = tuple[int, ...]


def inverse(perm: Sequence[int]) -> Perm:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def to_channels_first(rank: int) -> Perm:
    return (0, rank - 1, *range(1, rank - 1))


def to_channels_last(rank: int) -> Perm:
    return (0, *range(2, rank), 1)


def without_axes(perm: Perm, dropped: Collection[int]) -> Perm:
    """What is left of `perm` once its source has lost the axes `dropped`."""
    kept = [axis for axis in perm if axis not in dropped]
    return tuple(sorted(kept).index(axis) for axis in kept)


def with_axis(perm: Perm, axis: int) -> Perm:
    """`perm` for a result with a new `axis`. If the source can stay channels first, it does."""
    as_image = to_channels_last(len(perm) + 1)
    if without_axes(as_image, [as_image[axis]]) == perm:
        return as_image
    shifted = [source + (source >= axis) for source in perm]
    return (*shifted[:axis], axis, *shifted[axis:])


def matched_axes(old: Sequence[int], new: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes, counted from 1, that hold as many elements in both shapes."""
    totals = [list(accumulate(dims, operator.mul)) for dims in (old, new)]
    ends = sorted(set(totals[0]) & set(totals[1]))
    before, after = (
        [
            [axis for axis, total in enumerate(found, 1) if start < total <= end]
            for start, end in pairwise([0, *ends])
        ]
        for found in totals
    )
    return list(zip(before, after))
