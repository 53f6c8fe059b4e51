"""Slices, updates of slices, and padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pbconv.base.dtypes import INT32, INT64, UINT32, UINT64
from pbconv.loading.stablehlo.draft import Draft, number
from pbconv.loading.stablehlo.operands import Operand
from pbconv.loading.stablehlo.shaping import joined
from pbconv.loading.stablehlo.sizes import (
    Size,
    are_known,
    as_size,
    at_least,
    items,
    known_ints,
    reshaped,
    same,
)
from pbconv.loading.stablehlo.table import Op, translation
from pbconv.rewrite.builder import Value

Pads = Sequence[tuple[Size, Size]]


def signed(b: Draft, index: Value) -> Value:
    """As int32, or as int64 where that might not hold it."""
    if index.dtype is UINT64:
        index = b.Minimum(index, 2**62)
    return index.astype(INT64 if index.dtype in (UINT32, INT64, UINT64) else INT32)


def clamped(b: Draft, start: Value, last: Size) -> Value:
    """XLA moves a slice to where it fits. The result is int32."""
    start = signed(b, start)
    bound = b.constant(last).astype(start.dtype)
    return b.Minimum(b.Maximum(start, 0), bound).astype(INT32)


def sliced(
    b: Draft, x: Operand, starts: Sequence[Size], sizes: Sequence[Size], steps: Sequence[int] = ()
) -> Operand:
    """A slice that lies within `x`."""
    value, layout, index = x.value, list(x.layout), [slice(None)] * len(x.layout)
    for place, axis in reversed(list(enumerate(x.layout))):
        if axis is None or same(sizes[axis], x.known_sizes[axis]):
            continue
        start, size, step = as_size(starts[axis]), as_size(sizes[axis]), steps[axis] if steps else 1
        if are_known(start) or not are_known(size):
            index[place] = slice(start, as_size(start + size * step), step)
        elif size == 1:
            value = value.take(start, place)
            del layout[place], index[place]
        else:  # Its shape rule knows the size, where that of a StridedSlice would not.
            value = value.take(b.Range(0, size * step, step) + start, place)
    if any(item != slice(None) for item in index):
        value = value[tuple(index)]
    return Operand.of(value, sizes, tuple(layout))


def sliced_along(b: Draft, x: Operand, axis: int, start: Size, size: Size) -> Operand:
    starts, sizes = [0] * x.rank, x.sizes
    starts[axis], sizes[axis] = start, size
    return sliced(b, _measured(x), starts, sizes)


def _measured(x: Operand) -> Operand:
    return Operand.of(x.value, x.sizes, x.layout)


@translation("slice")
def static_slice(b: Draft, op: Op, x: Operand) -> Operand:
    starts, ends, steps = map(op.ints, ("start_indices", "limit_indices", "strides"))
    return sliced(b, x, starts, [len(range(*bounds)) for bounds in zip(starts, ends, steps)], steps)


@translation("real_dynamic_slice")
def slice_between(b: Draft, op: Op, x: Operand, *bounds: Operand) -> Operand:
    starts, ends, steps = (items(b, vector.dense()) for vector in bounds)
    steps = known_ints(steps, "strides")
    sizes = [
        (end - start + (step - 1)) // step if known is None else known
        for known, start, end, step in zip(op.shape, starts, ends, steps)
    ]
    return sliced(b, x, starts, sizes, steps)


def _starts(b: Draft, x: Operand, starts: Sequence[Operand], sizes: Sequence[Size]) -> list[Size]:
    found = [start.dense() for start in starts]
    return [
        0 if number(start) == 0 else as_size(clamped(b, start, x.size(axis) - size))
        for axis, (start, size) in enumerate(zip(found, sizes))
    ]


@translation("dynamic_slice")
def dynamic_slice(b: Draft, op: Op, x: Operand, *starts: Operand) -> Operand:
    sizes = op.ints("slice_sizes")
    return sliced(b, x, _starts(b, x, starts, sizes), sizes)


@translation("set_dimension_size")
def shortened(b: Draft, op: Op, x: Operand, size: Operand) -> Operand:
    return sliced_along(b, x, op.attrs["dimension"], 0, size.dense())


@translation("dynamic_update_slice")
def update_slice(b: Draft, op: Op, x: Operand, update: Operand, *starts: Operand) -> Operand:
    if 0 in update.shape:
        return x
    return _updated(b, _measured(x), _measured(update), _starts(b, x, starts, update.sizes))


def _updated(b: Draft, x: Operand, update: Operand, starts: Sequence[Size]) -> Operand:
    """One axis at a time: the rows that the update touches are updated, and then put back."""
    axis = next((at for at in range(x.rank) if not same(x.size(at), update.size(at))), None)
    if axis is None:
        return update
    start, size = starts[axis], update.size(axis)
    rows = _updated(b, sliced_along(b, x, axis, start, size), update, starts)
    if are_known(start, size, x.size(axis)):
        before = sliced_along(b, x, axis, 0, start)
        after = sliced_along(b, x, axis, start + size, x.size(axis) - start - size)
        return joined(b, [before, rows, after], axis)
    order = (axis, *(at for at in range(x.rank) if at != axis))
    indices = (b.Range(0, size, 1) + start).expand(1)
    value = b.TensorScatterUpdate(x.picked(order).dense(), indices, rows.picked(order).dense())
    return Operand.of(value, x.sizes, order)


@translation("pad", "dynamic_pad")
def pad(b: Draft, op: Op, x: Operand, filler: Operand, *given: Operand) -> Value:
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    low, high, gaps = [items(b, vector.dense()) for vector in given] or map(op.ints, names)
    return padded(b, x.dense(), filler.dense(), list(zip(low, high)), gaps)


def padded(b: Draft, x: Value, filler: Any, pads: Pads, gaps: Sequence[Size] = ()) -> Value:
    """With `gaps` between the elements, and `pads` around them. Negative ones crop."""
    filler = b.constant(filler, x.dtype)
    for axis, gap in enumerate(gaps):
        if gap != 0 and x.shape[axis] not in (0, 1):
            sizes = x.sizes
            sizes[axis] *= gap + 1
            cells = [(0, gap if at == axis + 1 else 0) for at in range(x.rank + 1)]
            spaced = reshaped(_grown(b, x.expand(axis + 1), filler, cells), sizes)
            x = spaced.along(axis, slice(at_least(b, sizes[axis] - gap, 0)))
    x = _grown(b, x, filler, [(at_least(b, low, 0), at_least(b, high, 0)) for low, high in pads])
    index = [
        slice(None)
        if are_known(low, high) and min(low, high) >= 0
        else slice(at_least(b, -low, 0), x.size(axis) - at_least(b, -high, 0))
        for axis, (low, high) in enumerate(pads)
    ]
    return x[tuple(index)] if any(item != slice(None) for item in index) else x


def _grown(b: Draft, x: Value, filler: Value, pads: Pads) -> Value:
    flat = [size for pair in pads for size in pair]
    if all(size == 0 for size in flat):
        return x
    table = b.vector(flat).reshape([len(pads), 2])
    is_zero = filler.constant is not None and not any(filler.constant.tobytes())
    grown = b.Pad(x, table) if is_zero else b.PadV2(x, table, filler)
    sizes = [sum(p, n or 0) if are_known(n, *p) else None for n, p in zip(x.shape, pads)]
    return b.refined(grown, tuple(sizes))
