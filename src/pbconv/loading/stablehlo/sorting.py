"""Sorting. TensorFlow has only TopKV2, which is stable, so a sort is one of those for each key."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base.dtypes import INT32, INT64, UINT64
from pbconv.loading.stablehlo.draft import Draft, number
from pbconv.loading.stablehlo.elementwise import total_order_of, widened
from pbconv.loading.stablehlo.operands import Operand
from pbconv.loading.stablehlo.sizes import Size, as_size
from pbconv.loading.stablehlo.slicing import signed, sliced_along
from pbconv.loading.stablehlo.table import Op, Pointwise, translation
from pbconv.rewrite.builder import Value, require

Key = tuple[Value, bool]
"""What to sort by, and whether the largest comes first."""


def _taken(b: Draft, x: Value, order: Value) -> Value:
    return b.GatherV2(x, order, x.rank - 1, batch_dims=x.rank - 1)


def _descending(b: Draft, key: Value, is_descending: bool) -> Value:
    """Numbers that TopKV2 takes, with the first in order as the largest."""
    if key.dtype.kind == "float":
        return widened(key) if is_descending else -widened(key)
    if key.dtype is UINT64:
        key = key.astype(INT64) + np.iinfo(np.int64).min
    key = signed(b, key)
    return key if is_descending else -1 - key


def _plain_keys(b: Draft, key: Value) -> list[Value]:
    """JAX makes zeros and NaNs positive and then takes the total order, which needs no Bitcast."""
    floats = total_order_of(b, key)
    outer = [] if floats is None else b.made_by(floats, "SelectV2")
    inner = b.made_by(outer[2], "SelectV2") if outer else []
    if not inner or None in (nan := number(outer[1]), zero := number(inner[1])):
        return [key]
    x = inner[2]
    is_nan, is_zero = b.NotEqual(x, x), b.Equal(x, 0)
    is_positive = math.copysign(1, nan) == math.copysign(1, zero) == 1
    if (outer[0].ref, inner[0].ref, zero) == (is_nan.ref, is_zero.ref, 0) and nan != nan:
        return [is_nan, b.where(is_nan, 0, x)] if is_positive else [key]
    return [key]


def _comparisons(b: Draft, verdict: Value) -> list[tuple[Value, Value]]:
    """The pairs of `p < q or (p == q and ...)`, if that is what `verdict` is."""
    if pair := b.made_by(verdict, "Less") or b.made_by(verdict, "Greater")[::-1]:
        return [(pair[0], pair[1])]
    either = b.made_by(verdict, "LogicalOr")
    first = _comparisons(b, either[0]) if either else []
    tie = b.made_by(either[1], "LogicalAnd") if len(first) == 1 else []
    if tie and {x.ref for x in b.made_by(tie[0], "Equal")} == {x.ref for x in first[0]}:
        return (rest := _comparisons(b, tie[1])) and first + rest
    return []


def _keys(b: Draft, precedes: Pointwise, values: Sequence[Value]) -> list[Key]:
    """The keys that a comparator goes by, most important first, if it has such.

    It has if each side of each comparison depends on one element alone, and in the same way.
    """
    others = [b.Identity(x) for x in values]
    thirds = [b.Identity(x) for x in others]

    def pairs(firsts: Sequence[Value], seconds: Sequence[Value]) -> list[tuple[Value, Value]]:
        return _comparisons(b, precedes(*(x for pair in zip(firsts, seconds) for x in pair))[0])

    keys = []
    trials = pairs(values, others), pairs(values, thirds), pairs(others, values)
    if len({len(trial) for trial in trials}) > 1:
        return []
    for usual, changed, swapped in zip(*trials):
        side = int(usual[0].ref != changed[0].ref)
        is_mirrored = [x.ref for x in usual] == [x.ref for x in swapped[::-1]]
        if usual[side].ref != changed[side].ref or not is_mirrored:
            return []
        keys += [(key, bool(side)) for key in _plain_keys(b, usual[side])]
    return keys


def _ranks(b: Draft, precedes: Pointwise, values: Sequence[Value]) -> Value:
    """How many elements come before each, found by comparing all pairs."""
    own, other = [x.expand(-1) for x in values], [x.expand(-2) for x in values]
    (before,) = precedes(*(x for pair in zip(other, own) for x in pair))
    (after,) = precedes(*(x for pair in zip(own, other) for x in pair))
    places = b.Range(0, values[0].size(-1), 1)
    is_earlier = places < places.expand(-1)
    # A tie may be both or neither, since a comparator may use <= as well as <.
    return b.Sum(b.where(b.Equal(before, after), is_earlier, before).astype(INT32), [-1])


def _order(b: Draft, keys: Sequence[Key], sizes: Sequence[Size]) -> Any:
    order = None
    for key, is_descending in reversed(keys):
        ranked = _descending(b, key, is_descending)
        ranked = ranked if ranked.rank == len(sizes) else ranked.broadcast_to(sizes)
        _, found = b.TopKV2(ranked if order is None else _taken(b, ranked, order), sizes[-1])
        order = found if order is None else _taken(b, order, found)
    return order


def _sorted(b: Draft, precedes: Pointwise, operands: Sequence[Operand], axis: int) -> list[Operand]:
    first = operands[0]
    layout = (*(at for at in range(first.rank) if at != axis), axis)
    values = [x.picked(layout).dense() for x in operands]
    keys = _keys(b, precedes, values) or [(_ranks(b, precedes, values), False)]
    order = _order(b, keys, values[0].sizes)
    return [Operand.of(_taken(b, x, order), first.known_sizes, layout) for x in values]


@translation("sort")
def sort(b: Draft, op: Op, *operands: Operand) -> list[Operand]:
    axis = op.attrs.get("dimension", -1) % operands[0].rank
    return _sorted(b, op.pointwise(op.regions[0]), operands, axis)


@translation("chlo.top_k", "topk", "@mhlo.topk", "@stablehlo.dynamic_top_k")
def top_k(b: Draft, op: Op, x: Operand, given: Operand | None = None) -> list[Any]:
    """NaN is the largest, where TensorFlow gives it no place."""
    require(op.attrs.get("largest", True), "it has largest=false")
    value, count = x.dense(), op.attrs["k"] if given is None else as_size(given.dense())
    ranked = _descending(b, value, is_descending=True)
    if value.dtype.kind == "float":
        most = float(np.finfo(ranked.dtype.numpy).max)
        ranked = b.where(b.IsNan(ranked), math.inf, b.Minimum(ranked, most))
    _, order = b.TopKV2(ranked, count)
    return [_taken(b, value, order), order]


@translation("@ApproxTopK", "@stablehlo.dynamic_approx_top_k")
def approximate_top_k(b: Draft, op: Op, *operands: Operand) -> list[Operand]:
    """It is exact, as on XLA's CPU."""
    count, axis = len(op.results), op.attrs["reduction_dim"]
    kept = op.shape[axis] if len(operands) == 2 * count else as_size(operands[-1].dense())
    ordered = _sorted(b, op.pointwise(op.callee()), operands[:count], axis)
    return [sliced_along(b, x, axis, 0, kept) for x in ordered]
