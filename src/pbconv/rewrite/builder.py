"""Writing a few nodes as one would write NumPy: `x / (b.Abs(x) + 1)`.

An op is a method of the builder, which takes inputs by position and attrs by keyword. Type and
length attrs come from the inputs, and a number or a list of them becomes a constant of the type
that its place needs. Work on constants is done at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.graph import Node, Ref, Tensor
from pbconv.kernel.facts import Fact
from pbconv.rewrite.nodes import Declined as Declined
from pbconv.rewrite.nodes import make, output_types
from pbconv.rewrite.op_methods import OpMethods
from pbconv.schema import opdefs

if TYPE_CHECKING:
    from pbconv.rewrite.library import GrowingLibrary

_PYTHON_TYPES = {"i": dtypes.INT32, "f": dtypes.FLOAT32, "b": dtypes.BOOL}


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Declined(reason)


def _operator(op: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        operands = (other, self) if reflected else (self, other)
        result: Value = self.builder.op(op, *operands)
        return result

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the graph being built. `==` is Python's: use `b.Equal`."""

    builder: Builder
    ref: Ref
    fact: Fact

    __array_ufunc__ = None  # So that `array * value` comes here.
    __add__, __radd__ = _operator("AddV2"), _operator("AddV2", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("RealDiv"), _operator("RealDiv", True)
    __floordiv__, __rfloordiv__ = _operator("FloorDiv"), _operator("FloorDiv", True)
    __mod__, __rmod__ = _operator("FloorMod"), _operator("FloorMod", True)
    __lt__, __le__ = _operator("Less"), _operator("LessEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterEqual")
    __and__, __rand__ = _operator("LogicalAnd"), _operator("LogicalAnd", True)
    __or__, __ror__ = _operator("LogicalOr"), _operator("LogicalOr", True)

    def __neg__(self) -> Value:
        return self._then("Neg")

    def __invert__(self) -> Value:
        return self._then("LogicalNot")

    def __bool__(self) -> bool:
        raise TypeError("a symbolic tensor cannot be used as a Python bool")

    @property
    def dtype(self) -> DType:
        if self.fact.dtype is None:
            raise Declined("the type of an input is not known")
        return self.fact.dtype

    @property
    def shape(self) -> shapes.Ranked:
        """With None for a dynamic size. Like `dims`, it declines the node if it cannot answer."""
        if self.fact.shape is None:
            raise Declined("the rank of an input is not known")
        return self.fact.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple(map(self.dim, range(self.rank)))

    def dim(self, axis: int) -> int:
        if (size := self.shape[axis]) is None:
            raise Declined(f"it needs the sizes of an input of shape {shapes.show(self.shape)}")
        return size

    def size(self, axis: int) -> Any:
        """An int, or for a dynamic size an int32 scalar. Arithmetic works on both."""
        known = self.shape[axis]
        return self._then("Shape")[axis % self.rank] if known is None else known

    @property
    def sizes(self) -> list[Any]:
        return list(map(self.size, range(self.rank)))

    @property
    def constant(self) -> Array | None:
        return self.fact.constant.array() if self.fact.constant else None

    def astype(self, dtype: DType) -> Value:
        return self if dtype is self.dtype else self._then("Cast", DstT=dtype)

    def reshape(self, sizes: Iterable[Any]) -> Value:
        """Each of `sizes` is an int or an int32 scalar."""
        sizes = tuple(sizes)
        if all(isinstance(size, int) for size in sizes) and sizes == self.fact.shape:
            return self
        return self._then("Reshape", self.builder.vector(sizes))

    def transpose(self, order: Iterable[int]) -> Value:
        order = list(order)
        return self if order == sorted(order) else self._then("Transpose", order)

    def moveaxis(self, source: int, place: int) -> Value:
        order = [axis for axis in range(self.rank) if axis != source % self.rank]
        order.insert(place % self.rank, source % self.rank)
        return self.transpose(order)

    def expand(self, axis: int) -> Value:
        return self._then("ExpandDims", axis)

    def broadcast_to(self, sizes: Iterable[Any]) -> Value:
        sizes = tuple(sizes)
        if all(isinstance(size, int) for size in sizes) and sizes == self.fact.shape:
            return self
        return self._then("BroadcastTo", self.builder.vector(sizes))

    def take(self, indices: Any, axis: int = 0) -> Value:
        return self._then("GatherV2", indices, axis)

    def along(self, axis: int, index: Any) -> Value:
        """`index`, an int or a slice, applied to one axis."""
        return self[(*[slice(None)] * (axis % self.rank), index)]

    def __getitem__(self, index: Any) -> Value:
        """Ints, slices, None and the ellipsis. A bound may be an int32 scalar."""
        masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
        bounds: list[tuple[Any, Any, int]] = []
        for place, item in enumerate(index if isinstance(index, tuple) else (index,)):
            if item is None or item is Ellipsis:
                masks["new_axis" if item is None else "ellipsis"] |= 1 << place
                bounds.append((0, 0, 1))
            elif isinstance(item, slice):
                masks["begin"] |= (item.start is None) << place
                masks["end"] |= (item.stop is None) << place
                start, stop = (0 if end is None else end for end in (item.start, item.stop))
                bounds.append((start, stop, item.step or 1))
            else:
                masks["shrink_axis"] |= 1 << place
                bounds.append((item, item + 1, 1))
        attrs = {f"{name}_mask": mask for name, mask in masks.items()}
        return self._then("StridedSlice", *map(self.builder.vector, zip(*bounds)), **attrs)

    def _then(self, op: str, *others: Any, **attrs: Any) -> Value:
        result: Value = self.builder.op(op, self, *others, **attrs)
        return result


Operand: TypeAlias = "Value | float | np.generic | Array | Sequence[Operand]"
"""What an op takes as an input: a tensor of the graph, or something to make a constant of."""


class Builder(OpMethods):
    """Makes nodes named after `stem`, and hands each to `place`, which gives its outputs."""

    def __init__(
        self,
        stem: str,
        place: Callable[[Node, Sequence[Fact]], Sequence[tuple[Ref, Fact]]],
        library: GrowingLibrary | None = None,
    ) -> None:
        self.library = library
        """Where the functions of a loop are put."""
        self._stem = stem
        self._place = place

    def op(self, op: str, /, *inputs: Any, **attrs: Any) -> Any:
        """Gives a Value, or a list of them unless the op always has one output."""
        results = self._add(*self._drafted(op, inputs, attrs))
        return results[0] if opdefs.get(op).gives_one else results

    def node(self, op: str, /, *inputs: Any, **attrs: Any) -> Node:
        """As `op`, but the node is not added: it is for a rule to return."""
        return self._drafted(op, inputs, attrs)[0]

    def _drafted(
        self, op: str, inputs: Sequence[Any], given: Mapping[str, Any]
    ) -> tuple[Node, list[Value]]:
        op_def = opdefs.get(op)
        attrs = {name: _attr(value) for name, value in given.items()}
        groups = [
            list(item) if arg.is_list else [item]
            for arg, item in zip(op_def.inputs, inputs, strict=True)
        ]
        for arg, group in zip(op_def.inputs, groups):
            if arg.type_attr and (known := [x for x in group if isinstance(x, Value)]):
                attrs.setdefault(arg.type_attr, known[0].dtype)
        values: list[Value] = []
        for arg, group in zip(op_def.inputs, groups):
            made = [self.constant(x, arg.dtype or attrs.get(arg.type_attr)) for x in group]
            if arg.number_attr:
                attrs[arg.number_attr] = len(made)
            if arg.type_list_attr:
                attrs[arg.type_list_attr] = tuple(value.dtype for value in made)
            if arg.type_attr and made:
                attrs.setdefault(arg.type_attr, made[0].dtype)
            expected = arg.dtype or attrs.get(arg.type_attr)
            assert all(expected in (None, x.dtype) for x in made), f"{op} got a wrong {arg.name}"
            values += made
        name = f"{self._stem}/{op.lstrip('_')}"
        return make(name, op, [x.ref for x in values], **attrs), values

    def add(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        """Add a node whose attrs are complete, with these inputs."""
        refs, types = tuple(x.ref for x in inputs), output_types(node.op, node.attrs)
        return self._add(node.replace(inputs=refs, dtypes=types), inputs)

    def _add(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        made = self._place(node, [x.fact for x in inputs])
        return [Value(self, ref, fact) for ref, fact in made]

    def constant(self, value: Any, dtype: DType | None = None) -> Value:
        """Python's ints and floats are 32 bits wide unless `dtype` says otherwise."""
        if isinstance(value, Value):
            return value
        if isinstance(value, list | tuple) and any(isinstance(x, Value) for x in value):
            packed: Value = self.op("Pack", value)
            return packed.astype(dtype or packed.dtype)
        array = np.asarray(value)
        if dtype is None and not isinstance(value, np.ndarray | np.generic):
            dtype = _PYTHON_TYPES.get(array.dtype.kind) if array.size else dtypes.INT32
        dtype = dtype or dtypes.from_numpy(array.dtype)
        with np.errstate(all="ignore"):
            tensor = Tensor(array.astype(dtype.numpy, copy=False), dtype)
        return self._add(make(f"{self._stem}/Const", "Const", dtype=dtype, value=tensor), [])[0]

    def vector(self, items: Iterable[Any]) -> Value:
        """An int32 vector of ints and int32 scalars."""
        return self.constant(list(items), dtypes.INT32)

    def where(self, condition: Any, x: Any, y: Any) -> Value:
        chosen: Value = self.op("SelectV2", condition, x, y)
        return chosen

    def concat(self, parts: Sequence[Any], axis: int) -> Value:
        joined: Value = parts[0] if len(parts) == 1 else self.op("ConcatV2", parts, axis)
        return joined

    def full(self, sizes: Iterable[Any], value: Any, dtype: DType) -> Value:
        return self.constant(value, dtype).broadcast_to(sizes)

    def arange(self, count: Any, dtype: DType = dtypes.INT32) -> Value:
        """`count` is an int or an int32 scalar."""
        if isinstance(count, Value):
            counted: Value = self.op("Range", 0, count, 1)
            return counted.astype(dtype)
        limits.check_tensor((count,), 8)
        return self.constant(np.arange(count), dtype)


def _attr(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
