"""Which input or output of one model is which of another, and how their values correspond."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.shapes import Shape
from pbconv.verify.loaders import Port

Axes = tuple[int, ...]


def _plain(name: str) -> str:
    """Without what converters add to a name, or replace in it."""
    return re.sub(r"[\W_]+", "_", name.removesuffix(":0").removeprefix("serving_default_")).lower()


_SPELLINGS: Sequence[Callable[[Port], set[str]]] = (
    lambda port: {port.name},
    lambda port: {_plain(port.name)},
    lambda port: {_plain(name) for name in (port.name, port.tensor) if name},
)


def paired(
    ours: Sequence[Port], theirs: Sequence[Port], chosen: Mapping[str, str], spare: Collection[Port]
) -> tuple[dict[Port, Port], list[Port]]:
    """Pairs by name, and then by order if as many are left on both sides. It lists the latter.

    chosen: their names by ours, which come before any other match.
    spare: those that can do without a partner.
    """
    pairs = {a: b for a in ours for b in theirs if chosen.get(a.name) == b.name}

    def left() -> tuple[list[Port], list[Port]]:
        return [a for a in ours if a not in pairs], [b for b in theirs if b not in pairs.values()]

    for spell in _SPELLINGS:
        rest, others = left()
        alike = [(a, b) for a in rest for b in others if spell(a) & spell(b)]
        pairs |= {a: b for a, b in alike if sum(a is c or b is d for c, d in alike) == 1}
    rest, others = left()
    if len(rest) != len(others):
        rest, others = ([port for port in side if port not in spare] for side in (rest, others))
    by_order = dict(zip(rest, others)) if len(rest) == len(others) else {}
    return pairs | by_order, list(by_order)


def layouts(source: Shape, target: Shape) -> list[Axes]:
    """The transposes of `source` that fit `target` best, of none, to NCHW and from it.

    An empty one leaves it alone, and comes first. There are several if the sizes do not tell.
    """
    if source is None or target is None or len(source) < 3:
        return [()] if shapes.compatible(source, target) else []
    last = len(source) - 1
    scores = {}
    for axes in ((), (0, last, *range(1, last)), (0, *range(2, last + 1), 1)):
        if shapes.compatible(turned := permuted(source, axes), target):
            scores[axes] = sum(a == b is not None for a, b in zip(turned or (), target))
    return [axes for axes, score in scores.items() if score == max(scores.values())]


def permuted(shape: Shape, axes: Axes) -> Shape:
    return tuple(shape[axis] for axis in axes) if shape and axes else shape


def real_range(port: Port) -> tuple[float, float]:
    """What a quantized port can hold."""
    span = np.iinfo(dtypes.BY_NAME[port.dtype or ""].numpy)
    return port.scale * (span.min - port.zero_point), port.scale * (span.max - port.zero_point)


def quantized(value: Array, port: Port) -> tuple[Array, int]:
    """Also gives how many values were clipped."""
    dtype = dtypes.BY_NAME[port.dtype or ""].numpy
    steps = np.rint(value.astype(float) / port.scale) + port.zero_point
    clipped = np.clip(np.nan_to_num(steps), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(clipped, dtype), int(np.count_nonzero(~(abs(clipped - steps) <= 1)))


def dequantized(value: Array, port: Port) -> Array:
    return np.asarray((value.astype(float) - port.zero_point) * port.scale, np.float32)
