"""A block of StableHLO being written, in MLIR's generic form, which every version reads."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import DType
from pbconv.exporters.mlir import syntax
from pbconv.exporters.table import COMPLEX, FLOATS, INTEGERS, Table
from pbconv.graph import Node, Tensor
from pbconv.kernel.facts import Fact

REALS = (*FLOATS, *INTEGERS)
NUMBERS = (*REALS, *COMPLEX)
Dims = tuple[int, ...]


def _holds(fact: Fact) -> str | None:
    if fact.dtype is None or fact.dtype.stored not in (*NUMBERS, dtypes.BOOL):
        what = "lists that grow or are ragged" if fact.dtype is dtypes.VARIANT else fact.dtype
        return f"StableHLO has no {what} tensors"
    if not shapes.is_static(fact.shape):
        return f"its shape, {shapes.show(fact.shape)}, depends on values"
    return None


HLO = Table("StableHLO", _holds)


@dataclass(frozen=True)
class HloValue:
    name: str
    dtype: DType
    shape: Dims
    tensor: Tensor | None = None
    """Its value, if it is a constant."""

    @property
    def may_be_nan(self) -> bool:
        if self.dtype.kind != "float":
            return False
        return self.tensor is None or bool(np.isnan(self.tensor.array()).any())

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        return syntax.tensor_type(syntax.element_type(self.dtype), self.shape)


class _Constant(NamedTuple):
    """Spelt out only when it is written, since the text of weights is twice their size."""

    value: HloValue

    def __str__(self) -> str:
        attrs = f"{{value = {syntax.attr(self.value.tensor, str)}}}"
        return f'{self.value.name} = "stablehlo.constant"() {attrs} : () -> {self.value.type}'


def axes(values: Iterable[int]) -> str:
    listed = ", ".join(map(str, values))
    return f"array<i64: {listed}>" if listed else "array<i64>"


def dense_pairs(pairs: Sequence[Sequence[int]]) -> str:
    return syntax.attr(Tensor(np.array(pairs, np.int64).reshape(-1, 2)), str)


def types_of(values: Iterable[HloValue]) -> str:
    return ", ".join(value.type for value in values)


def names_of(values: Iterable[HloValue]) -> str:
    return ", ".join(value.name for value in values)


class Tape:
    def __init__(self, outer: Tape | None = None, strict: Collection[int] = ()) -> None:
        """`strict` has the ids of the nodes whose arithmetic XLA must not rearrange."""
        self._strict: Collection[int] = outer._strict if outer else strict
        self._is_strict = False
        self._lines: list[tuple[int, str | _Constant]] = []
        self._numbers: Iterator[int] = outer._numbers if outer else itertools.count()
        self._location: str = outer._location if outer else ""

    def lines(self, depth: int) -> Iterator[str]:
        return (f"{'  ' * (depth + more)}{line}\n" for more, line in self._lines)

    def begin(self, node: Node) -> None:
        self._location = f" loc({syntax.string(node.name)})"
        self._is_strict = id(node) in self._strict

    def finish(self, value: HloValue, fact: Fact) -> HloValue:
        assert fact.dtype and (value.dtype, value.shape) == (fact.dtype.stored, fact.shape)
        return value

    def constant(self, fact: Fact) -> HloValue:
        assert fact.constant
        tensor = fact.constant
        if tensor.dtype.kind == "quantized":
            tensor = Tensor(tensor.array())
        value = replace(self.new(tensor.dtype, tensor.shape), tensor=tensor)
        self._lines.append((0, _Constant(value)))
        return value

    def number(self, value: Any, dtype: DType, shape: Dims | None = None) -> HloValue:
        constant = self.constant(Fact.of(np.asarray(value).astype(dtype.numpy), dtype))
        return constant if shape is None else self.broadcast(constant, shape)

    def new(self, dtype: DType | None, shape: shapes.Shape) -> HloValue:
        assert dtype and shapes.is_static(shape)
        return HloValue(f"%{next(self._numbers)}", dtype.stored, shape)

    def op(
        self,
        name: str,
        inputs: Sequence[HloValue],
        dtype: DType | None = None,
        shape: shapes.Shape = None,
        regions: Sequence[Tape] = (),
        **attrs: str,
    ) -> HloValue:
        """The result is like the first input, unless `dtype` or `shape` says otherwise."""
        result = self.new(dtype or inputs[0].dtype, inputs[0].shape if shape is None else shape)
        self.write(name, inputs, [result], regions, **attrs)
        return result

    def write(
        self,
        name: str,
        inputs: Sequence[HloValue],
        results: Sequence[HloValue],
        regions: Sequence[Tape] = (),
        **attrs: str,
    ) -> None:
        line = f'"stablehlo.{name}"({names_of(inputs)})'
        if results:
            line = f"{names_of(results)} = {line}"
        for index, region in enumerate(regions):
            self._lines.append((0, f"{line}{', ' if index else ' ('}{{"))
            self._lines += [(depth + 1, inner) for depth, inner in region._lines]
            line = "}"
        if regions:
            line += ")"
        if attrs:
            line += f" {{{', '.join(f'{key} = {text}' for key, text in attrs.items())}}}"
        signature = f"({types_of(inputs)}) -> ({types_of(results)})"
        self._lines.append((0, f"{line} : {signature}{self._location}"))

    def region(
        self, like: Sequence[HloValue], build: Callable[..., Sequence[HloValue] | HloValue]
    ) -> Tape:
        """`build` takes the region's tape and its arguments, which have the types of `like`."""
        inner = Tape(self)
        args = [self.new(value.dtype, value.shape) for value in like]
        if args:
            inner._lines.append((-1, f"^bb0({', '.join(f'{x.name}: {x.type}' for x in args)}):"))
        results = build(inner, *args)
        inner.write("return", [results] if isinstance(results, HloValue) else results, [])
        return inner

    def combiner(self, name: str, dtype: DType) -> Tape:
        scalar = HloValue("", dtype, ())
        return self.region([scalar] * 2, lambda inner, x, y: inner.op(name, [x, y]))

    def broadcast(self, x: HloValue, shape: Dims) -> HloValue:
        if x.shape == shape:
            return x
        placed = axes(range(len(shape) - x.rank, len(shape)))
        return self.op("broadcast_in_dim", [x], shape=shape, broadcast_dimensions=placed)

    def aligned(self, *values: HloValue) -> list[HloValue]:
        shape = np.broadcast_shapes(*(value.shape for value in values))
        return [self.broadcast(value, shape) for value in values]

    def arithmetic(self, name: str, x: HloValue, y: HloValue) -> HloValue:
        """A binary op that broadcasts.

        XLA turns a division into a product, regroups constants, and fuses a product with a sum.
        In a strict node, a barrier hides the divisor, and a select that keeps NaN the result.
        """
        x, y = self.aligned(x, y)
        if not self._is_strict or x.dtype.kind != "float":
            return self.op(name, [x, y])
        result = self.op(name, [x, self.op("optimization_barrier", [y]) if name == "divide" else y])
        nan = self.number(np.nan, x.dtype, x.shape)
        return self.op("select", [self.compare("NE", result, result), nan, result], x.dtype)

    def reshape(self, x: HloValue, shape: shapes.Shape) -> HloValue:
        return x if x.shape == shape else self.op("reshape", [x], shape=shape)

    def convert(self, x: HloValue, dtype: DType) -> HloValue:
        return x if x.dtype is dtype.stored else self.op("convert", [x], dtype)

    def compare(self, direction: str, x: HloValue, y: HloValue) -> HloValue:
        how = f"#stablehlo<comparison_direction {direction}>"
        return self.op("compare", self.aligned(x, y), dtypes.BOOL, comparison_direction=how)

    def iota(self, dtype: DType, shape: Dims, axis: int) -> HloValue:
        return self.op("iota", [], dtype, shape, iota_dimension=f"{axis} : i64")

    def slice(self, x: HloValue, spans: Sequence[range]) -> HloValue:
        """Each span rises, and those left out are whole."""
        spans = [span or range(0) for span in (*spans, *map(range, x.shape[len(spans) :]))]
        if (shape := tuple(map(len, spans))) == x.shape:
            return x
        return self.op(
            "slice",
            [x],
            shape=shape,
            start_indices=axes(span.start for span in spans),
            limit_indices=axes(span[-1] + 1 if span else 0 for span in spans),
            strides=axes(span.step for span in spans),
        )

    def pad(
        self, x: HloValue, value: HloValue, pairs: Sequence[Sequence[int]], gaps: Sequence[int] = ()
    ) -> HloValue:
        gaps = gaps or [0] * x.rank
        sizes = [n + max(n - 1, 0) * gap + sum(ends) for n, gap, ends in zip(x.shape, gaps, pairs)]
        return self.op(
            "pad",
            [x, value],
            shape=tuple(sizes),
            edge_padding_low=axes(before for before, _ in pairs),
            edge_padding_high=axes(after for _, after in pairs),
            interior_padding=axes(gaps),
        )
