"""Cutting a layer's result into bands, which threads share and which stay in the cache.

The axis is the first that is longer than one, so each band is a contiguous run of the result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from pbconv.base import crew, workspace
from pbconv.base.dtypes import Array
from pbconv.tuned.product import Load, Sizes

_LEAST_CALL_WORK = 2**19
_MOST_BAND_VALUES = 2**19
# Threads gain from a band that has the least length. The cache does only from a longer one.
_CACHE_BAND_LENGTHS = 2

Run = Callable[[Array, Sequence[Array], Array | None], Array]
"""Takes a layer's main input, its other inputs, and perhaps where to put its result."""


class Band(NamedTuple):
    taken: slice
    made: slice
    run: Run


def axis_of(made: Sizes) -> int:
    return next((axis for axis, length in enumerate(made) if length > 1), len(made))


def threads_for(length: int, load: Load, hands: int) -> int:
    """Only one where bands would be too few, so that the product can share out its weights."""
    wanted = min(hands, load.work // (load.calls * _LEAST_CALL_WORK))
    most = length // load.least
    return max(min(wanted, most), 1) if 2 * most > wanted else 1


def spans(length: int, load: Load) -> list[slice]:
    threads = threads_for(length, load, crew.hands())
    most = length // (load.least * _CACHE_BAND_LENGTHS)
    for_cache = min(math.ceil(load.values / _MOST_BAND_VALUES), most)
    return crew.spans(length, threads * max(math.ceil(for_cache / threads), 1), load.step)


def joined(bands: Sequence[Band], axis: int, made: Sizes, shape: Sizes) -> Run:
    """`made` is the result's shape as the product has it, and `shape` as it is wanted."""
    before, size = (slice(None),) * axis, math.prod(made)
    parts = [((*before, band.taken), (*before, band.made), band.run) for band in bands]

    def spread(operand: Array) -> Array:
        if operand.size == size:
            return operand.reshape(made)
        return operand.reshape((1,) * (len(made) - operand.ndim) + operand.shape)

    def run(x: Array, others: Sequence[Array], out: Array | None) -> Array:
        result = workspace.empty(made) if out is None else out.reshape(made)
        operands = list(map(spread, others))
        crew.share(
            [
                partial(
                    make,
                    x[taken],
                    [o[at] if o.shape[axis] > 1 else o for o in operands],
                    result[at],
                )
                for taken, at, make in parts
            ]
        )
        return result if shape == made else result.reshape(shape)  # A fetched view is copied.

    return run
