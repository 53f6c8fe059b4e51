"""The value of a TensorList, and what lists and TensorArrays both do with their elements."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.kernel.handles import Handle
from pbconv.ops.state.list_facts import Elements, joined

Items = list[Array | None]
_BYTES_PER_ITEM = 128
_MOST_HOPS = 64
# A list in a constant or a variable is shared between threads.
_ownership = threading.Lock()


class TensorList(Handle):
    """An immutable list of arrays, with None for an element that was never set.

    Changing one element takes constant time: the new version takes over the storage, and the old
    one keeps only how to undo the change, which it does on a copy if it is ever used again.
    """

    __slots__ = (
        *("_age", "_items", "_undo", "whole"),
        *("capacity", "declared", "dtype", "has_gaps", "length", "written"),
    )

    def __init__(
        self, dtype: DType, declared: Shape, items: Items | Array, capacity: int = -1
    ) -> None:
        """`items` may be one array, whose rows are the elements."""
        self.dtype = dtype
        self.declared = declared
        self.capacity = capacity
        self.length = len(items)
        self._undo: tuple[TensorList, int, Array | None] | None = None
        self._age = 0
        self._items: Items | None = None
        self.whole: Array | None = None
        self.written: tuple[Shape, ...] = ()
        self.has_gaps = False
        if isinstance(items, np.ndarray):
            self.whole = items
            self.written = (items.shape[1:],)
            return
        self._items = items
        for shape in {None if item is None else item.shape for item in items}:
            if shape is None:
                self.has_gaps = True
            else:
                self.written = joined(self.written, (shape,))

    def get(self, index: int) -> Array | None:
        if not 0 <= index < self.length:
            raise out_of_range(index, self.length)
        if self.whole is not None:
            return self.whole[index, ...]
        with _ownership:
            if self._items is not None:
                return self._items[index]
            # A loop's body may well read the list that it has just replaced.
            version = self
            for _ in range(_MOST_HOPS):
                if version._undo is None:
                    return (version._items or [])[index]
                version, changed, item = version._undo
                if changed == index:
                    return item
            return self._restore()[index]

    def items(self) -> Items:
        """A copy, free to change."""
        if self.whole is not None:
            return list(rows(self.whole))
        with _ownership:
            return (self._restore() if self._items is None else self._items).copy()

    def stackable(self) -> Items | Array:
        return self.items() if self.whole is None else self.whole

    def with_items(self, items: Items) -> TensorList:
        return TensorList(self.dtype, self.declared, items, self.capacity)

    def changed(self, index: int, item: Array | None) -> TensorList:
        """With `item` at `index`, which may be the end; None removes the last element."""
        new = TensorList.__new__(TensorList)
        new.dtype, new.declared, new.capacity = self.dtype, self.declared, self.capacity
        new.written, new.has_gaps, new._undo, new.whole = self.written, self.has_gaps, None, None
        if item is not None and (item.shape,) != self.written:
            shapes.merge(item.shape, self.declared, "the shapes of the item and of the elements")
            new.written = joined(self.written, (item.shape,))
        # An occasional copy cuts the chain, so an old version pins a bounded number of items.
        donor = self
        if self.whole is not None or self._age > self.length + 8:
            donor = self.with_items(self.items())
        with _ownership:
            items = donor._items or donor._restore()
            donor._undo, donor._items = (new, index, _change(items, index, item)), None
            new._items, new.length, new._age = items, len(items), donor._age + 1
        return new

    def _restore(self) -> Items:
        older = []
        version = self
        while version._undo:
            older.append((version.length, *version._undo[1:]))
            version = version._undo[0]
        items = list(version._items or ())
        for length, index, item in reversed(older):
            items[index : index + 1] = [item] if index < length else []
        self._items, self._undo, self._age = items, None, 0
        return items

    def content(self) -> Elements:
        return Elements(
            self.dtype,
            length=self.length,
            declared=self.declared,
            is_exact=True,
            written=self.written,
            has_gaps=self.has_gaps,
        )

    def zeros_like(self) -> TensorList:
        return self.with_items(
            [None if item is None else _zeros_like(item, self.dtype) for item in self.items()]
        )

    def __add__(self, other: object) -> TensorList:
        """For AddN. An element that is not set counts as zero."""
        if not isinstance(other, TensorList) or other.dtype is not self.dtype:
            raise PbconvError(f"a list of {self.dtype} can be added only to another such list")
        shapes.same_dim(self.length, other.length, "the lengths of the lists")
        declared = shapes.merge(self.declared, other.declared, "the lists' element shapes")
        return TensorList(self.dtype, declared, list(map(added, self.items(), other.items())))

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorList, (self.dtype, self.declared, self.stackable(), self.capacity)


def _change(items: Items, index: int, item: Array | None) -> Array | None:
    """Give what was there before."""
    if item is None:
        return items.pop()
    if index == len(items):
        items.append(item)
        return None
    old, items[index] = items[index], item
    return old


def _zeros_like(item: Array, dtype: DType) -> Array:
    if dtype is not dtypes.VARIANT:
        return zeros(item.shape, dtype)
    return np.asarray(np.frompyfunc(TensorList.zeros_like, 1, 1)(item), object)


def added(a: Array | None, b: Array | None) -> Array | None:
    if a is None or b is None:
        return b if a is None else a
    shapes.merge(a.shape, b.shape, "the shapes of elements that are added")
    return np.asarray(a + b, a.dtype)


def position(index: Array) -> int:
    if index.ndim:
        shapes.with_rank(index.shape, 0, "the index")
    return int(index)


def out_of_range(index: int, length: int) -> PbconvError:
    return PbconvError(f"there is no element {index}: the length is {length}")


def check_length(count: int) -> None:
    limits.check_tensor((count,), _BYTES_PER_ITEM)


def unset(count: int) -> Items:
    if count < 0:
        raise PbconvError(f"the number of elements must not be negative, but is {count}")
    check_length(count)
    return [None] * count


def rows(array: Array) -> list[Array]:
    shapes.min_rank(array.shape, 1, "the tensor")
    check_length(len(array))
    return [array[index, ...] for index in range(len(array))]


def pieces(array: Array, lengths: Sequence[int]) -> list[Array]:
    shapes.min_rank(array.shape, 1, "the tensor")
    if min(lengths, default=0) < 0 or sum(lengths) != len(array):
        raise PbconvError(
            f"the lengths must not be negative and must add up to {len(array)}, "
            f"but are {list(lengths[:20])}"
        )
    return np.split(array, np.cumsum(lengths[:-1], dtype=np.int64)) if lengths else []


def zeros(shape: Shape, dtype: DType) -> Array:
    """Stands for elements that were never set."""
    if not shapes.is_static(shape):
        raise PbconvError(
            "no element that is set tells the shape of the result, "
            f"and the declared shape {shapes.show(shape)} is incomplete"
        )
    limits.check_tensor(shape, dtype.itemsize)
    return np.full(shape, b"", object) if dtype is dtypes.STRING else np.zeros(shape, dtype.numpy)


def common_shape(declared: Shape, found: Iterable[Shape]) -> Shape:
    for shape in dict.fromkeys(found):
        declared = shapes.merge(declared, shape, "the shapes of the elements")
    return declared


def stack(items: Items | Array, declared: Shape, dtype: DType) -> Array:
    if isinstance(items, np.ndarray) and len(items):
        common_shape(declared, [items.shape[1:]])
        return items
    present = [item for item in items if item is not None]
    shape = common_shape(declared, [item.shape for item in present])
    if not present:
        return zeros(None if shape is None else (len(items), *shape), dtype)
    limits.check_tensor((len(items), *present[0].shape), dtype.itemsize)
    if len(present) < len(items):
        gap = zeros(shape, dtype)
        present = [gap if item is None else item for item in items]
    # np.array is the quicker, but would keep 0-d arrays of objects as elements.
    return np.stack(present) if present[0].dtype == object else np.array(present)


def concatenate(items: Sequence[Array], rest: Shape, dtype: DType) -> tuple[Array, list[int]]:
    """Join along the first axis; also give the lengths. `rest` declares the other axes."""
    if not all(item.ndim for item in items):
        raise PbconvError("elements must have rank 1 or more to be concatenated; stack scalars")
    rest = common_shape(rest, [item.shape[1:] for item in items])
    lengths = [len(item) for item in items]
    if not items:
        return zeros(None if rest is None else (0, *rest), dtype), lengths
    limits.check_tensor((sum(lengths), *items[0].shape[1:]), dtype.itemsize)
    return np.concatenate(items), lengths
