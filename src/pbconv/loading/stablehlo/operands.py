"""A StableHLO tensor, held as a TensorFlow one that has yet to be broadcast and transposed.

StableHLO spells out every broadcast, and JAX adds and drops axes of length one freely. Putting all
that off until an op needs it leaves the graph that the same network has in TensorFlow.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from pbconv.base.shapes import Ranked
from pbconv.loading.stablehlo.draft import Draft
from pbconv.loading.stablehlo.sizes import Size, are_known, as_size
from pbconv.rewrite.builder import Value

Layout = tuple[int | None, ...]
"""For each axis of a value, the operand's axis that it is, or None for a filler of length one."""
REDUCTIONS = ("Sum", "Prod", "Max", "Min", "Mean", "All", "Any")


@dataclass(frozen=True, eq=False)
class Operand:
    """It is constant along each axis that `layout` lacks."""

    value: Value
    layout: Layout
    known_sizes: tuple[Size | None, ...]
    """None where only `value` can tell."""

    @classmethod
    def of(
        cls, value: Value, sizes: Sequence[Size] | None = None, layout: Layout | None = None
    ) -> Operand:
        known = [None] * value.rank if sizes is None else list(map(as_size, sizes))
        layout = tuple(range(len(known))) if layout is None else layout
        shape = [1 if a is None else known[a] if are_known(known[a]) else None for a in layout]
        value = cast(Draft, value.builder).refined(value, tuple(shape))
        for axis, size in zip(layout, value.shape):
            if axis is not None and size is not None:
                known[axis] = size
        layout = tuple(None if size == 1 else axis for axis, size in zip(layout, value.shape))
        return cls(value, layout, tuple(known))

    @property
    def rank(self) -> int:
        return len(self.known_sizes)

    @property
    def shape(self) -> Ranked:
        return tuple(size if are_known(size) else None for size in self.known_sizes)

    @property
    def stored(self) -> list[int]:
        """The axes that `value` has, in its order."""
        return [axis for axis in self.layout if axis is not None]

    def size(self, axis: int) -> Size:
        known = self.known_sizes[axis]
        return self.value.size(self.layout.index(axis)) if known is None else known

    @property
    def sizes(self) -> list[Size]:
        return list(map(self.size, range(self.rank)))

    def holding(self, value: Value) -> Operand:
        return Operand.of(value, self.known_sizes, self.layout)

    def declared(self, shape: Ranked) -> Operand:
        if all(new is None or new == old for new, old in zip(shape, self.known_sizes)):
            return self
        sizes = [old if new is None else new for old, new in zip(self.known_sizes, shape)]
        return Operand.of(self.value, sizes, self.layout)

    def placed(self, places: Sequence[int | None], sizes: Sequence[Size]) -> Operand:
        """Broadcast to `sizes`, with each axis at its place. One of length 1 needs none."""
        return Operand.of(
            self.value, sizes, tuple(a if a is None else places[a] for a in self.layout)
        )

    def picked(self, axes: Sequence[int | None]) -> Operand:
        """These axes in this order, with None for a new one. Those left out have length 1."""
        places = [axes.index(axis) if axis in axes else None for axis in range(self.rank)]
        return self.placed(places, [1 if a is None else self.known_sizes[a] for a in axes])

    def laid_out(self, layout: Sequence[int | None]) -> Value:
        """With length 1 along the axes that `value` lacks."""
        stored = self.stored
        return _arranged(self.value, self.layout, tuple(a if a in stored else None for a in layout))

    def filled(self) -> Operand:
        """With a value that has every axis longer than 1."""
        if len(self.stored) == sum(size != 1 for size in self.known_sizes):
            return self
        return Operand.of(
            self.laid_out(range(self.rank)).broadcast_to(self.sizes), self.known_sizes
        )

    def dense(self) -> Value:
        """As a plain tensor."""
        if not self.stored and any(size != 1 for size in self.known_sizes):
            b = self.value.builder
            return b.Fill(b.vector(self.sizes), self.laid_out(()))
        return self.filled().laid_out(range(self.rank))


def _arranged(x: Value, layout: Layout, wanted: Layout) -> Value:
    if layout == wanted:
        return x
    order, stored = ([a for a in axes if a is not None] for axes in (wanted, layout))
    if order != stored:
        if len(layout) != len(wanted):
            x, layout = _arranged(x, layout, tuple(stored)), tuple(stored)
        between = wanted if len(layout) == len(wanted) else tuple(order)
        fillers = (place for place, axis in enumerate(layout) if axis is None)
        x = x.transpose([next(fillers) if a is None else layout.index(a) for a in between])
        return _arranged(x, between, wanted)
    sizes = [1 if axis is None else x.shape[layout.index(axis)] for axis in wanted]
    if None not in sizes and len(wanted) > len(stored):
        return x.reshape(sizes)
    if fillers_at := [place for place, axis in enumerate(layout) if axis is None]:
        x = _squeezed(x, fillers_at)
    for place, axis in enumerate(wanted):
        x = x.expand(place) if axis is None else x
    return x


def _squeezed(x: Value, axes: list[int]) -> Value:
    b = cast(Draft, x.builder)
    inputs = b.made_by(x, *REDUCTIONS)
    reduced = inputs[1].constant if inputs and inputs[0].rank == x.rank else None
    if reduced is not None and reduced.tolist() == axes:
        return cast(Value, b.op(b.node_of(x).op, *inputs))
    return b.Squeeze(x, squeeze_dims=axes)


def mapped(function: Callable[..., Value], *operands: Operand) -> Operand:
    """An elementwise function of operands that have one shape, or are scalars."""
    rank = max(x.rank for x in operands)
    columns = zip(*(x.known_sizes for x in operands if x.rank == rank))
    sizes = [min(column, key=lambda s: (not are_known(s), s is None)) for column in columns]
    stored = {axis for x in operands for axis in x.stored}
    whole = [x.layout for x in operands if len(x.stored) == len(stored)]
    layout = max(whole, key=len, default=tuple(a if a in stored else None for a in range(rank)))
    result = function(*(_aligned(x, layout) for x in operands))
    return Operand.of(result, sizes, layout[len(layout) - result.rank :])


def _aligned(x: Operand, layout: Layout) -> Value:
    """For TensorFlow's broadcasting, which supplies leading axes."""
    stored = x.stored
    first = next((place for place, axis in enumerate(layout) if axis in stored), len(layout))
    if stored or x.layout == layout:
        first = min(first, max(len(layout) - len(x.layout), 0))
    return x.laid_out(layout[first:])


def counting(b: Draft, axis: int, sizes: Sequence[Size]) -> Operand:
    """Each element's index along an axis, as int32."""
    return Operand.of(b.Range(0, sizes[axis], 1), sizes, (axis,))
