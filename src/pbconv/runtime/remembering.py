"""Arithmetic on shapes unknown at planning, done once for each set of its values.

A graph of feature columns has hundreds of such nodes, and a lookup is quicker than NumPy's call.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.graph.attrs import read_only
from pbconv.kernel.binding import is_pure
from pbconv.kernel.facts import Fact
from pbconv.kernel.registry import Kernel, Op

_MOST_SIZES = 4
_MOST_KEPT_VALUES = 64
_MOST_RESULTS = 64


def _is_like_shape(fact: Fact) -> bool:
    size = shapes.size(fact.shape)
    return fact.dtype in (dtypes.INT32, dtypes.INT64) and size is not None and size <= _MOST_SIZES


def remembering(kernel: Kernel, op: Op, facts: Sequence[Fact], result: Fact) -> Kernel:
    """For an op with one output. Assumes a pure op, of constants and a few integers."""
    varying = [index for index, fact in enumerate(facts) if not fact.constant]
    if not varying or not all(_is_like_shape(facts[index]) for index in varying):
        return kernel
    if result.dtype is None or result.dtype.numpy.hasobject or not is_pure(op, facts):
        return kernel
    results: dict[Hashable, Array] = {}
    dtype, first = result.dtype.numpy, varying[0]

    def computed(key: Hashable, values: Sequence[Array]) -> Array:
        found = np.asarray(kernel(*values), dtype)
        if found.size <= _MOST_KEPT_VALUES and len(results) < _MOST_RESULTS:
            results[key] = read_only(found.copy())
        return found

    def of_one(*values: Array) -> Array:
        found = results.get(key := values[first].tobytes())
        return computed(key, values) if found is None else found

    def of_several(*values: Array) -> Array:
        found = results.get(key := tuple([values[index].tobytes() for index in varying]))
        return computed(key, values) if found is None else found

    return of_one if len(varying) == 1 else of_several
