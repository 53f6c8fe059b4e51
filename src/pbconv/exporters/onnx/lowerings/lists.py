"""TensorLists.

A list that comes from a tensor and is only read stays that tensor. Any other is an ONNX sequence,
with a vector that says which items were set, since the others read as zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import BOOL, INT32, INT64, DType
from pbconv.base.shapes import Shape
from pbconv.exporters.onnx import flow, kernels, sizes, tensors
from pbconv.exporters.onnx.graph import Value
from pbconv.exporters.onnx.lowerings.reductions import all_true, any_true
from pbconv.exporters.onnx.table import ONNX
from pbconv.exporters.onnx.tape import Tape
from pbconv.kernel.facts import Fact
from pbconv.passes.canonical.builder import require


@dataclass(frozen=True)
class List:
    dtype: DType
    items: Value
    """A sequence, or the items stacked."""
    is_set: Value
    declared: Value | None = None
    """The shape that the list was made with, in which -1 stands for an open size."""

    @classmethod
    def of(cls, rows: Value, declared: Value | None, is_set: bool = True) -> List:
        flags = tensors.filled(rows.tape, [sizes.dim(rows, 0)], BOOL, is_set)
        return cls(rows.dtype, rows, flags, declared)

    def length(self) -> Value:
        return sizes.dim(self.is_set if self.items.is_sequence else self.items, 0)

    def sequence(self) -> Value:
        if self.items.is_sequence:
            return self.items
        return _sequence_op("SplitToSequence", [self.stored(self.items)], {"keepdims": 0})

    def stored(self, x: Value) -> Value:
        return x.cast(kernels.computing_type("SplitToSequence", self.dtype))

    def at(self, index: Value, shape: Shape = None) -> Value:
        """An item that was set."""
        if not self.items.is_sequence:
            return tensors.taken(self.items, index)
        inputs = [self.items, index.cast(INT64)]
        return index.tape.step("SequenceAt", inputs, None, [(self.items.dtype, shape)])[0].cast(self.dtype)

    def zeros(self, asked: Value | None, known: Shape) -> Value:
        """What an item that was never set reads as. Open sizes are those of a set item."""
        out = self.is_set.tape
        if shapes.is_static(known):
            return tensors.filled(out, known, self.dtype)
        hints = [sizes.as_vector(x) for x in (self.declared, asked) if x and x.shape and len(x.shape) == 1]
        if known is not None:
            hints.append(out.ints(dim or 0 for dim in known))

        def largest(sized: list[Value]) -> list[Value]:
            return [reduce(tensors.maximum, sized) if sized else out.ints([])]

        def with_an_item() -> list[Value]:
            first = out.op("ArgMax", [self.is_set], {"keepdims": 0}, dtype=INT64, shape=())
            return largest([sizes.shape_of(self.at(first)), *hints])

        (shape,) = flow.branch(any_true(self.is_set, [0]), with_an_item, lambda: largest(hints))
        shape = tensors.maximum(shape, 0)
        zero = tensors.filled(out, [], self.dtype)
        return out.op("Expand", [zero, shape], shape=known)

    def item(self, index: Value, zeros: Callable[[], Value], shape: Shape) -> Value:
        is_set = tensors.taken(self.is_set, index)
        return flow.branch(is_set, lambda: [self.at(index, shape)], lambda: [zeros()])[0]

    def appended(self, x: Value, is_set: bool = True) -> List:
        items = _sequence_op("SequenceInsert", [self.sequence(), self.stored(x)])
        flags = tensors.joined([self.is_set, x.tape.array([is_set])], 0)
        return replace(self, items=items, is_set=flags)

    def with_item(self, index: Value, x: Value) -> List:
        out, index = x.tape, index.cast(INT64)
        items = _sequence_op("SequenceErase", [self.sequence(), index])
        items = _sequence_op("SequenceInsert", [items, self.stored(x), index])
        inputs = [self.is_set, sizes.as_vector(index), out.array([True])]
        return replace(self, items=items, is_set=out.op("ScatterElements", inputs, shape=(None,)))

    def carried(self) -> list[Value]:
        """What goes into a loop, or comes out of a branch."""
        return [self.sequence(), self.is_set]

    def after(self, count: Value, change: Callable[[List, Value], List]) -> List:
        """The list after `change` was made with each number below `count`."""

        def turn(at: Value, items: Value, is_set: Value) -> list[Value]:
            return change(replace(self, items=items, is_set=is_set), at).carried()

        kept = [None, (None,)]
        items, is_set = flow.loop(count.tape, self.carried(), turn, count=count, carried_shapes=kept)
        return replace(self, items=items, is_set=is_set)

    def grown(self, length: Value) -> List:
        """At least so long."""
        filler = tensors.filled(length.tape, [], self.dtype)
        return self.after(length - self.length(), lambda shorter, _: shorter.appended(filler, False))

    def popped(self) -> List:
        items = _sequence_op("SequenceErase", [self.sequence()])
        return replace(self, items=items, is_set=tensors.part(self.is_set, 0, 0, -1))


def _sequence_op(op: str, inputs: list[Value], attrs: dict[str, int] | None = None) -> Value:
    (made,) = inputs[0].tape.step(op, inputs, attrs, [(inputs[0].dtype, None)])
    made.is_sequence = True
    return made


def _unset(out: Tape, count: sizes.Size, dtype: DType, declared: Value) -> List:
    fillers = List.of(tensors.filled(out, [count], kernels.stored_type(dtype)), declared, False)
    return replace(fillers, items=fillers.sequence())


def _of_tensors(*, element_dtype: DType) -> bool:
    require(element_dtype.kind not in ("handle", "complex"), f"ONNX has no lists of {element_dtype}")
    return True


def _may_have_gaps(source: List) -> bool:
    return source.items.is_sequence


@ONNX.lowering("EmptyTensorList", when=_of_tensors)
def empty(out: Tape, element_shape: Value, *, element_dtype: DType) -> List:
    return _unset(out, 0, element_dtype, element_shape)


@ONNX.lowering("TensorListReserve", when=_of_tensors)
def reserve(out: Tape, element_shape: Value, count: Value, *, element_dtype: DType) -> List:
    return _unset(out, sizes.as_vector(count), element_dtype, element_shape)


@ONNX.lowering("TensorListFromTensor", when=_of_tensors)
def from_tensor(out: Tape, rows: Value, element_shape: Value) -> List:
    return List.of(rows, element_shape)


@ONNX.lowering("TensorListSplit", when=_of_tensors)
def split(out: Tape, x: Value, element_shape: Value, lengths: Value) -> List:
    whole, lengths = List.of(x, element_shape), sizes.as_vector(lengths)
    items = _sequence_op("SplitToSequence", [whole.stored(x), lengths])
    return replace(whole, items=items, is_set=List.of(lengths, None).is_set)


@ONNX.lowering("TensorListLength")
def length(out: Tape, source: List) -> Value:
    return sizes.from_entries(out, [source.length()], INT32, is_scalar=True)


@ONNX.lowering("TensorListGetItem")
def get_item(
    out: Tape, source: List, index: Value, element_shape: Value, *, results: Sequence[Fact]
) -> Value:
    index, shape = sizes.as_scalar(index), results[-1].shape
    if not _may_have_gaps(source):
        return source.at(index, shape)
    return source.item(index, lambda: source.zeros(element_shape, shape), shape)


@ONNX.lowering("TensorListSetItem", when=_of_tensors)
def set_item(
    out: Tape, target: List, index: Value, x: Value, *, resize_if_index_out_of_bounds: bool
) -> List:
    if resize_if_index_out_of_bounds:
        target = target.grown(sizes.as_vector(index) + 1)
    return target.with_item(sizes.as_scalar(index), x)


@ONNX.lowering("TensorListPushBack", when=_of_tensors)
def push_back(out: Tape, target: List, x: Value) -> List:
    return target.appended(x)


@ONNX.lowering("TensorListPopBack")
def pop_back(
    out: Tape, source: List, element_shape: Value, *, results: Sequence[Fact]
) -> tuple[List, Value]:
    return source.popped(), get_item(out, source, source.length() - 1, element_shape, results=results)


@ONNX.lowering("TensorListResize")
def resize(out: Tape, source: List, size: Value) -> List:
    wanted = sizes.as_vector(size)
    return source.grown(wanted).after(source.length() - wanted, lambda longer, _: longer.popped())


@ONNX.lowering("TensorListGather")
def gather(
    out: Tape, source: List, indices: Value, element_shape: Value, *, results: Sequence[Fact]
) -> Value:
    indices = sizes.as_vector(indices)
    if not _may_have_gaps(source):
        return tensors.taken(source.items, indices)
    shape = results[0].shape[1:] if results[0].shape else None
    zeros, count = source.zeros(element_shape, shape), sizes.dim(indices, 0)

    def turn(at: Value) -> list[Value]:
        return [source.item(tensors.taken(indices, at), lambda: zeros, shape)]

    def nothing() -> list[Value]:
        return [tensors.part(tensors.unsqueezed(zeros, [0]), 0, 0, 0)]

    has_rows = sizes.as_scalar(count > 0)
    return flow.branch(has_rows, lambda: flow.loop(out, [], turn, count=count), nothing)[0]


def _is_full(source: List) -> Value:
    """Whether ONNX can join the items as they are: there are some, and all were set."""
    return all_true(source.is_set, [0]) & sizes.as_scalar(source.length() > 0)


def _joined(source: List, new_axis: bool, shape: Shape) -> list[Value]:
    items, attrs = source.sequence(), {"axis": 0, "new_axis": int(new_axis)}
    (joined,) = items.tape.step("ConcatFromSequence", [items], attrs, [(items.dtype, shape)])
    return [joined.cast(source.dtype)]


@ONNX.lowering("TensorListStack")
def stack(out: Tape, source: List, element_shape: Value, *, results: Sequence[Fact]) -> Value:
    if not _may_have_gaps(source):
        return source.items

    def item_by_item() -> list[Value]:
        every = tensors.counting(out, source.length())
        return [gather(out, source, every, element_shape, results=results)]

    at_once = partial(_joined, source, True, results[0].shape)
    return flow.branch(_is_full(source), at_once, item_by_item)[0]


@ONNX.lowering("TensorListConcat", "TensorListConcatV2")
def concat(
    out: Tape,
    source: List,
    element_shape: Value | None = None,
    leading_dims: Value | None = None,
    *,
    results: Sequence[Fact],
) -> list[Value]:
    shape = tensors.changed(results[0].shape, [0], [None])
    source = replace(source, items=source.sequence())
    # An item that was never set has the length that is given for it, or else that of the others.
    zeros = source.zeros(element_shape, shape)
    given = sizes.as_vector(leading_dims) if leading_dims else out.ints([])
    usual = tensors.expanded(sizes.dim(zeros, 0), [source.length()])
    gaps = tensors.joined([given, usual], 0)
    rest = tensors.part(sizes.shape_of(zeros), 0, 1)

    def turn(at: Value, items: Value, lengths: Value) -> list[Value]:
        def gap() -> Value:
            return tensors.filled(out, [tensors.taken(gaps, sizes.as_vector(at)), rest], source.dtype)

        x = source.item(at, gap, shape)
        longer = _sequence_op("SequenceInsert", [items, source.stored(x)])
        return [longer, tensors.joined([lengths, sizes.dim(x, 0)], 0)]

    nothing = tensors.unsqueezed(tensors.part(zeros, 0, 0, 0), [0])
    initial = [List.of(nothing, None).sequence(), out.ints([])]
    kept = [None, (None,)]
    items, lengths = flow.loop(out, initial, turn, count=source.length(), carried_shapes=kept)
    return [*_joined(replace(source, items=items), False, shape), lengths]


@ONNX.lowering("TensorListScatterIntoExistingList", when=_of_tensors)
def scatter_into(out: Tape, target: List, rows: Value, indices: Value) -> List:
    indices = sizes.as_vector(indices)
    last = tensors.reduced("ReduceMax", tensors.joined([indices, out.ints([-1])], 0), [0], True)

    def change(so_far: List, at: Value) -> List:
        return so_far.with_item(tensors.taken(indices, at), tensors.taken(rows, at))

    return target.grown(last + 1).after(sizes.dim(indices, 0), change)


@ONNX.lowering("TensorListScatter", "TensorListScatterV2", when=_of_tensors)
def scatter(
    out: Tape, rows: Value, indices: Value, element_shape: Value, count: Value | None = None
) -> List:
    length = tensors.maximum(sizes.as_vector(count), 0) if count else 0
    return scatter_into(out, _unset(out, length, rows.dtype, element_shape), rows, indices)


@ONNX.lowering("TensorListConcatLists", when=_of_tensors)
def concat_lists(out: Tape, first: List, second: List) -> List:
    def change(so_far: List, at: Value) -> List:
        return so_far.appended(second.at(at))

    longer = first.after(second.length(), change)
    return replace(longer, is_set=tensors.joined([first.is_set, second.is_set], 0))
