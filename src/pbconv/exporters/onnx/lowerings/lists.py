"""TensorLists."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pbconv.base.dtypes import INT32, DType
from pbconv.base.shapes import Shape
from pbconv.exporters.onnx import flow, sizes, tensors
from pbconv.exporters.onnx.lowerings.gathering import scattered
from pbconv.exporters.onnx.sequences import CARRIED_SHAPES, List, Writes, sequence_op
from pbconv.exporters.onnx.table import ONNX
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.onnx.tensors import all_true
from pbconv.kernel.facts import Fact
from pbconv.rewrite.builder import require


def _of_tensors(*, element_dtype: DType) -> bool:
    require(
        element_dtype.kind not in ("handle", "complex"), f"ONNX has no lists of {element_dtype}"
    )
    return True


@ONNX.lowering("EmptyTensorList", when=_of_tensors)
def empty(out: Tape, element_shape: OnnxValue, *, element_dtype: DType) -> List:
    return List.blank(out.ints([0]), element_dtype, element_shape)


@ONNX.lowering("TensorListReserve", when=_of_tensors)
def reserve(out: Tape, element_shape: OnnxValue, count: OnnxValue, *, element_dtype: DType) -> List:
    return List.blank(sizes.as_vector(count), element_dtype, element_shape)


@ONNX.lowering("TensorListFromTensor", when=_of_tensors)
def from_tensor(out: Tape, rows: OnnxValue, element_shape: OnnxValue) -> List:
    return List.of(rows, element_shape)


@ONNX.lowering("TensorListSplit", when=_of_tensors)
def split(out: Tape, x: OnnxValue, element_shape: OnnxValue, lengths: OnnxValue) -> List:
    whole, lengths = List.of(x, element_shape), sizes.as_vector(lengths)
    items = sequence_op("SplitToSequence", [whole.stored(x), lengths])
    return whole.holding(items, List.of(lengths, None).is_set)


@ONNX.lowering("TensorListElementShape")
def declared_shape(out: Tape, source: List, *, shape_type: DType) -> OnnxValue:
    require(source.declared, "the list's element shape depends on a branch")
    assert source.declared
    return source.declared.cast(shape_type)


@ONNX.lowering("TensorListLength")
def length(out: Tape, source: List) -> OnnxValue:
    return sizes.as_scalar(source.length).cast(INT32)


@ONNX.lowering("TensorListGetItem")
def get_item(
    out: Tape, source: List, index: OnnxValue, element_shape: OnnxValue, *, results: Sequence[Fact]
) -> OnnxValue:
    index, shape = sizes.as_scalar(index), results[-1].shape
    if source.is_stacked:
        return source.at(index, shape)
    return source.item(index, lambda: source.zeros(element_shape, shape), shape)


@ONNX.lowering("TensorListSetItem", when=_of_tensors)
def set_item(
    out: Tape, target: List, index: OnnxValue, x: OnnxValue, *, resize_if_index_out_of_bounds: bool
) -> List:
    if resize_if_index_out_of_bounds:
        target = target.grown(sizes.as_vector(index) + 1)
    return target.with_item(sizes.as_scalar(index), x)


@ONNX.lowering("TensorListPushBack", when=_of_tensors)
def push_back(out: Tape, target: List, x: OnnxValue) -> List:
    return target.appended(x)


@ONNX.lowering("TensorListPopBack")
def pop_back(
    out: Tape, source: List, element_shape: OnnxValue, *, results: Sequence[Fact]
) -> tuple[List, OnnxValue]:
    return source.popped(), get_item(out, source, source.length - 1, element_shape, results=results)


@ONNX.lowering("TensorListResize")
def resize(out: Tape, source: List, size: OnnxValue) -> List:
    wanted = sizes.as_vector(size)
    return source.grown(wanted).after(source.length - wanted, lambda longer, _: longer.popped())


def _is_every_index(indices: OnnxValue, length: OnnxValue) -> OnnxValue:
    """Whether the vector counts from 0 up to `length`. A constant where that is plain to see."""
    out, source = indices.tape, indices
    while step := source.made_by("Cast"):
        source = step.input(0)
    if step := source.made_by("Range"):
        start, limit, delta = (sizes.as_vector(step.input(at)) for at in range(3))
        if (start, limit, delta) == (out.ints([0]), length, out.ints([1])):
            return out.array(True)
    count = sizes.dim(indices, 0)
    in_place = indices.equals(tensors.counting(out, count))
    is_in_order = (
        all_true(in_place, [0]) if in_place.array is None else out.array(in_place.array.all())
    )
    return is_in_order & sizes.as_scalar(count.equals(length))


def _joined(source: List, new_axis: bool, shape: Shape) -> list[OnnxValue]:
    items, attrs = source.sequence(), {"axis": 0, "new_axis": int(new_axis)}
    (joined,) = items.tape.step("ConcatFromSequence", [items], attrs, [(items.dtype, shape)])
    return [joined.cast(source.dtype)]


def _from_writes(
    writes: Writes, indices: OnnxValue, element_shape: OnnxValue, shape: Shape
) -> OnnxValue:
    """Items of a blank list that a loop has written, from the loop's stacked outputs."""
    out, (blank, places, rows) = indices.tape, writes
    count = sizes.dim(indices, 0)

    def rearranged() -> list[OnnxValue]:
        zeros = tensors.filled(out, [blank.length, *sizes.dims(rows)[1:]], rows.dtype)
        return [tensors.taken(scattered(zeros, tensors.unsqueezed(places, [1]), rows), indices)]

    def written() -> list[OnnxValue]:
        is_plain = _is_every_index(places, count) & _is_every_index(indices, count)
        return flow.branch(is_plain, lambda: [rows], rearranged)

    def unwritten() -> list[OnnxValue]:
        zeros = blank.zeros(element_shape, shape)
        return [tensors.expanded(zeros, [count, sizes.shape_of(zeros)])]

    return flow.branch(sizes.as_scalar(sizes.dim(places, 0) > 0), written, unwritten)[0]


