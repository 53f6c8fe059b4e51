"""XLA's reductions by a function of the graph's own, its sorts, and its rounding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Ranked, Shape
from pbconv.graph import FuncRef
from pbconv.kernel.inputs import Vector
from pbconv.kernel.parameters import Apply
from pbconv.kernel.registry import op
from pbconv.kernel.rules import identical
from pbconv.ops.xla.common import (
    Combine,
    combine_into,
    factors,
    one_each,
    other_axes,
    pad_pairs,
    padded,
    window_count,
    windows,
)

_MOST_IN_SEQUENCE = 32


def _fold(rows: list[Array], initial: Sequence[Array], combine: Combine) -> list[Array]:
    """Reduce the first axis. XLA leaves the grouping open, so long axes are paired off."""
    while (count := len(rows[0])) > _MOST_IN_SEQUENCE:
        pairs = combine([x[: count - 1 : 2] for x in rows] + [x[1::2] for x in rows])
        rows = [np.concatenate([new, x[count - count % 2 :]]) for new, x in zip(pairs, rows)]
    totals = [np.broadcast_to(value, rows[0].shape[1:]) for value in initial]
    for index in range(count):
        totals = combine(totals + [x[index, ...] for x in rows])
    return totals


def _variadic_shape(
    inputs: list[Shape], initial: list[Shape], *, dimensions_to_reduce: Vector
) -> Shape:
    for value in initial:
        shapes.with_rank(value, 0, "an initial value")
    if (shape := identical(*inputs)) is None:
        return None
    kept = other_axes(dimensions_to_reduce, len(shape), "dimensions_to_reduce")
    return tuple(shape[axis] for axis in kept)


@op("XlaVariadicReduce", "XlaVariadicReduceV2", shape=_variadic_shape)
def variadic_reduce(
    inputs: list[Array],
    initial: list[Array],
    *,
    dimensions_to_reduce: Vector,
    reducer: FuncRef,
    apply: Apply,
) -> list[Array]:
    axes, shape = sorted(dimensions_to_reduce), inputs[0].shape
    kept = other_axes(axes, len(shape), "dimensions_to_reduce")
    sizes = [math.prod(shape[axis] for axis in axes), *(shape[axis] for axis in kept)]
    rows = [x.transpose(axes + kept).reshape(sizes) for x in inputs]
    return _fold(rows, initial, partial(apply, reducer, [x.dtype for x in inputs]))


def _reduced_shape(x: Shape, initial: Shape, *, dimensions_to_reduce: Vector) -> Shape:
    return _variadic_shape([x], [initial], dimensions_to_reduce=dimensions_to_reduce)


@op("XlaReduce", shape=_reduced_shape)
def reduce(
    x: Array, initial: Array, *, dimensions_to_reduce: Vector, reducer: FuncRef, apply: Apply
) -> Array:
    return variadic_reduce(
        [x], [initial], dimensions_to_reduce=dimensions_to_reduce, reducer=reducer, apply=apply
    )[0]


def _windows_shape(
    x: Shape,
    initial: Shape,
    taps: Vector,
    strides: Vector,
    spreads: Vector,
    gaps: Vector,
    padding: Array,
) -> Ranked:
    shapes.with_rank(initial, 0, "init_value")
    rank = len(taps)
    one_each(strides, rank, "window strides")
    counts = map(
        window_count,
        shapes.with_rank(x, rank, "for this window, the input"),
        factors(spreads, rank, "base dilations"),
        pad_pairs(padding, rank),
        taps,
        factors(gaps, rank, "window dilations"),
        factors(strides, rank, "window strides"),
    )
    return tuple(counts)


@op("XlaReduceWindow", shape=_windows_shape)
def reduce_window(
    x: Array,
    initial: Array,
    taps: Vector,
    strides: Vector,
    spreads: Vector,
    gaps: Vector,
    padding: Array,
    *,
    computation: FuncRef,
    apply: Apply,
) -> Array:
    shape = _windows_shape(x.shape, (), taps, strides, spreads, gaps, padding)
    if 0 in shape:
        return np.empty([dim or 0 for dim in shape], x.dtype)
    ones = (1,) * x.ndim
    x = padded(x, initial, pad_pairs(padding, x.ndim), spreads or ones)
    cells = windows(x, taps, strides, gaps or ones)
    return _fold([cells], [initial], partial(apply, computation, [x.dtype]))[0]


def _selected_shape(
    x: Shape, taps: Vector, strides: Vector, padding: Array, source: Shape, initial: Shape
) -> Shape:
    counts = _windows_shape(x, initial, taps, strides, (), (), padding)
    shapes.merge(source, counts, "the source's shape and the numbers of windows")
    return x


@op("XlaSelectAndScatter", shape=_selected_shape)
def select_and_scatter(
    x: Array,
    taps: Vector,
    strides: Vector,
    padding: Array,
    source: Array,
    initial: Array,
    *,
    select: FuncRef,
    scatter: FuncRef,
    apply: Apply,
) -> Array:
    result = np.full(x.size, initial, x.dtype)
    if source.size and x.size:
        ones, values = (1,) * x.ndim, x.ravel()
        places = padded(np.arange(x.size).reshape(x.shape), -1, pad_pairs(padding, x.ndim), ones)
        cells = windows(places, taps, strides, ones).reshape(-1, source.size)
        best = cells[0]
        for cell in cells[1:]:
            (stays,) = apply(select, [np.dtype(bool)], [values[best], values[cell]])
            best = np.where((cell < 0) | (stays & (best >= 0)), best, cell)
        combine = partial(apply, scatter, [x.dtype])
        combine_into(result, best[best >= 0], source.ravel()[best >= 0], combine)
    return result.reshape(x.shape)


def _sorted_shape(*operands: Shape) -> Shape:
    shapes.min_rank(operands[0], 1, "the input")
    return identical(*operands)


def _sorting_order(keys: Array) -> Array:
    """Floats are in the order of their bits: -NaN, -Inf, ..., -0, 0, ..., Inf, NaN."""
    kind = dtypes.from_numpy(keys.dtype).kind
    if kind in ("complex", "string"):
        raise PbconvError(f"{kind} values have no order")
    if kind == "float":
        bits = keys.view(f"i{keys.itemsize}")
        keys = np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
    return np.argsort(keys, kind="stable")


@op("XlaSort", shape=_sorted_shape)
def sort(x: Array) -> Array:
    return np.take_along_axis(x, _sorting_order(x), -1)


@op("XlaKeyValueSort", shape=_sorted_shape)
def sort_by_keys(keys: Array, values: Array) -> list[Array]:
    order = _sorting_order(keys)
    return [np.take_along_axis(x, order, -1) for x in (keys, values)]


def _rounded_shape(x: Shape, *, exponent_bits: int, mantissa_bits: int) -> Shape:
    if exponent_bits < 1 or mantissa_bits < 0:
        raise PbconvError(
            "exponent_bits must be positive and mantissa_bits not negative, "
            f"but they are {exponent_bits} and {mantissa_bits}"
        )
    return x


@op("XlaReducePrecision", shape=_rounded_shape)
def reduce_precision(x: Array, *, exponent_bits: int, mantissa_bits: int) -> Array:
    """Round to even, as a narrower float would that has no subnormal numbers."""
    mantissa = 7 if x.dtype.name == "bfloat16" else np.finfo(x.dtype).nmant
    exponent = 8 * x.itemsize - 1 - mantissa
    bits = x.reshape(-1).view(f"u{x.itemsize}")
    word = bits.dtype.type
    if (dropped := mantissa - mantissa_bits) > 0:
        half = word((1 << dropped - 1) - 1) + (bits >> word(dropped) & word(1))
        bits = (bits + half) >> word(dropped) << word(dropped)
    if exponent_bits < exponent:
        sign, infinity = bits & word(1 << exponent + mantissa), word(2**exponent - 1 << mantissa)
        bias, reach = 2 ** (exponent - 1) - 1, 2 ** (exponent_bits - 1) - 1
        power = (bits & infinity) >> word(mantissa)
        bits = np.where(power > bias + reach, sign | infinity, bits)
        bits = np.where(power <= bias - reach, sign, bits)
    return np.where(np.isnan(x), x, bits.view(x.dtype).reshape(x.shape))
