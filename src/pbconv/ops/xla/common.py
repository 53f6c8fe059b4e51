"""What XLA's ops share: dimension numbers, padding, windows and user-given reductions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim

Numbers = TypeVar("Numbers", bound=Message)
Combine = Callable[[Sequence[Array]], list[Array]]
"""A function of scalars, applied at each position of arrays of one shape."""
Pads = list[tuple[int, int]]


def parsed(kind: type[Numbers], data: bytes) -> Numbers:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise PbconvError(f"attr dimension_numbers holds no {kind.__name__}") from None


def other_axes(axes: Iterable[int], rank: int, what: str) -> list[int]:
    """The axes that are not among `axes`, which must be distinct and in range."""
    named = list(axes)
    rest = sorted(set(range(rank)).difference(named))
    if len(named) + len(rest) != rank:
        raise PbconvError(f"{what} must be distinct and in [0, {rank}), but are {named[:20]}")
    return rest


def one_each(values: Sequence[int], count: int, what: str, least: int | None = None) -> None:
    shapes.same_dim(len(values), count, f"the numbers of {what} and of dimensions")
    if least is not None and min(values, default=least) < least:
        raise PbconvError(f"{what} must be {least} or more, but are {list(values)}")


def factors(values: Sequence[int], count: int, what: str) -> tuple[int, ...]:
    """Strides or dilations, which may be left empty."""
    filled = tuple(values) or (1,) * count
    one_each(filled, count, what, least=1)
    return filled


def pad_pairs(padding: Array, count: int) -> Pads:
    if padding.shape not in ((count, 2), (0, 2)):
        shown = shapes.show(padding.shape)
        raise PbconvError(f"padding must have shape [{count},2], but has shape {shown}")
    return [(low, high) for low, high in padding.tolist()] or [(0, 0)] * count


def dilated(size: int, dilation: int) -> int:
    return max((size - 1) * dilation + 1, 0)


def window_count(
    size: Dim, spread: int, pads: tuple[int, int], taps: Dim, dilation: int, stride: int
) -> Dim:
    """How many windows fit along an axis that is dilated by `spread` and then padded."""
    if size is None or taps is None:
        return None
    if taps < 1:
        raise PbconvError(f"a window must have positive sizes, but one is {taps}")
    return max((dilated(size, spread) + sum(pads) - dilated(taps, dilation)) // stride + 1, 0)


def padded(x: Array, value: Array | int, pads: Pads, spreads: Sequence[int]) -> Array:
    """Move the elements `spreads` apart and pad both ends. Negative padding crops."""
    if not any(map(any, pads)) and set(spreads) <= {1}:
        return x
    sizes, sources, targets = [], [], []
    for size, (low, high), step in zip(x.shape, pads, spreads):
        sizes.append(max(dilated(size, step) + low + high, 0))
        first = max(-(low // step), 0)
        count = max(min(size, -((low - sizes[-1]) // step)) - first, 0)
        start = low + first * step
        sources.append(slice(first, first + count))
        targets.append(slice(start, start + count * step, step))
    limits.check_tensor(sizes, x.itemsize)
    result = np.full(sizes, value, x.dtype)
    result[tuple(targets)] = x[tuple(sources)]
    return result


def windows(x: Array, taps: Sequence[int], strides: Sequence[int], gaps: Sequence[int]) -> Array:
    """A row for each cell of a window, holding that cell of all windows. One window must fit."""
    spans = tuple(map(dilated, taps, gaps))
    view = np.lib.stride_tricks.sliding_window_view(x, spans) if x.ndim else x
    steps: list[Any] = [slice(None, None, step) for step in (*strides, *gaps)]
    view = view[(*steps, ...)]
    limits.check_tensor(view.shape, x.itemsize)
    return np.moveaxis(view.reshape(*view.shape[: x.ndim], math.prod(taps)), -1, 0)


def combine_into(target: Array, places: Array, updates: Array, combine: Combine) -> None:
    """Fold `updates` into `target` at `places`, all three flat, in order where places repeat."""
    order = np.argsort(places, kind="stable")
    ordered = places[order]
    turns = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    by_turn = order[np.argsort(turns, kind="stable")]
    for chosen in np.split(by_turn, np.cumsum(np.bincount(turns)))[:-1]:
        (target[places[chosen]],) = combine([target[places[chosen]], updates[chosen]])
