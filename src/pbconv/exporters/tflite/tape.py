"""A TensorFlow Lite subgraph being written, as plain Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.exporters.table import COMPLEX, FLOATS, INTEGERS, Table
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.rewrite.builder import require

FLOAT = (dtypes.FLOAT32,)
NUMBERS = (dtypes.FLOAT32, dtypes.INT32, dtypes.INT64)
MOVABLE = (*NUMBERS, dtypes.UINT8, dtypes.INT8, dtypes.INT16, dtypes.BOOL)
"""The types that most kernels which only move elements take."""
MOVABLE_OR_STRING = (*MOVABLE, dtypes.STRING)
_HELD = (*FLOATS, *INTEGERS, *COMPLEX, dtypes.BOOL, dtypes.STRING)
ACTIVATION = "fusedActivationFunction"
_HIGHEST_RANK = 8


def _holds(fact: Fact) -> str | None:
    if fact.dtype is dtypes.VARIANT:
        return "TensorFlow Lite has no lists that are ragged"
    if fact.dtype is dtypes.RESOURCE:  # Of a table, since variables are frozen.
        return None
    if fact.dtype is None or fact.dtype.stored not in _HELD:
        return f"pbconv writes no {fact.dtype} tensors to TensorFlow Lite"
    if fact.shape is None:
        return "its rank is not known; --input-shape may help"
    return f"its rank is above {_HIGHEST_RANK}" if len(fact.shape) > _HIGHEST_RANK else None


LITE = Table("TensorFlow Lite", _holds)


def rank_of(fact: Fact) -> int:
    return len(fact.shape or ())


def up_to(rank: int) -> Callable[..., bool]:
    """A condition on a lowering: its kernel takes no tensor of a higher rank."""

    def fits(x: Fact, *, results: Sequence[Fact]) -> bool:
        require(max(map(rank_of, (x, *results))) <= rank, f"its kernel takes ranks up to {rank}")
        return True

    return fits


@dataclass(eq=False)
class LiteTensor:
    dtype: DType
    shape: shapes.Ranked
    name: str = ""
    data: Array | None = None
    scales: Array | None = None
    """Of a quantized tensor: one, or for a constant one for each index of `scaled_axis`."""
    scaled_axis: int = 0
    zero_point: int = 0

    @classmethod
    def of(cls, data: Array, name: str = "") -> LiteTensor:
        return cls(dtypes.from_numpy(data.dtype), data.shape, name, data)

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(eq=False)
class Handle(LiteTensor):
    """A lookup table. It is no tensor of the file, so loops and branches do not carry it."""

    entries: tuple[Array, Array] | None = None
    """The sorted keys, and their values."""


@dataclass(eq=False)
class Op:
    name: str
    inputs: list[LiteTensor | None]
    outputs: list[LiteTensor]
    options: dict[str, Any] = field(default_factory=dict)
    """By the names of the schema's fields. An enum is its name, and a subgraph its Tape."""


class Tape:
    def __init__(self, name: str) -> None:
        self.name = name
        self.ops: list[Op] = []
        self.inputs: list[LiteTensor] = []
        self.outputs: list[LiteTensor] = []
        self._node = name

    def begin(self, node: Node) -> None:
        self._node = node.name

    def constant(self, fact: Fact) -> LiteTensor:
        assert fact.constant
        return LiteTensor.of(fact.constant.array())

    def finish(self, value: LiteTensor, fact: Fact) -> LiteTensor:
        if isinstance(value, Handle):
            return value
        assert fact.dtype and fact.shape is not None
        assert value.dtype is fact.dtype.stored, f"{self._node} became {value.dtype}"
        if value.data is None and not value.name:
            value.name, value.shape = self._node, fact.shape
        return value

    def new(self, fact: Fact) -> LiteTensor:
        assert fact.dtype and fact.shape is not None
        return LiteTensor(fact.dtype.stored, fact.shape)

    def ints(self, values: Any) -> LiteTensor:
        return LiteTensor.of(np.array(values, np.int32))

    def op(
        self,
        name: str,
        inputs: Sequence[LiteTensor | None],
        dtype: DType | None = None,
        shape: shapes.Shape = None,
        **options: Any,
    ) -> LiteTensor:
        """The result is like the first input. `finish` gives a node's own result its shape."""
        first = inputs[0]
        assert first
        result = LiteTensor(dtype or first.dtype, first.shape if shape is None else shape)
        if not dtype and first.data is None:
            result.scales, result.zero_point = first.scales, first.zero_point
        self.ops.append(Op(name, list(inputs), [result], options))
        return result

    def several(
        self, name: str, inputs: Sequence[LiteTensor], results: Sequence[Fact], **options: Any
    ) -> list[LiteTensor]:
        self.ops.append(Op(name, list(inputs), list(map(self.new, results)), options))
        return list(self.ops[-1].outputs)

    def cast(self, x: LiteTensor, dtype: DType) -> LiteTensor:
        if x.dtype is dtype:
            return x
        if x.data is not None:
            return LiteTensor.of(x.data.astype(dtype.numpy))
        return self.op("CAST", [x], dtype)

    def indices(self, x: LiteTensor) -> LiteTensor:
        """As int32, which every kernel takes. A larger bound stands for the end."""
        if x.data is not None:
            return self.ints(x.data.astype(np.int64).clip(-(2**31) + 1, 2**31 - 1))
        return self.cast(x, dtypes.INT32)

    def reshape(self, x: LiteTensor, shape: shapes.Ranked) -> LiteTensor:
        """At most one size may be dynamic."""
        sizes = [-1 if size is None else size for size in shape]
        if x.data is not None:
            return LiteTensor.of(x.data.reshape(sizes))
        return x if x.shape == shape else self.op("RESHAPE", [x, self.ints(sizes)], shape=shape)

    def transpose(self, x: LiteTensor, order: Sequence[int]) -> LiteTensor:
        if x.data is not None:
            return LiteTensor.of(x.data.transpose(order))
        shape = tuple(x.shape[axis] for axis in order)
        return self.op("TRANSPOSE", [x, self.ints(order)], shape=shape)

    def sizes(self, x: LiteTensor) -> LiteTensor:
        if shapes.is_static(x.shape):
            return self.ints(x.shape)
        return self.op("SHAPE", [x], dtypes.INT32, (x.rank,), outType=dtypes.INT32)

    def copy(self, x: LiteTensor) -> LiteTensor:
        return self.op("RESHAPE", [x, self.sizes(x)])

    def close(self, results: Sequence[LiteTensor], may_pass: bool = False) -> None:
        """Each output must be its own tensor, which an op writes or with `may_pass` an input."""
        for place, value in enumerate(results):
            require(not isinstance(value, Handle), "it gives a table")
            is_passed = may_pass and place < len(self.inputs) and value is self.inputs[place]
            is_shared = value in self.outputs or (value in self.inputs and not is_passed)
            self.outputs.append(self.copy(value) if is_shared or value.data is not None else value)
