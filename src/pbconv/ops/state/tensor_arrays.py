"""TF1's TensorArrays and stacks: mutable, and alive for as long as their handle is."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Dim, Shape
from pbconv.graph import Node
from pbconv.graph.attrs import read_only
from pbconv.kernel.facts import Fact
from pbconv.kernel.handles import Handle, unbox
from pbconv.kernel.inputs import Vector
from pbconv.kernel.registry import op
from pbconv.kernel.rules import scalar
from pbconv.ops.state import list_values
from pbconv.ops.state.list_facts import count_in, leading, narrowed, stacked, trailing
from pbconv.ops.state.list_values import out_of_range, position, unset, zeros

_FLOW = read_only(np.zeros((), np.float32))


class TensorArray(Handle):
    def __init__(self, dtype: DType, size: int, declared: Shape) -> None:
        self.dtype = dtype
        self.declared = declared
        self.items = unset(size)
        self.grows = self.clears = self.is_uniform = self.accumulates = self.is_closed = False
        self.was_read: set[int] = set()
        self.gradients: dict[str, TensorArray] = {}
        self.shapes: dict[int, Shape] = {}
        """Of the elements that were cleared or, in a gradient, that the original has."""

    def check(self, dtype: DType | None = None) -> None:
        if self.is_closed:
            raise PbconvError("the TensorArray has been closed")
        if dtype and dtype is not self.dtype:
            raise PbconvError(f"the TensorArray holds {self.dtype}, but this node says {dtype}")

    def declare(self, shape: Shape) -> None:
        self.declared = shapes.merge(self.declared, shape, "the shapes of the elements")

    def read(self, index: int) -> Array:
        if not 0 <= index < len(self.items):
            raise out_of_range(index, len(self.items))
        if self.clears and index in self.was_read:
            raise PbconvError(f"element {index} is read twice, though clear_after_read is set")
        item = self.items[index]
        if item is None:
            item = zeros(self.shapes.get(index, self.declared), self.dtype)
        self.was_read.add(index)
        if self.clears:
            self.items[index], self.shapes[index] = None, item.shape
        return item

    def write(self, index: int, value: Array) -> None:
        items = self.items
        if not 0 <= index < len(items):
            if index < 0 or not self.grows:
                raise out_of_range(index, len(items))
            items += unset(index + 1 - len(items))
        if value.shape != self.declared:
            merged = shapes.merge(value.shape, self.declared, "the shapes of the elements")
            if self.is_uniform:
                self.declared = merged
        if index in self.was_read:
            raise PbconvError(f"element {index} cannot be written after it has been read")
        if items[index] is None:
            items[index] = value
        elif self.accumulates:
            items[index] = list_values.added(items[index], value)
        else:
            raise PbconvError(f"element {index} is written twice")

    def write_all(self, indices: Sequence[int], values: Sequence[Array]) -> None:
        shapes.same_dim(len(indices), len(values), "the numbers of indices and of rows")
        for index, value in zip(indices, values):
            self.write(index, value)

    def fill(self, values: Sequence[Array]) -> None:
        if len(values) < len(self.items) or not self.grows:
            shapes.same_dim(len(values), len(self.items), "the number of pieces and the size")
        self.write_all(range(len(values)), values)


@dataclass(slots=True, eq=False)
class _Known(Fact):
    """The content of a handle, and of a flow: what holds of the array from that point on."""

    origin: str = ""
    """The node that made the array, since any flow can be given with any handle."""
    size: Dim = None
    element: Shape = None
    is_uniform: bool = False

    def __post_init__(self) -> None:
        self.shape = stacked(self.size, self.element)

    def either(self, other: Fact) -> Fact:
        if not isinstance(other, _Known) or other.origin != self.origin:
            return Fact()
        return replace(
            self,
            size=self.size if self.size == other.size else None,
            element=shapes.either(self.element, other.element),
            is_uniform=self.is_uniform and other.is_uniform,
        )

    def key(self) -> Hashable:
        return self.origin, self.size, self.element, self.is_uniform


def _known(handle: Fact, flow: Fact) -> _Known:
    if not isinstance(handle.content, _Known):
        return _Known()
    if isinstance(flow.content, _Known) and flow.content.origin == handle.content.origin:
        return flow.content
    return handle.content


def _flow_after(known: _Known, element: Shape, count: Dim) -> Fact:
    """Writes tell the shape of all elements if that must be the same, or if they reach all."""
    if count and (known.is_uniform or count == known.size):
        known = replace(known, element=narrowed(known.element, element))
    return Fact(dtypes.FLOAT32, (), content=known)


def _forms(name: str) -> tuple[str, ...]:
    return f"TensorArray{name}V3", f"TensorArray{name}V2", f"TensorArray{name}"


def _created_facts(
    size: Fact,
    *,
    node: Node,
    element_shape: Shape,
    dynamic_size: bool,
    identical_element_shapes: bool = False,
) -> list[Fact]:
    known = _Known(
        origin=node.name,
        size=None if dynamic_size else count_in(size),
        element=element_shape,
        is_uniform=identical_element_shapes,
    )
    return [Fact(dtype, (), content=known) for dtype in node.dtypes or ()]


def _with_flow(array: TensorArray, node: Node) -> Any:
    """Before V3, the ops that make an array gave only its handle."""
    return (array, _FLOW) if len(node.dtypes or ()) == 2 else array


@op(*_forms(""), shape=_created_facts, ignores=["tensor_array_name"])
def create(
    size: int,
    *,
    node: Node,
    dtype: DType,
    element_shape: Shape,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool = False,
) -> Any:
    array = TensorArray(dtype, size, element_shape)
    array.grows, array.clears = dynamic_size, clear_after_read
    array.is_uniform = identical_element_shapes
    return _with_flow(array, node)


@op(*_forms("Grad"), "TensorArrayGradWithShape", shape=scalar)
def gradient(
    array: TensorArray, flow: Array, prefix: Vector = (), *, node: Node, source: str
) -> Any:
    array.check()
    array.grows = False
    if source not in array.gradients:
        shapes.non_negative(prefix, "shape_to_prepend")
        declared = None if array.declared is None else prefix + array.declared
        new = array.gradients[source] = TensorArray(array.dtype, len(array.items), declared)
        new.accumulates = new.clears = True
        found = {i: item.shape for i, item in enumerate(array.items) if item is not None}
        new.shapes = {i: prefix + (shape or ()) for i, shape in (array.shapes | found).items()}
    return _with_flow(array.gradients[source], node)


def _opened(handle: Array, dtype: DType) -> TensorArray:
    """For the ops that run in every step of a loop: quicker than a converted parameter."""
    array = None if handle.ndim else handle.item()
    if type(array) is not TensorArray or array.dtype is not dtype or array.is_closed:
        array = unbox(handle, TensorArray)
        array.check(dtype)
    return array


def _read_shape(handle: Fact, index: Fact, flow: Fact) -> Shape:
    return _known(handle, flow).element


@op(*_forms("Read"), shape=_read_shape)
def read(handle: Array, index: Array, flow: Array, *, dtype: DType) -> Array:
    return _opened(handle, dtype).read(position(index))


def _written_flow(handle: Fact, index: Fact, value: Fact, flow: Fact) -> Fact:
    return _flow_after(_known(handle, flow), value.shape, 1)


@op(*_forms("Write"), shape=_written_flow)
def write(handle: Array, index: Array, value: Array, flow: Array, *, T: DType) -> Array:
    _opened(handle, T).write(position(index), value)
    return flow


def _unpacked_flow(handle: Fact, value: Fact, flow: Fact) -> Fact:
    return _flow_after(_known(handle, flow), trailing(value.shape), leading(value.shape))


def _scattered_flow(handle: Fact, indices: Fact, value: Fact, flow: Fact) -> Fact:
    return _unpacked_flow(handle, value, flow)


@op(*_forms("Scatter"), shape=_scattered_flow)
def scatter(array: TensorArray, indices: Vector, value: Array, flow: Array, *, T: DType) -> Array:
    array.check(T)
    array.write_all(indices, list_values.rows(value))
    return flow


@op("TensorArrayUnpack", shape=_unpacked_flow)
def unpack(array: TensorArray, value: Array, flow: Array, *, T: DType) -> Array:
    array.check(T)
    array.fill(list_values.rows(value))
    return flow


@op(*_forms("Split"), shape=scalar)
def split(array: TensorArray, value: Array, lengths: Vector, flow: Array, *, T: DType) -> Array:
    array.check(T)
    array.fill(list_values.pieces(value, lengths))
    return flow


def _gather_shape(handle: Fact, indices: Fact, flow: Fact, *, element_shape: Shape) -> Shape:
    count, known = leading(indices.shape), _known(handle, flow)
    # With nothing to read, the shape is the declared one, which an earlier write need not be.
    element = known.element if count or known.is_uniform else None
    return stacked(count, narrowed(element_shape, element))


@op(*_forms("Gather"), shape=_gather_shape)
def gather(
    array: TensorArray, indices: Vector, flow: Array, *, dtype: DType, element_shape: Shape
) -> Array:
    array.check(dtype)
    array.declare(element_shape)
    return list_values.stack([array.read(index) for index in indices], array.declared, dtype)


def _pack_shape(handle: Fact, flow: Fact, *, element_shape: Shape) -> Shape:
    known = _known(handle, flow)
    return stacked(known.size, narrowed(element_shape, known.element))


@op("TensorArrayPack", shape=_pack_shape)
def pack(array: TensorArray, flow: Array, *, dtype: DType, element_shape: Shape) -> Array:
    everything = tuple(range(len(array.items)))
    return gather(array, everything, flow, dtype=dtype, element_shape=element_shape)


def _concat_shapes(handle: Fact, flow: Fact, *, element_shape_except0: Shape) -> list[Shape]:
    known = _known(handle, flow)
    rest = narrowed(element_shape_except0, trailing(known.element) if known.size else None)
    return [stacked(shapes.size([known.size, leading(known.element)]), rest), (known.size,)]


@op(*_forms("Concat"), shape=_concat_shapes)
def concat(
    array: TensorArray, flow: Array, *, dtype: DType, element_shape_except0: Shape
) -> tuple[Array, list[int]]:
    array.check(dtype)
    items = [array.read(index) for index in range(len(array.items))]
    return list_values.concatenate(items, element_shape_except0, dtype)


def _size_fact(handle: Fact, flow: Fact) -> Fact:
    return Fact.of_items([_known(handle, flow).size], (), dtypes.INT32)


@op(*_forms("Size"), shape=_size_fact)
def size(array: TensorArray, flow: Array) -> int:
    array.check()
    return len(array.items)


@op(*_forms("Close"), shape=scalar)
def close(array: TensorArray) -> None:
    array.check()
    array.is_closed, array.items = True, []


class TensorStack(Handle):
    def __init__(self, dtype: DType, capacity: int) -> None:
        self.dtype = dtype
        self.capacity = capacity
        self.items: list[Array] | None = []

    def opened(self, dtype: DType) -> list[Array]:
        if self.items is None:
            raise PbconvError("the stack has been closed")
        if dtype is not self.dtype:
            raise PbconvError(f"the stack holds {self.dtype}, but this node says {dtype}")
        return self.items


@op("StackV2", "Stack", shape=scalar, ignores=["stack_name"])
def new_stack(max_size: int = -1, *, elem_type: DType) -> TensorStack:
    return TensorStack(elem_type, max_size)


def _pushed_shape(handle: Fact, value: Fact) -> Shape:
    return value.shape


@op("StackPushV2", "StackPush", shape=_pushed_shape, ignores=["swap_memory"])
def push(stack: TensorStack, value: Array, *, T: DType) -> Array:
    items = stack.opened(T)
    if 0 <= stack.capacity <= len(items):
        raise PbconvError(f"the stack is full: max_size is {stack.capacity}")
    items.append(value)
    return value


@op("StackPopV2", "StackPop", shape=lambda: None)
def pop(stack: TensorStack, *, elem_type: DType) -> Array:
    items = stack.opened(elem_type)
    if not items:
        raise PbconvError("the stack is empty, so there is nothing to pop")
    return items.pop()


@op("StackCloseV2", "StackClose", shape=scalar)
def close_stack(stack: TensorStack) -> None:
    stack.items = None
