"""Gather and scatter. The axes that the indices move along become one axis of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pbconv.base.dtypes import BOOL, INT32
from pbconv.formats.mlir.operations import Region
from pbconv.loading.stablehlo.draft import Draft
from pbconv.loading.stablehlo.operands import Operand, counting, mapped
from pbconv.loading.stablehlo.reductions import in_body_types, reduction_of
from pbconv.loading.stablehlo.shaping import with_sizes
from pbconv.loading.stablehlo.sizes import Size, items, product, same
from pbconv.loading.stablehlo.slicing import clamped, padded, signed, sliced_along
from pbconv.loading.stablehlo.table import Op, translation
from pbconv.rewrite.builder import Value

_SCATTERS = {"Sum": "TensorScatterAdd", "Max": "TensorScatterMax", "Min": "TensorScatterMin"}
_SCATTERS |= {"Any": "TensorScatterMax", "All": "TensorScatterMin"}


def _starts(
    b: Draft, indices: Operand, numbers: Mapping[str, Any], axes: str, batching: tuple[str, str]
) -> tuple[dict[int, Operand], list[Size]]:
    """By the operand's axis, where each window starts; and the sizes of the batch of windows."""
    (vector,) = numbers.get("index_vector_dim", (0,))
    if vector == indices.rank:
        indices = indices.picked([*range(vector), None])
    batch = [axis for axis in range(indices.rank) if axis != vector]
    sizes = [indices.size(axis) for axis in batch]
    starts = {
        axis: sliced_along(b, indices, vector, at, 1).picked(batch)
        for at, axis in enumerate(numbers.get(axes, ()))
    }
    for axis, paired in zip(*(numbers.get(name, ()) for name in batching)):
        starts[axis] = counting(b, batch.index(paired), sizes)
    return starts, sizes


class _Windows:
    """Windows that span an operand's `whole` axes, and lie anywhere along the `moving` ones."""

    def __init__(self, x: Operand, window: Sequence[Size], batch: Sequence[Size]) -> None:
        self.sizes = x.sizes
        self.moving = [axis for axis in range(x.rank) if not same(window[axis], self.sizes[axis])]
        self.whole = [a for a in range(x.rank) if a not in self.moving and self.sizes[a] != 1]
        self.long = [axis for axis in self.moving if window[axis] != 1]
        self.count = product([self.sizes[axis] for axis in self.moving])
        self.row_sizes = [*batch, *(window[axis] for axis in self.long)]
        self._batch = range(len(batch))

    def spread(self, x: Operand) -> Operand:
        """From the shape of the batch to that of the rows."""
        return x.placed(self._batch, self.row_sizes)

    def rows(self, b: Draft, starts: Mapping[int, Operand]) -> Operand:
        """For each window, and each place along its `long` axes, the row that it is."""
        rows = Operand.of(b.constant(0), self.row_sizes, ())
        for axis in self.moving:
            rows = rows.holding(rows.value * self.sizes[axis]) if axis != self.moving[0] else rows
            if axis in starts:
                rows = mapped(b.AddV2, rows, self.spread(starts[axis]))
            if axis in self.long:
                place = len(self._batch) + self.long.index(axis)
                rows = mapped(b.AddV2, rows, counting(b, place, self.row_sizes))
        return rows


@translation("gather", "dynamic_gather")
def gather(b: Draft, op: Op, x: Operand, indices: Operand, given: Operand | None = None) -> Operand:
    numbers = op.attrs["dimension_numbers"]
    window = op.ints("slice_sizes") if given is None else items(b, given.dense())
    batching = "operand_batching_dims", "start_indices_batching_dims"
    starts, batch = _starts(b, indices, numbers, "start_index_map", batching)
    dropped = (*numbers.get("collapsed_slice_dims", ()), *numbers.get(batching[0], ()))
    places = dict(
        zip((a for a in range(x.rank) if a not in dropped), numbers.get("offset_dims", ()))
    )
    batch_places = [place for place in range(len(op.shape)) if place not in places.values()]
    sizes = dict(zip(batch_places, batch)) | {place: window[a] for a, place in places.items()}
    result_sizes = [sizes[place] for place in range(len(sizes))]
    found = _Windows(x, window, batch)
    if not found.moving:
        return x.placed([places.get(axis) for axis in range(x.rank)], result_sizes)
    for axis in set(found.moving) & set(numbers.get("start_index_map", ())):
        last = x.size(axis) - window[axis]
        starts[axis] = starts[axis].holding(clamped(b, starts[axis].value, last))
    before = [axis for axis in found.whole if axis < found.moving[0]]
    after = found.whole[len(before) :]
    table_sizes = [*map(x.size, before), found.count, *map(x.size, after)]
    table = with_sizes(x.picked([*before, *found.moving, *after]), table_sizes).dense()
    rows = found.rows(b, starts)
    row_places = [*batch_places, *(places[axis] for axis in found.long)]
    layout = [
        *(places[axis] for axis in before),
        *(row_places[axis] for axis in rows.stored),
        *(places[axis] for axis in after),
    ]
    taken = table.take(rows.laid_out(rows.stored), len(before))
    return Operand.of(taken, result_sizes, tuple(layout))


