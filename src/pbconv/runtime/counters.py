"""A loop's counting, in Python's own integers: NumPy takes several times as long on scalars."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from pbconv import dtypes
from pbconv.dtypes import Array
from pbconv.graph.attrs import read_only
from pbconv.ops.facts import Fact

_TRUTHS = (read_only(np.array(False)), read_only(np.array(True)))
_TESTS: dict[str, Callable[[int, int], bool]] = {
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "LogicalAnd": operator.and_,
}
_MOST_COUNT = 1024


@cache
def _count(value: int) -> Array:
    return read_only(np.array(value, np.int32))


def _add(a: Array, b: Array) -> Array:
    total = a.item() + b.item()
    return _count(total) if 0 <= total <= _MOST_COUNT else np.add(a, b)


def counter_kernel(op: str, facts: Sequence[Fact]) -> Callable[[Array, Array], Array] | None:
    if not all(fact.shape == () and fact.dtype in (dtypes.INT32, dtypes.BOOL) for fact in facts):
        return None
    if test := _TESTS.get(op):
        return lambda a, b: _TRUTHS[test(a.item(), b.item())]
    return _add if op in ("Add", "AddV2") else None
