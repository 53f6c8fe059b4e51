"""TensorLists, which TF2's loops read their inputs from and collect their outputs in.

The rules take only Facts and so are never asked again in a run: the kernels do the checking.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Shape
from pbconv.kernel.facts import Fact
from pbconv.kernel.handles import unbox
from pbconv.kernel.inputs import Vector
from pbconv.kernel.registry import op
from pbconv.kernel.rules import identical
from pbconv.ops.state import list_values
from pbconv.ops.state.list_facts import (
    Elements,
    count_in,
    declared_by,
    elements_of,
    leading,
    list_of,
    narrowed,
    stacked,
    trailing,
)
from pbconv.ops.state.list_values import Items, TensorList, common_shape, out_of_range, unset, zeros


def _opened(handle: Array, dtype: DType) -> TensorList:
    found = None if handle.ndim else handle.item()
    if type(found) is not TensorList:
        shapes.with_rank(handle.shape, 0, "the list")
        found = unbox(handle, TensorList)
    if found.dtype is not dtype:
        raise PbconvError(f"the list holds {found.dtype}, but attr element_dtype is {dtype}")
    return found


def _declared(element_shape: Array) -> Shape:
    dims = element_shape.tolist()
    if dims == -1:
        return None
    if element_shape.ndim != 1 or min(dims, default=0) < -1:
        raise PbconvError(f"element_shape must be -1 or a vector of sizes and -1s, but is {dims}")
    return tuple([None if dim < 0 else dim for dim in dims])


def _agreed(source: TensorList, element_shape: Array) -> Shape:
    what = "the element shapes of the list and of this op"
    return shapes.merge(source.declared, _declared(element_shape), what)


def _new(
    element_shape: Fact, dtype: DType, length: Dim, *written: Shape, has_gaps: bool = False
) -> Fact:
    declared, is_exact = declared_by(element_shape)
    elements = Elements(dtype, length=length, written=written, has_gaps=has_gaps)
    return list_of(replace(elements, declared=declared, is_exact=is_exact))


def _empty_fact(element_shape: Fact, *, element_dtype: DType) -> Fact:
    return _new(element_shape, element_dtype, 0)


@op("EmptyTensorList", shape=_empty_fact)
def empty(element_shape: Array, max_num_elements: int, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, _declared(element_shape), [], max_num_elements)


def _reserved_fact(element_shape: Fact, count: Fact, *, element_dtype: DType) -> Fact:
    return _new(element_shape, element_dtype, count_in(count), has_gaps=True)


@op("TensorListReserve", shape=_reserved_fact)
def reserve(element_shape: Array, num_elements: int, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, _declared(element_shape), unset(num_elements))


def _rows_fact(tensor: Fact, element_shape: Fact, *, element_dtype: DType) -> Fact:
    row = narrowed(trailing(tensor.shape), declared_by(element_shape)[0])
    return _new(element_shape, element_dtype, leading(tensor.shape), row)


@op("TensorListFromTensor", shape=_rows_fact)
def from_tensor(tensor: Array, element_shape: Array, *, element_dtype: DType) -> TensorList:
    shapes.min_rank(tensor.shape, 1, "the tensor")
    declared = _declared(element_shape)
    shapes.merge(tensor.shape[1:], declared, "the shape of a row and element_shape")
    return TensorList(element_dtype, declared, tensor)


def _pieces_fact(tensor: Fact, element_shape: Fact, lengths: Fact, *, element_dtype: DType) -> Fact:
    piece = stacked(None, trailing(tensor.shape))
    return _new(element_shape, element_dtype, leading(lengths.shape), piece)


@op("TensorListSplit", shape=_pieces_fact)
def split(
    tensor: Array, element_shape: Array, lengths: Vector, *, element_dtype: DType
) -> TensorList:
    declared = _declared(element_shape)
    shapes.min_rank(declared, 1, "an element")
    items: Items = [*list_values.pieces(tensor, lengths)]
    shapes.merge(tensor.shape[1:], trailing(declared), "the shapes after the first axis")
    return TensorList(element_dtype, declared, items)


def _item_shape(handle: Fact, index: Fact, element_shape: Fact) -> Shape:
    return elements_of(handle).element(*declared_by(element_shape))


@op("TensorListGetItem", shape=_item_shape)
def get_item(handle: Array, index: Array, element_shape: Array, *, element_dtype: DType) -> Array:
    source = _opened(handle, element_dtype)
    item = source.get(list_values.position(index))
    if item is not None:
        return item
    shape = _agreed(source, element_shape)
    if not shapes.is_static(shape):
        is_uniform = source.written and shapes.is_static(source.written[0])
        found = (item.shape for item in ([] if is_uniform else source.items()) if item is not None)
        shape = common_shape(shape, source.written if is_uniform else found)
    return zeros(shape, element_dtype)


def _set_fact(
    handle: Fact, index: Fact, item: Fact, *, resize_if_index_out_of_bounds: bool
) -> Fact:
    old = elements_of(handle)
    new = old.with_item(narrowed(item.shape, old.declared), old.length)
    if resize_if_index_out_of_bounds:
        position = count_in(index)
        length = None if position is None or old.length is None else max(position + 1, old.length)
        new = replace(new, length=length, has_gaps=True)
    return list_of(new)


@op("TensorListSetItem", shape=_set_fact)
def set_item(
    handle: Array,
    index: Array,
    item: Array,
    *,
    element_dtype: DType,
    resize_if_index_out_of_bounds: bool,
) -> TensorList:
    target, position = _opened(handle, element_dtype), list_values.position(index)
    if not 0 <= position < target.length:
        if position < 0 or not resize_if_index_out_of_bounds:
            raise out_of_range(position, target.length)
        if position > target.length:
            target = resize(target, position)
    return target.changed(position, item)


def _pushed_fact(handle: Fact, item: Fact) -> Fact:
    old = elements_of(handle)
    return list_of(old.with_item(narrowed(item.shape, old.declared), shapes.total([old.length, 1])))


@op("TensorListPushBack", shape=_pushed_fact)
def push_back(handle: Array, item: Array, *, element_dtype: DType) -> TensorList:
    target = _opened(handle, element_dtype)
    if 0 <= target.capacity <= target.length:
        raise PbconvError(f"the list is full: max_num_elements is {target.capacity}")
    return target.changed(target.length, item)


def _batch_shape(handles: Shape, tensor: Shape) -> Shape:
    shapes.min_rank(tensor, 1, "the tensor")
    (count,) = shapes.with_rank(handles, 1, "the lists")
    return (shapes.same_dim(count, leading(tensor), "the numbers of lists and of rows"),)


@op("TensorListPushBackBatch", shape=_batch_shape)
def push_back_batch(handles: Array, tensor: Array, *, element_dtype: DType) -> list[TensorList]:
    targets = [_opened(handle, element_dtype) for handle in list_values.rows(handles)]
    return [target.changed(target.length, tensor[i, ...]) for i, target in enumerate(targets)]


def _popped_facts(handle: Fact, element_shape: Fact) -> list[Fact | Shape]:
    old = elements_of(handle)
    shorter = replace(old, length=old.length - 1 if old.length else None)
    return [list_of(shorter), old.element(*declared_by(element_shape))]


@op("TensorListPopBack", shape=_popped_facts)
def pop_back(
    handle: Array, element_shape: Array, *, element_dtype: DType
) -> tuple[TensorList, Array]:
    source = _opened(handle, element_dtype)
    if not source.length:
        raise PbconvError("the list is empty, so there is nothing to pop")
    item = source.get(source.length - 1)
    if item is None:
        item = zeros(_agreed(source, element_shape), element_dtype)
    return source.changed(source.length - 1, None), item


def _resized_fact(handle: Fact, size: Fact) -> Fact:
    return list_of(replace(elements_of(handle), length=count_in(size), has_gaps=True))


@op("TensorListResize", shape=_resized_fact)
def resize(source: TensorList, size: int) -> TensorList:
    return source.with_items((source.items() + unset(size))[:size])


def _length_fact(handle: Fact) -> Fact:
    return Fact.of_items([elements_of(handle).length], (), dtypes.INT32)


@op("TensorListLength", shape=_length_fact)
def length(source: TensorList) -> int:
    return source.length


def _element_shape_fact(handle: Fact, *, shape_type: DType) -> Fact | Shape:
    elements = elements_of(handle)
    if elements.declared is None:
        return () if elements.is_exact else None
    dims = [-1 if dim is None and elements.is_exact else dim for dim in elements.declared]
    return Fact.of_items(dims, (len(dims),), shape_type)


@op("TensorListElementShape", shape=_element_shape_fact)
def declared_shape(source: TensorList) -> int | list[int]:
    if source.declared is None:
        return -1
    return [-1 if dim is None else dim for dim in source.declared]


def _many(handle: Fact, element_shape: Fact, count: Dim) -> Shape:
    asked, is_exact = declared_by(element_shape)
    element = elements_of(handle).element(asked, is_exact, is_read=bool(count))
    return stacked(count, narrowed(element, asked))


def _stack_shape(handle: Fact, element_shape: Fact, *, num_elements: int) -> Shape:
    count = elements_of(handle).length if num_elements < 0 else num_elements
    return _many(handle, element_shape, count)


@op("TensorListStack", shape=_stack_shape)
def stack(handle: Array, element_shape: Array, *, element_dtype: DType, num_elements: int) -> Array:
    source = _opened(handle, element_dtype)
    if num_elements != -1:
        shapes.same_dim(source.length, num_elements, "the list's length and attr num_elements")
    return list_values.stack(source.stackable(), _agreed(source, element_shape), element_dtype)


def _gather_shape(handle: Fact, indices: Fact, element_shape: Fact) -> Shape:
    return _many(handle, element_shape, shapes.size(indices.shape))


@op("TensorListGather", shape=_gather_shape)
def gather(handle: Array, indices: Array, element_shape: Array, *, element_dtype: DType) -> Array:
    source = _opened(handle, element_dtype)
    items = [source.get(index) for index in indices.reshape(-1).tolist()]
    return list_values.stack(items, _agreed(source, element_shape), element_dtype)


def _scatter_fact(tensor: Fact, indices: Fact, element_shape: Fact) -> Fact:
    assert tensor.dtype
    return _new(element_shape, tensor.dtype, None, trailing(tensor.shape), has_gaps=True)


@op("TensorListScatter", "TensorListScatterV2", shape=_scatter_fact)
def scatter(
    tensor: Array,
    indices: Vector,
    element_shape: Array,
    num_elements: int = -1,
    *,
    element_dtype: DType,
) -> TensorList:
    items = [] if num_elements == -1 else unset(num_elements)
    if 0 <= num_elements <= max(indices, default=-1):
        raise out_of_range(max(indices), num_elements)
    return TensorList(element_dtype, _declared(element_shape), _scattered(items, tensor, indices))


def _scattered_fact(handle: Fact, tensor: Fact, indices: Fact) -> Fact:
    old, places = elements_of(handle), indices.value
    length = None
    if places is not None and old.length is not None:
        length = max(old.length, int(places.max(initial=-1)) + 1)
    return list_of(replace(old.with_item(trailing(tensor.shape), length), has_gaps=True))


@op("TensorListScatterIntoExistingList", shape=_scattered_fact)
def scatter_into(
    handle: Array, tensor: Array, indices: Vector, *, element_dtype: DType
) -> TensorList:
    target = _opened(handle, element_dtype)
    is_filled = tensor.shape[:1] == (target.length,) and list(indices) == list(range(target.length))
    if is_filled and target.length:  # As one array, a loop's product can take it all at once.
        return TensorList(target.dtype, target.declared, tensor, target.capacity)
    return target.with_items(_scattered(target.items(), tensor, indices))


def _scattered(items: Items, tensor: Array, indices: Vector) -> Items:
    rows = list_values.rows(tensor)
    shapes.same_dim(len(indices), len(rows), "the numbers of indices and of rows")
    if min(indices, default=0) < 0:
        raise out_of_range(min(indices), len(items))
    items += unset(max(max(indices, default=-1) + 1 - len(items), 0))
    for index, row in zip(indices, rows):
        items[index] = row
    return items


def _concat_shapes(
    handle: Fact, given: Fact | None = None, *, element_shape: Shape = None
) -> list[Shape]:
    elements = elements_of(handle)
    asked = declared_by(given)[0] if given else element_shape
    element = elements.element(asked, False, is_read=bool(elements.length))
    rest = narrowed(trailing(element), trailing(asked)) if given else trailing(asked)
    first = None if elements.has_gaps else shapes.size([elements.length, leading(element)])
    return [stacked(first, rest), (elements.length,)]


@op("TensorListConcat", "TensorListConcatV2", shape=_concat_shapes)
def concat(
    handle: Array,
    given: Array | None = None,
    leading_dims: Array | None = None,
    *,
    element_dtype: DType,
    element_shape: Shape = None,
) -> tuple[Array, list[int]]:
    source = _opened(handle, element_dtype)
    shape = element_shape if given is None else _agreed(source, given)
    shapes.min_rank(shape, 1, "an element")
    items = source.items()
    present = [item for item in items if item is not None]
    sizes = {leading(item.shape) for item in present}
    first = None if given is None else leading(shape)
    if first is not None and not shapes.is_static(source.declared) and sizes - {first}:
        raise PbconvError(f"every element must have length {first}, as element_shape says")
    if first is None and len(sizes) == 1 and not shapes.is_static(source.declared):
        (first,) = sizes
    if len(present) < len(items):
        rest = common_shape(trailing(shape), [trailing(item.shape) for item in present])
        gaps = [] if leading_dims is None else leading_dims.reshape(-1).tolist()
        shapes.non_negative(tuple(gaps), "leading_dims")
        gaps += [first] * (len(items) - len(gaps))
        total = shapes.total(gap for gap, item in zip(gaps, items) if item is None)
        filler = zeros(stacked(total, rest), element_dtype)
        present = [filler[:gap] if item is None else item for gap, item in zip(gaps, items)]
    return list_values.concatenate(present, trailing(shape), element_dtype)


@op("TensorListConcatLists", shape=identical)
def concat_lists(a: Array, b: Array, *, element_dtype: DType) -> Array:
    result = np.empty(a.shape, object)
    for at in np.ndindex(a.shape):
        first, second = (_opened(x[(*at, ...)], element_dtype) for x in (a, b))
        if first.declared != second.declared:
            shown = f"{shapes.show(first.declared)} and {shapes.show(second.declared)}"
            raise PbconvError(f"the lists' element shapes must be the same, but are {shown}")
        list_values.check_length(first.length + second.length)
        result[at] = first.with_items(first.items() + second.items())
    return result