@translation("scatter")
def scatter(b: Draft, op: Op, *operands: Operand) -> list[Operand]:
    """As in XLA, a window that does not lie wholly within the operand is dropped."""
    count, (body,), numbers = len(op.results), op.regions, op.attrs["scatter_dimension_numbers"]
    typed = in_body_types(b, body, [*operands[:count], *operands[count + 1 :]])
    inputs, updates = typed[:count], typed[count:]
    x, update = inputs[0], updates[0]
    if 0 in update.shape:
        return inputs
    batching = "input_batching_dims", "scatter_indices_batching_dims"
    starts, batch = _starts(b, operands[count], numbers, "scatter_dims_to_operand_dims", batching)
    dropped = (*numbers.get("inserted_window_dims", ()), *numbers.get(batching[0], ()))
    kept = (axis for axis in range(x.rank) if axis not in dropped)
    places = dict(zip(kept, numbers.get("update_window_dims", ())))
    window = [update.size(places[axis]) if axis in places else 1 for axis in range(x.rank)]
    is_inside = Operand.of(b.constant(True), batch, ())
    for axis in numbers.get("scatter_dims_to_operand_dims", ()):
        start = signed(b, starts[axis].value)
        fits = (start >= 0) & (start <= b.constant(x.size(axis) - window[axis]).astype(start.dtype))
        is_inside = mapped(b.LogicalAnd, is_inside, starts[axis].holding(fits))
        starts[axis] = starts[axis].holding(start.astype(INT32))
    found = _Windows(x, window, batch)
    rows, whole = found.rows(b, starts), [x.size(axis) for axis in found.whole]
    if may_miss := not np.all(is_inside.value.constant):
        spare = Operand.of(b.constant(found.count))
        rows = mapped(b.where, found.spread(is_inside), rows, spare)
    order, total = [*found.moving, *found.whole], product(found.row_sizes)
    update_order = [place for place in range(update.rank) if place not in places.values()]
    update_order += [places[axis] for axis in (*found.long, *found.whole)]
    results = scattered(
        b,
        op,
        body,
        [with_sizes(y.picked(order), [found.count, *whole]).dense() for y in inputs],
        with_sizes(rows, [total]).dense(),
        [with_sizes(y.picked(update_order), [total, *whole]).dense() for y in updates],
        may_miss,
    )
    unfolded = [with_sizes(Operand.of(y), [x.size(axis) for axis in order]) for y in results]
    return [y.placed(order, x.sizes) for y in unfolded]


def scattered(
    b: Draft,
    op: Op,
    body: Region,
    tables: Sequence[Value],
    rows: Value,
    updates: Sequence[Value],
    may_miss: bool,
) -> list[Value]:
    """Combine each update with its row, in turn. One that misses names the row after the last."""
    if may_miss:
        grown = [padded(b, x, 0, [(0, 1), *[(0, 0)] * (x.rank - 1)]) for x in tables]
        return [x[:-1] for x in scattered(b, op, body, grown, rows, updates, False)]
    x, update, reduction = tables[0], updates[0], reduction_of(body)
    if reduction in _SCATTERS:
        dtype = INT32 if x.dtype is BOOL else x.dtype
        result = b.op(_SCATTERS[reduction], x.astype(dtype), rows.expand(1), update.astype(dtype))
        return [result.astype(x.dtype)]
    if reduction == "Prod":
        return [x * b.UnsortedSegmentProd(update, rows, x.size(0))]
    returned = [use.name for use in body.operations[-1].operands]
    if returned == [arg.name for arg in body.arguments[len(tables) :]]:
        return [b.TensorScatterUpdate(y, rows.expand(1), new) for y, new in zip(tables, updates)]

    def update_rows(at: Value, news: Sequence[Value], olds: Sequence[Value]) -> list[Value]:
        made = op.pointwise(body)(*(y.take(at) for y in olds), *news)
        full = [y.broadcast_to(news[0].sizes) for y in made]
        return [b.TensorScatterUpdate(y, at.expand(1), new) for y, new in zip(olds, full)]

    def update_row(at: Value, *olds: Value) -> list[Value]:
        return update_rows(rows.take(at.expand(0)), [y.take(at.expand(0)) for y in updates], olds)

    if op.attrs.get("unique_indices"):
        return update_rows(rows, updates, tables)
    return b.repeat(rows.size(0), update_row, *tables)