def _gathered(
    source: List, indices: OnnxValue, element_shape: OnnxValue, stacked: Shape
) -> OnnxValue:
    out, shape = indices.tape, stacked[1:] if stacked else None
    is_whole, count = _is_every_index(indices, source.length), sizes.dim(indices, 0)
    if source.is_stacked:
        return source.items if is_whole.array else tensors.taken(source.items, indices)
    if source.writes and source.writes.before.is_blank and source.writes.indices.rank:
        return _from_writes(source.writes, indices, element_shape, shape)
    has_rows = sizes.as_scalar(count > 0)

    def item_by_item() -> list[OnnxValue]:
        zeros = source.zeros(element_shape, shape)

        def turn(at: OnnxValue) -> list[OnnxValue]:
            return [source.item(tensors.taken(indices, at), lambda: zeros, shape)]

        def nothing() -> list[OnnxValue]:
            return [tensors.part(tensors.unsqueezed(zeros, [0]), 0, 0, 0)]

        return flow.branch(has_rows, lambda: flow.loop(out, [], turn, count=count), nothing)

    is_plain = is_whole & has_rows & all_true(source.is_set, [0])
    return flow.branch(is_plain, partial(_joined, source, True, stacked), item_by_item)[0]


@ONNX.lowering("TensorListGather")
def gather(
    out: Tape,
    source: List,
    indices: OnnxValue,
    element_shape: OnnxValue,
    *,
    results: Sequence[Fact],
) -> OnnxValue:
    return _gathered(source, sizes.as_vector(indices), element_shape, results[0].shape)


@ONNX.lowering("TensorListStack")
def stack(
    out: Tape, source: List, element_shape: OnnxValue, *, results: Sequence[Fact]
) -> OnnxValue:
    if source.is_stacked:
        return source.items
    return _gathered(source, tensors.counting(out, source.length), element_shape, results[0].shape)


@ONNX.lowering("TensorListConcat", "TensorListConcatV2")
def concat(
    out: Tape,
    source: List,
    element_shape: OnnxValue | None = None,
    leading_dims: OnnxValue | None = None,
    *,
    results: Sequence[Fact],
) -> list[OnnxValue]:
    shape = tensors.changed(results[0].shape, [0], [None])
    source = replace(source, items=source.sequence())
    # An item that was never set has the length that is given for it, or else that of the others.
    zeros = source.zeros(element_shape, shape)
    given = sizes.as_vector(leading_dims) if leading_dims else out.ints([])
    usual = tensors.expanded(sizes.dim(zeros, 0), [source.length])
    gaps = tensors.joined([given, usual], 0)
    rest = tensors.part(sizes.shape_of(zeros), 0, 1)

    def turn(at: OnnxValue, items: OnnxValue, lengths: OnnxValue) -> list[OnnxValue]:
        def gap() -> OnnxValue:
            return tensors.filled(
                out, [tensors.taken(gaps, sizes.as_vector(at)), rest], source.dtype
            )

        x = source.item(at, gap, shape)
        longer = sequence_op("SequenceInsert", [items, source.stored(x)])
        return [longer, tensors.joined([lengths, sizes.dim(x, 0)], 0)]

    nothing = tensors.unsqueezed(tensors.part(zeros, 0, 0, 0), [0])
    initial = [List.of(nothing, None).sequence(), out.ints([])]
    kept = CARRIED_SHAPES
    items, lengths = flow.loop(out, initial, turn, count=source.length, carried_shapes=kept)
    return [*_joined(replace(source, items=items), False, shape), lengths]


@ONNX.lowering("TensorListScatterIntoExistingList", when=_of_tensors)
def scatter_into(out: Tape, target: List, rows: OnnxValue, indices: OnnxValue) -> List:
    indices = sizes.as_vector(indices)
    is_as_long = target.length is sizes.dim(rows, 0) or target.length is out.ints([0])
    if is_as_long and _is_every_index(indices, sizes.dim(rows, 0)).array:
        return List.of(rows, target.declared)
    last = tensors.reduced("ReduceMax", tensors.joined([indices, out.ints([-1])], 0), [0], True)

    def change(so_far: List, at: OnnxValue) -> List:
        return so_far.with_item(tensors.taken(indices, at), tensors.taken(rows, at))

    return target.grown(last + 1).after(sizes.dim(indices, 0), change)


@ONNX.lowering("TensorListScatter", "TensorListScatterV2", when=_of_tensors)
def scatter(
    out: Tape,
    rows: OnnxValue,
    indices: OnnxValue,
    element_shape: OnnxValue,
    count: OnnxValue | None = None,
) -> List:
    length = tensors.maximum(sizes.as_vector(count), 0) if count else out.ints([0])
    return scatter_into(out, List.blank(length, rows.dtype, element_shape), rows, indices)


@ONNX.lowering("TensorListConcatLists", when=_of_tensors)
def concat_lists(out: Tape, first: List, second: List) -> List:
    def change(so_far: List, at: OnnxValue) -> List:
        return so_far.appended(second.at(at))

    longer = first.after(second.length, change)
    return replace(longer, is_set=tensors.joined([first.is_set, second.is_set], 0))
