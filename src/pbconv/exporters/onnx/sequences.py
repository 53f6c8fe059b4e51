"""A TensorList in ONNX.

A list that comes from a tensor and is only read stays that tensor. Any other is an ONNX sequence,
with a vector that says which items were set, since the others read as zeros.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from pbconv.base import shapes
from pbconv.base.dtypes import BOOL, INT64, DType
from pbconv.base.shapes import Shape
from pbconv.exporters.onnx import flow, kernels, sizes, tensors
from pbconv.exporters.onnx.tape import OnnxValue
from pbconv.exporters.onnx.tensors import any_true

CARRIED_SHAPES: tuple[Shape, ...] = (None, (None,))


class Writes(NamedTuple):
    """One item that was set, or the stacked items that a loop has set."""

    before: List
    indices: OnnxValue
    items: OnnxValue


@dataclass(frozen=True, eq=False)
class List:
    dtype: DType
    items: OnnxValue
    """A sequence, or the items stacked."""
    is_set: OnnxValue
    length: OnnxValue
    declared: OnnxValue | None = None
    """The shape that the list was made with, in which -1 stands for a dynamic size."""
    is_blank: bool = False
    """No item is set."""
    writes: Writes | None = None
    """How the list was last changed, if that was by setting items."""

    @classmethod
    def of(cls, rows: OnnxValue, declared: OnnxValue | None) -> List:
        length = sizes.dim(rows, 0)
        return cls(rows.dtype, rows, tensors.filled(rows.tape, [length], BOOL, 1), length, declared)

    @classmethod
    def blank(cls, length: OnnxValue, dtype: DType, declared: OnnxValue) -> List:
        out, dtype = length.tape, kernels.stored_type(dtype)
        fillers = cls.of(tensors.filled(out, [length], dtype), None)
        # With one of another rank among them, ONNX infers no shape for items from the fillers.
        items = fillers.appended(tensors.filled(out, [1], dtype)).popped().items
        return cls(dtype, items, tensors.filled(out, [length], BOOL), length, declared, True)

    @property
    def is_stacked(self) -> bool:
        return not self.items.is_sequence

    def holding(self, items: OnnxValue, is_set: OnnxValue) -> List:
        return List(self.dtype, items, is_set, sizes.dim(is_set, 0), self.declared)

    def sequence(self) -> OnnxValue:
        if self.is_stacked:
            return sequence_op("SplitToSequence", [self.stored(self.items)], {"keepdims": 0})
        return self.items

    def stored(self, x: OnnxValue) -> OnnxValue:
        return x.cast(kernels.computing_type("SplitToSequence", self.dtype))

    def carried(self) -> list[OnnxValue]:
        """What goes into a loop, or comes out of a branch."""
        return [self.sequence(), self.is_set]

    def at(self, index: OnnxValue, shape: Shape = None) -> OnnxValue:
        """An item that was set."""
        if self.is_stacked:
            return tensors.taken(self.items, index)
        inputs = [self.items, index.cast(INT64)]
        (item,) = index.tape.step("SequenceAt", inputs, None, [(self.items.dtype, shape)])
        return item.cast(self.dtype)

    def item(self, index: OnnxValue, zeros: Callable[[], OnnxValue], shape: Shape) -> OnnxValue:
        is_set = tensors.taken(self.is_set, index)
        return flow.branch(is_set, lambda: [self.at(index, shape)], lambda: [zeros()])[0]

    def zeros(self, asked: OnnxValue | None, known: Shape) -> OnnxValue:
        """What an item that was never set reads as. Dynamic sizes are those of a set item."""
        out = self.length.tape
        if shapes.is_static(known):
            return tensors.filled(out, known, self.dtype)
        given = [x for x in (self.declared, asked) if x and x.shape and len(x.shape) == 1]
        hints = list(map(sizes.as_vector, given))
        if known is not None:
            hints.append(out.ints(dim or 0 for dim in known))

        def declared() -> list[OnnxValue]:
            return [reduce(tensors.maximum, hints) if hints else out.ints([])]

        def of_an_item() -> list[OnnxValue]:
            first = out.op("ArgMax", [self.is_set], {"keepdims": 0}, dtype=INT64, shape=())
            return [reduce(tensors.maximum, hints, sizes.shape_of(self.at(first)))]

        has_item = out.array(False) if self.is_blank else any_true(self.is_set, [0])
        shape = tensors.maximum(flow.branch(has_item, of_an_item, declared)[0], 0)
        return out.op("Expand", [tensors.filled(out, [], self.dtype), shape], shape=known)

    def appended(self, x: OnnxValue, is_set: bool = True) -> List:
        items = sequence_op("SequenceInsert", [self.sequence(), self.stored(x)])
        return self.holding(items, tensors.joined([self.is_set, x.tape.array([is_set])], 0))

    def popped(self) -> List:
        items = sequence_op("SequenceErase", [self.sequence()])
        return self.holding(items, tensors.part(self.is_set, 0, 0, -1))

    def with_item(self, index: OnnxValue, x: OnnxValue) -> List:
        out, index = x.tape, index.cast(INT64)
        items = sequence_op("SequenceErase", [self.sequence(), index])
        items = sequence_op("SequenceInsert", [items, self.stored(x), index])
        inputs = [self.is_set, sizes.as_vector(index), out.array([True])]
        is_set = out.op("ScatterElements", inputs, shape=self.is_set.shape)
        writes = Writes(self, index, x)
        return List(self.dtype, items, is_set, self.length, self.declared, writes=writes)

    def after(self, count: OnnxValue, change: Callable[[List, OnnxValue], List]) -> List:
        """The list after `change` was made with each number below `count`."""
        if count.array is not None and count.array.item() <= 0:
            return self

        def turn(at: OnnxValue, items: OnnxValue, is_set: OnnxValue) -> list[OnnxValue]:
            return change(self.holding(items, is_set), at).carried()

        out, kept = count.tape, CARRIED_SHAPES
        return self.holding(*flow.loop(out, self.carried(), turn, count=count, carried_shapes=kept))

    def grown(self, length: OnnxValue) -> List:
        """At least so long."""
        filler = tensors.filled(length.tape, [], self.dtype)
        return self.after(length - self.length, lambda shorter, _: shorter.appended(filler, False))


def sequence_op(op: str, inputs: list[OnnxValue], attrs: dict[str, int] | None = None) -> OnnxValue:
    (made,) = inputs[0].tape.step(op, inputs, attrs, [(inputs[0].dtype, None)])
    made.is_sequence = True
    return made
