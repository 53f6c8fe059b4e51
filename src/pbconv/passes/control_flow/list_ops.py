"""Each list op, on a tensor whose rows are the items.

A row that was never set is zeros. Where a dimension of the items is dynamic, a new list has 0 for
it, and takes the size of the first item written. An item of another size then fails the run. So
does one whose dynamic dimension turns out to be 0, since TensorScatterUpdate refuses that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.graph import Node, Ref
from pbconv.ops.state.list_facts import count_in, declared_by, elements_of
from pbconv.passes.control_flow.list_families import Family, Site, is_first_filling
from pbconv.rewrite.builder import Builder, Value

Size = Any
"""An int, or an int32 scalar."""


class ListOps:
    """The methods named after ops take the node's inputs, and give its outputs."""

    def __init__(
        self, b: Builder, node: Node, site: Site, family: Family, value: Callable[[Ref], Value]
    ) -> None:
        assert family.dtype and family.element is not None
        self._b = b
        self._node = node
        self._site = site
        self._value = value
        self._dtype = family.dtype
        self._element = family.element

    def outputs(self) -> Sequence[Value]:
        method = {
            "EmptyTensorList": self._empty,
            "TensorListReserve": self._reserve,
            "TensorListFromTensor": self._from_tensor,
            "TensorListSplit": self._split,
            "TensorListScatter": self._scatter,
            "TensorListScatterV2": self._scatter,
            "TensorListSetItem": self._set_item,
            "TensorListPushBack": self._push_back,
            "TensorListScatterIntoExistingList": self._scatter_into,
            "TensorListResize": self._resize,
            "TensorListGetItem": self._get_item,
            "TensorListPopBack": self._pop_back,
            "TensorListStack": self._stack,
            "TensorListGather": self._gather,
            "TensorListLength": self._length,
            "TensorListElementShape": self._element_shape,
            "TensorListConcat": self._concat,
            "TensorListConcatV2": self._concat,
        }[self._node.op]
        made = method(*map(self._value, self._node.inputs))  # type: ignore[operator]
        return made if isinstance(made, list) else [made]

    def _empty(self, element_shape: Value, _capacity: Value) -> Value:
        return self._zeros(0, self._declared_sizes(element_shape))

    def _reserve(self, element_shape: Value, count: Value) -> Value:
        return self._zeros(_size(count), self._declared_sizes(element_shape))

    def _from_tensor(self, tensor: Value, _element_shape: Value) -> Value:
        return self._as_rows(tensor)

    def _split(self, tensor: Value, _element_shape: Value, lengths: Value) -> Value:
        assert lengths.constant is not None
        rest = self._sizes_of(tensor, 0)[1:]
        return tensor.reshape([lengths.constant.size, lengths.constant.item(0), *rest])

    def _scatter(
        self, tensor: Value, indices: Value, _element_shape: Value, count: Value | None = None
    ) -> Value:
        length = 0 if count is None else self._larger(count, 0)
        return self._filled(length, self._as_rows(tensor), indices)

    def _scatter_into(self, rows: Value, tensor: Value, indices: Value) -> Value:
        tensor = self._as_rows(tensor)
        if is_first_filling(self._site, self._node):
            count = self._site.function.body.nodes[rows.ref.node].inputs[1]
            return self._filled(_size(self._value(count)), tensor, indices)
        return self._scattered(self._fitted(rows, tensor.sizes[1:]), tensor, indices)

    def _set_item(self, rows: Value, index: Value, item: Value) -> Value:
        rows = self._fitted(rows, self._sizes_of(item, 0))
        if self._node.attrs["resize_if_index_out_of_bounds"]:
            rows = self._at_least(rows, _size(index) + 1)
        return self._updated(rows, index.reshape([1, 1]), self._row(item))

    def _push_back(self, rows: Value, item: Value) -> Value:
        return self._b.concat([self._fitted(rows, self._sizes_of(item, 0)), self._row(item)], 0)

    def _resize(self, rows: Value, size: Value) -> Value:
        return self._at_least(rows, _size(size))[: _size(size)]

    def _get_item(self, rows: Value, index: Value, element_shape: Value) -> Value:
        return self._readable(rows, element_shape).take(index.reshape([]))

    def _pop_back(self, rows: Value, element_shape: Value) -> list[Value]:
        return [rows[:-1], self._readable(rows, element_shape).take(rows.size(0) - 1)]

    def _stack(self, rows: Value, element_shape: Value) -> Value:
        rows = self._readable(rows, element_shape)
        count = self._node.attrs["num_elements"]
        if count < 0 or count == rows.shape[0]:
            return rows
        return rows.reshape([count, *rows.sizes[1:]])

    def _gather(self, rows: Value, indices: Value, element_shape: Value) -> Value:
        rows = self._readable(rows, element_shape)
        count = shapes.size(indices.fact.shape)
        if self._counts_up(indices) and count is not None and count == rows.shape[0]:
            return rows
        is_flat = indices.fact.shape is not None and indices.rank == 1
        return rows.take(indices if is_flat else indices.reshape([-1]))

    def _length(self, rows: Value) -> Value:
        return self._b.constant(rows.size(0))

    def _element_shape(self, _rows: Value) -> Value:
        return self._b.constant(self._site.inferred[Ref(self._node.name)].value)

    def _concat(self, rows: Value, *_shapes: Value) -> list[Value]:
        count, length, *rest = rows.sizes
        lengths = self._b.constant(length).astype(dtypes.INT64).broadcast_to([count])
        return [rows.reshape([count * length, *rest]), lengths]

    def _zeros(self, count: Size, sizes: Sequence[Size]) -> Value:
        zero = b"" if self._dtype is dtypes.STRING else 0
        zeros: Value = self._b.Fill(
            self._b.vector([count, *sizes]), self._b.constant(zero, self._dtype)
        )
        return zeros

    def _larger(self, first: Size, second: Size) -> Size:
        if isinstance(first, int) and isinstance(second, int):
            return max(first, second)
        return _size(self._b.Maximum(first, second))

    def _declared_sizes(self, element_shape: Value) -> list[Size]:
        """The items' sizes, with 0 for a dynamic one that `element_shape` does not give."""
        declared, is_exact = declared_by(element_shape.fact)
        sizes: list[Size] = []
        for axis, size in enumerate(self._element):
            if size is not None:
                sizes.append(size)
            elif declared is None or len(declared) != len(self._element):
                sizes.append(0)
            elif is_exact:
                sizes.append(declared[axis] or 0)
            else:
                sizes.append(self._larger(element_shape[axis].astype(dtypes.INT32), 0))
        return sizes

    def _sizes_of(self, tensor: Value, first_axis: int) -> list[Size]:
        """The items' sizes, which `tensor` has from an axis on."""
        return [
            _size(self._b.Shape(tensor)[first_axis + axis]) if size is None else size
            for axis, size in enumerate(self._element)
        ]

    def _as_rows(self, tensor: Value) -> Value:
        """`tensor`, with all that is known of the items in its shape."""
        if tensor.fact.shape is not None and tensor.shape[1:] == self._element:
            return tensor
        return tensor.reshape([_size(self._b.Shape(tensor)[0]), *self._sizes_of(tensor, 1)])

    def _row(self, item: Value) -> Value:
        return self._as_rows(item.expand(0))

    def _fitted(self, rows: Value, sizes: Sequence[Size]) -> Value:
        """`rows`, whose items get these sizes if they have none yet."""
        open_axes = [
            axis
            for axis, size in enumerate(self._element)
            if size is None and not (isinstance(sizes[axis], int) and sizes[axis] == 0)
        ]
        if not open_axes:
            return rows
        b = self._b
        is_blank = b.Equal(b.Size(rows), 0).astype(dtypes.INT32)
        count, *new_sizes = rows.sizes
        extra: list[Size] = [0] * len(new_sizes)
        for axis in open_axes:
            extra[axis] = b.Maximum(sizes[axis] - new_sizes[axis], 0) * is_blank
            new_sizes[axis] += extra[axis]
        paddings = b.vector(side for size in [0, *extra] for side in (0, size))
        padded: Value = b.Pad(rows, paddings.reshape([rows.rank, 2]))
        return padded.reshape([count, *new_sizes])

    def _readable(self, rows: Value, element_shape: Value) -> Value:
        """A read may tell the sizes of items that were never set."""
        elements = elements_of(self._site.inferred[rows.ref])
        if not elements.has_gaps and elements.length:
            return rows
        return self._fitted(rows, self._declared_sizes(element_shape))

    def _at_least(self, rows: Value, count: Size) -> Value:
        missing = self._larger(count - rows.size(0), 0)
        if isinstance(missing, int) and missing == 0:
            return rows
        return self._b.concat([rows, self._zeros(missing, rows.sizes[1:])], 0)

    def _counts_up(self, indices: Value) -> bool:
        """Whether the indices are 0, 1, 2 and so on."""
        if (values := indices.fact.value) is not None:
            return bool(np.array_equal(values, np.arange(values.size)))
        source = self._site.function.body.nodes[indices.ref.node]
        facts = [self._site.inferred[ref] for ref in source.inputs]
        return source.op == "Range" and (count_in(facts[0]), count_in(facts[2])) == (0, 1)

    def _filled(self, count: Size, tensor: Value, indices: Value) -> Value:
        """A new list of at least `count` items."""
        if self._counts_up(indices):
            return self._at_least(tensor, count)
        return self._scattered(self._zeros(count, tensor.sizes[1:]), tensor, indices)

    def _scattered(self, rows: Value, tensor: Value, indices: Value) -> Value:
        b = self._b
        if (values := indices.fact.value) is not None:
            last: Size = int(values.max(initial=-1))
        else:
            last = b.Max(b.concat([indices.reshape([-1]), [-1]], 0), 0)
        return self._updated(self._at_least(rows, last + 1), indices.reshape([-1, 1]), tensor)

    def _updated(self, rows: Value, places: Value, items: Value) -> Value:
        if 0 in self._element:  # TensorFlow refuses to scatter into an empty tensor.
            return rows
        updated: Value = self._b.TensorScatterUpdate(rows, places, items)
        return updated


def _size(scalar: Value) -> Size:
    known = scalar.fact.value
    return int(known) if known is not None and not known.ndim else scalar.reshape([])
