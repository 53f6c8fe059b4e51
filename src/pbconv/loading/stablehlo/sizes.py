"""Sizes and indices: ints where they are known, and else int32 scalars of the graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from pbconv.base.dtypes import INT32, INT64
from pbconv.loading.stablehlo.draft import Draft, number, shortcut
from pbconv.rewrite.builder import Value, require

Size: TypeAlias = Any
"""An int or a Value. Python's arithmetic works on both."""
_LONGEST_VECTOR = 2**10


def as_size(size: Size) -> Size:
    if not isinstance(size, Value):
        return size
    return size.astype(INT32) if (known := number(size)) is None else known


def same(first: Size, second: Size) -> bool:
    """Whether they are sure to be equal."""
    first, second = as_size(first), as_size(second)
    if isinstance(first, Value) and isinstance(second, Value):
        return first.ref == second.ref
    return isinstance(first, int) and isinstance(second, int) and first == second


def are_known(*sizes: Size) -> bool:
    return all(isinstance(size, int) for size in sizes)


def product(sizes: Sequence[Size]) -> Size:
    return as_size(math.prod(sizes))


def at_least(b: Draft, size: Size, least: Size) -> Size:
    return max(size, least) if are_known(size, least) else as_size(b.Maximum(size, least))


def known_ints(sizes: Sequence[Size], what: str) -> list[int]:
    require(are_known(*sizes), f"its {what} are not constants")
    return list(sizes)


def reshaped(x: Value, sizes: Sequence[Size]) -> Value:
    """One dynamic size is left to Reshape, so that its shape is a constant."""
    dynamic = [size for size in sizes if not are_known(size)]
    if len(dynamic) == 1 and 0 not in sizes:
        sizes = [size if are_known(size) else -1 for size in sizes]
    return x.reshape(sizes)


def items(b: Draft, vector: Value) -> list[Size]:
    """The elements of a small tensor of integers, traced back to the scalars that they were."""
    require(math.prod(vector.dims) <= _LONGEST_VECTOR, "its shape vector is too long")
    return list(map(as_size, _scalars(b, vector, depth=8)))


def _scalars(b: Draft, x: Value, depth: int) -> list[Value]:
    if not x.rank:
        return [x]
    if (array := x.constant) is not None:
        return [b.constant(item, x.dtype) for item in array.ravel()]
    op, count = b.node_of(x).op, math.prod(x.dims)
    inputs = b.made_by(x, op)
    if depth and all(None not in part.shape for part in inputs if part.fact.shape):
        if op in ("Reshape", "ExpandDims", "Squeeze", "Cast") and inputs[0].dtype.is_integer:
            return [item.astype(x.dtype) for item in _scalars(b, inputs[0], depth - 1)]
        is_listed = op == "Pack" and not b.node_of(x).attrs["axis"]
        if is_listed or (op == "ConcatV2" and number(inputs.pop()) == 0):
            return [item for part in inputs for item in _scalars(b, part, depth - 1)]
        if op in ("AddV2", "Sub", "Mul", "Maximum", "Minimum") and x.rank == 1:
            parts = [_scalars(b, part, depth - 1) for part in inputs]
            return [b.op(op, *(part[at % len(part)] for part in parts)) for at in range(count)]
    return [x.reshape([count])[at] for at in range(count)]


def _are_indices(*values: Value) -> bool:
    return all(x.dtype in (INT32, INT64) and x.fact.shape == () for x in values)


@shortcut("AddV2")
def _plain_sum(b: Draft, x: Value, y: Value) -> Value | None:
    if not x.dtype.is_integer:
        return None
    if number(x) == 0 or number(y) == 0:
        return y if number(x) == 0 else x
    terms = b.made_by(x, "AddV2")
    if terms and _are_indices(x, y) and None not in (number(terms[1]), number(y)):
        return terms[0] + (terms[1] + y)
    return None


@shortcut("Sub")
def _plain_difference(b: Draft, x: Value, y: Value) -> Value | None:
    if not _are_indices(x, y):
        return None
    if x.ref == y.ref:
        return b.constant(0, x.dtype)
    terms = b.made_by(x, "AddV2")
    for term, other in zip(terms, terms[::-1]):
        if term.ref == y.ref:
            return other
    return x + -y if number(y) is not None else None


@shortcut("Mul", "FloorDiv")
def _by_one(b: Draft, x: Value, y: Value) -> Value | None:
    return x if x.dtype.is_integer and number(y) == 1 else None


@shortcut("Mul")
def _of_one(b: Draft, x: Value, y: Value) -> Value | None:
    return y if x.dtype.is_integer and number(x) == 1 else None
