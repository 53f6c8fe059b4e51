"""An ONNX graph while it is being made."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Union

from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import UnsupportedError
from pbconv.base.shapes import Shape

if TYPE_CHECKING:
    from pbconv.exporters.onnx.tape import Tape

Operand = Union["Value", bool, int, float]
"""A Python number stands for a scalar of the type of the op's other operands."""


@dataclass(slots=True, eq=False, repr=False)
class Value:
    """A tensor. Its operators are ONNX's: `/` on integers rounds toward zero."""

    tape: Tape
    dtype: DType
    shape: Shape = None
    step: Step | None = None
    array: Array | None = None
    """A constant's value."""
    name: str = ""
    is_sequence: bool = False
    entries: tuple[Value, ...] | None = None
    """For a scalar or vector made of sizes: each entry, as an int64 vector of one."""

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise UnsupportedError("the rank of an input is not known; give --input-shape")
        return len(self.shape)

    def made_by(self, op: str) -> Step | None:
        return self.step if self.step and self.step.op == op else None

    def cast(self, dtype: DType) -> Value:
        return self.tape.cast(self, dtype)

    def equals(self, other: Operand) -> Value:
        if self.dtype.name == "string":
            self.tape.require("Equal", since=19, what="Equal for strings")
        return self.tape.op("Equal", [self, other])

    def __add__(self, other: Operand) -> Value:
        return self.tape.op("Add", [self, other])

    def __radd__(self, other: Operand) -> Value:
        return self.tape.op("Add", [self, other])

    def __sub__(self, other: Operand) -> Value:
        return self.tape.op("Sub", [self, other])

    def __rsub__(self, other: Operand) -> Value:
        return self.tape.op("Sub", [other, self])

    def __mul__(self, other: Operand) -> Value:
        return self.tape.op("Mul", [self, other])

    def __rmul__(self, other: Operand) -> Value:
        return self.tape.op("Mul", [self, other])

    def __truediv__(self, other: Operand) -> Value:
        return self.tape.op("Div", [self, other])

    def __rtruediv__(self, other: Operand) -> Value:
        return self.tape.op("Div", [other, self])

    def __mod__(self, other: Operand) -> Value:
        """Of integers, with the sign of `other`."""
        return self.tape.op("Mod", [self, other])

    def __neg__(self) -> Value:
        return self.tape.op("Neg", [self])

    def __abs__(self) -> Value:
        return self.tape.op("Abs", [self])

    def __lt__(self, other: Operand) -> Value:
        return self.tape.op("Less", [self, other])

    def __le__(self, other: Operand) -> Value:
        return self.tape.op("LessOrEqual", [self, other])

    def __gt__(self, other: Operand) -> Value:
        return self.tape.op("Greater", [self, other])

    def __ge__(self, other: Operand) -> Value:
        return self.tape.op("GreaterOrEqual", [self, other])

    def __and__(self, other: Operand) -> Value:
        return self.tape.op("And", [self, other])

    def __or__(self, other: Operand) -> Value:
        return self.tape.op("Or", [self, other])

    def __xor__(self, other: Operand) -> Value:
        return self.tape.op("Xor", [self, other])

    def __invert__(self) -> Value:
        return self.tape.op("Not", [self])


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """An ONNX node. None stands for an optional input that is left out."""

    op: str
    inputs: list[Value | None]
    attrs: dict[str, Any]
    name: str
    outputs: list[Value] = field(default_factory=list)

    @classmethod
    def like(cls, op: str, inputs: list[Value], name: str) -> Step:
        """A step whose one output is like its first input."""
        step, x = cls(op, [*inputs], {}, name), inputs[0]
        step.outputs = [Value(x.tape, x.dtype, x.shape, step, is_sequence=x.is_sequence)]
        return step

    def input(self, index: int) -> Value:
        value = self.inputs[index]
        assert value is not None
        return value

    def bodies(self) -> list[Body]:
        return [value for value in self.attrs.values() if isinstance(value, Body)]

    def reads(self) -> Iterator[Value]:
        """The inputs, and all that the step's bodies use."""
        yield from (value for value in self.inputs if value is not None)
        for body in self.bodies():
            yield from body.reads()


@dataclass(slots=True, eq=False, repr=False)
class Body:
    """The main graph, a branch or the body of a loop. Its steps are in order."""

    inputs: list[Value] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def reads(self) -> Iterator[Value]:
        for step in self.steps:
            yield from step.reads()
        yield from self.outputs

    def nested(self) -> Iterator[Body]:
        """This body and all within it."""
        yield self
        for step in self.steps:
            for body in step.bodies():
                yield from body.nested()
