"""An ONNX graph in the making, and the tape that lowerings write it on.

The tape widens types that ONNX Runtime lacks, folds constants, and writes no step twice.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Union

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.exporters.onnx import kernels
from pbconv.exporters.onnx.folding import ELEMENTWISE, FOLDS, PREDICATES
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.passes.layout.biases import BIAS

SMALL = 256
"""Constants of up to so many elements are compared by value."""
_MOST_FOLDED = 2**16
_MOST_WIDENED = 2**12


# The last bits of a long sum are anyone's, so a run of these ops in float16 is not rounded between.
_SUMMING = frozenset(
    ["Conv", "ConvTranspose", "Gemm", "MatMul", "AveragePool", "GlobalAveragePool"]
)
_AFTER_SUMS = frozenset(
    ["Add", "Mul", "BatchNormalization", "Relu", "LeakyRelu", "Clip", "MaxPool", "Sigmoid", "Tanh"]
)
_RANDOM = frozenset(["RandomUniformLike", "RandomNormalLike"])
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "And": True, "Or": False}

Result = tuple[DType | None, Shape]
"""An output's type, or None for that of the operands, and its shape."""


Operand = Union["OnnxValue", bool, int, float]
"""A Python number stands for a scalar of the type of the op's other operands."""


@dataclass(slots=True, eq=False, repr=False)
class OnnxValue:
    """A tensor. Its operators are ONNX's: `/` on integers rounds toward zero."""

    tape: Tape
    dtype: DType
    shape: Shape = None
    step: Step | None = None
    array: Array | None = None
    """A constant's value."""
    name: str = ""
    is_sequence: bool = False

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise UnsupportedError("the rank of an input is not known; give --input-shape")
        return len(self.shape)

    def made_by(self, op: str) -> Step | None:
        return self.step if self.step and self.step.op == op else None

    def cast(self, dtype: DType) -> OnnxValue:
        return self.tape.cast(self, dtype)

    def equals(self, other: Operand) -> OnnxValue:
        return self.tape.op("Equal", [self, other])

    def __add__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Add", [self, other])

    def __radd__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Add", [self, other])

    def __sub__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Sub", [self, other])

    def __rsub__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Sub", [other, self])

    def __mul__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Mul", [self, other])

    def __rmul__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Mul", [self, other])

    def __truediv__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Div", [self, other])

    def __rtruediv__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Div", [other, self])

    def __mod__(self, other: Operand) -> OnnxValue:
        """Of integers, with the sign of `other`."""
        return self.tape.op("Mod", [self, other])

    def __neg__(self) -> OnnxValue:
        return self.tape.op("Neg", [self])

    def __abs__(self) -> OnnxValue:
        return self.tape.op("Abs", [self])

    def __lt__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Less", [self, other])

    def __le__(self, other: Operand) -> OnnxValue:
        return self.tape.op("LessOrEqual", [self, other])

    def __gt__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Greater", [self, other])

    def __ge__(self, other: Operand) -> OnnxValue:
        return self.tape.op("GreaterOrEqual", [self, other])

    def __and__(self, other: Operand) -> OnnxValue:
        return self.tape.op("And", [self, other])

    def __or__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Or", [self, other])

    def __xor__(self, other: Operand) -> OnnxValue:
        return self.tape.op("Xor", [self, other])

    def __invert__(self) -> OnnxValue:
        return self.tape.op("Not", [self])


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """An ONNX node. None stands for an optional input that is left out."""

    op: str
    inputs: list[OnnxValue | None]
    attrs: dict[str, Any]
    name: str
    node: Node
    """The TensorFlow node that it is written for."""
    outputs: list[OnnxValue] = field(default_factory=list)

    def input(self, index: int) -> OnnxValue:
        value = self.inputs[index]
        assert value is not None
        return value

    def bodies(self) -> list[OnnxGraph]:
        return [value for value in self.attrs.values() if isinstance(value, OnnxGraph)]

    def reads(self) -> Iterator[OnnxValue]:
        """The inputs, and all that the step's bodies use."""
        yield from (value for value in self.inputs if value is not None)
        for body in self.bodies():
            yield from body.reads()


@dataclass(slots=True, eq=False, repr=False)
class OnnxGraph:
    """The main graph, a branch or the body of a loop. Its steps are in order."""

    inputs: list[OnnxValue] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[OnnxValue] = field(default_factory=list)

    def reads(self) -> Iterator[OnnxValue]:
        for step in self.steps:
            yield from step.reads()
        yield from self.outputs

    def nested(self) -> Iterator[OnnxGraph]:
        """This body and all within it."""
        yield self
        for step in self.steps:
            for body in step.bodies():
                yield from body.nested()


class Tape:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.body = OnnxGraph()
        self.node = Node("", "")
        """The node that is being lowered."""
        self._first_new = 0
        self._steps: ChainMap[Hashable, Step] = ChainMap()
        self._constants: dict[Hashable, OnnxValue] = {}
        self._narrow_sums: set[OnnxValue] = set()

    def constant(self, fact: Fact) -> OnnxValue:
        tensor = fact.constant
        assert tensor
        if tensor not in self._constants:
            made = self._constants[tensor] = self.array(tensor.array(), tensor.dtype)
            if made.array is not None and made.array.size > SMALL:
                made.name = f"{self.node.name}/weights"
        return self._constants[tensor]

    def begin(self, node: Node) -> None:
        limits.check_time()
        self.node = node
        self._first_new = len(self.body.steps)

    def finish(self, value: Any, fact: Fact) -> Any:
        """Give a node's output its name, and what inference knows of its shape."""
        if not isinstance(value, OnnxValue) or value.array is not None:
            return value
        if shapes.is_static(fact.shape) and 0 in fact.shape:  # Many kernels fail on these.
            return self.array(np.empty(fact.shape, value.dtype.numpy), value.dtype)
        if value.step and value.step in self.body.steps[self._first_new :]:
            value.shape, value.step.name = shapes.merge(value.shape, fact.shape), self.node.name
        elif fact.shape is not None and value.shape is None:
            return self.op("Identity", [value], shape=fact.shape)
        return value

    def clear(self) -> None:
        """Let go of the weights now. Values and steps refer to each other, so they linger."""
        for value in (*self._constants.values(), *self.body.reads()):
            value.array = None
        self._constants.clear()

    def array(self, value: Any, dtype: DType | None = None) -> OnnxValue:
        """A constant."""
        array = np.asarray(value, dtype.numpy if dtype else None)
        dtype = kernels.stored_type(dtype or dtypes.from_numpy(array.dtype))
        made = OnnxValue(self, dtype, array.shape, array=array)
        if array.size > SMALL or dtype is dtypes.STRING:
            return made
        return self._constants.setdefault((dtype, array.shape, array.tobytes()), made)

    def bias(self) -> list[OnnxValue]:
        """The bias that `merge_biases` has given the node, if any."""
        found = self.node.attrs.get(BIAS)
        return [self.array(found.array(), found.dtype)] if found else []

    def ints(self, values: Iterable[int]) -> OnnxValue:
        return self.array(list(values), dtypes.INT64)

    def derived(self, source: OnnxValue, how: Hashable, compute: Callable[[], Array]) -> OnnxValue:
        """A constant made from another, only once, so that shared weights stay shared."""
        if (source, how) not in self._constants:
            made = self._constants[source, how] = self.array(compute())
            made.name = made.name or source.name
        return self._constants[source, how]

    def input(self, dtype: DType, shape: Shape, is_sequence: bool = False) -> OnnxValue:
        value = OnnxValue(self, kernels.stored_type(dtype), shape, is_sequence=is_sequence)
        self.body.inputs.append(value)
        return value

    @contextmanager
    def subgraph(self) -> Iterator[OnnxGraph]:
        """Within this, steps go to a new body. They may use the values made so far."""
        outer = self.body, self._steps
        self.body, self._steps = OnnxGraph(), self._steps.new_child()
        try:
            with self.nested():
                yield self.body
        finally:
            self.body, self._steps = outer

    @contextmanager
    def nested(self) -> Iterator[None]:
        """For lowering other nodes in the middle of one."""
        outer = self.node, self._first_new
        try:
            yield
        finally:
            self.node, self._first_new = outer

    def rewrite(self, write: Callable[[Step], OnnxValue | None]) -> None:
        """Show `write` each finished step. It gives another way to the step's result, or None."""
        for body in list(self.body.nested()):
            steps: list[Step] = []
            for step in body.steps:
                self._steps = ChainMap()  # Earlier steps may be gone, or come after this one.
                with self.subgraph() as inner:
                    self.node = step.node
                    result = write(step)
                if result and (last := result.step) and last in inner.steps:
                    step.op, step.inputs, step.attrs = last.op, last.inputs, last.attrs
                elif result:
                    step.op, step.inputs, step.attrs = "Identity", [result], {}
                steps += [*inner.steps, step]
            body.steps = steps

    def cast(self, x: OnnxValue, dtype: DType) -> OnnxValue:
        dtype = kernels.stored_type(dtype)
        if x.dtype is dtype:
            return x
        if x.array is not None and dtypes.STRING not in (x.dtype, dtype):
            array = x.array
            with np.errstate(all="ignore"):
                return self.derived(x, dtype, lambda: array.astype(dtype.numpy))
        if earlier := x.made_by("Cast"):
            first = earlier.input(0)
            is_unrounded = first in self._narrow_sums and x.dtype.is_narrow_float
            if _holds(x.dtype, first.dtype) or (is_unrounded and dtype is first.dtype):
                return self.cast(first, dtype)
        return self.op("Cast", [x], {"to": kernels.element_type(dtype)}, dtype=dtype)

    def op(
        self,
        op: str,
        inputs: Sequence[Operand | None],
        attrs: Mapping[str, Any] | None = None,
        *,
        dtype: DType | None = None,
        shape: Shape = None,
    ) -> OnnxValue:
        """An op with one output, by default of its operands' type."""
        values = self._typed(op, inputs)
        if op not in ELEMENTWISE:
            return self.ops(op, values, attrs, [(dtype, shape)])[0]
        operands = [x for x in values if x is not None]
        if not attrs and (known := self._known(op, operands)):
            return known
        if op in PREDICATES or op == "IsInf":
            dtype = dtypes.BOOL
        try:
            shape = reduce(shapes.broadcast, [x.shape for x in operands])
        except PbconvError:
            raise UnsupportedError("the node fails whenever it runs: shapes differ") from None
        return self.ops(op, operands, attrs, [(dtype, shape)])[0]

    def ops(
        self,
        op: str,
        inputs: Sequence[OnnxValue | None],
        attrs: Mapping[str, Any] | None,
        results: Sequence[Result],
    ) -> list[OnnxValue]:
        """An op with any number of outputs."""
        given = _operand_type(op, inputs)
        wide = kernels.computing_type(op, given)
        if wide is not given:
            inputs = [self._widened(x, wide) if x and x.dtype is given else x for x in inputs]
        made = self.step(op, inputs, attrs, [(dtype or wide, shape) for dtype, shape in results])
        follows_sum = op in _AFTER_SUMS and not self._narrow_sums.isdisjoint(inputs)
        if follows_sum or (op in _SUMMING and given.is_narrow_float):
            self._narrow_sums.add(made[0])
        return [x if dtype else x.cast(given) for x, (dtype, _) in zip(made, results)]

    def _widened(self, x: OnnxValue, wide: DType) -> OnnxValue:
        if x.array is not None and x.array.size > _MOST_WIDENED:  # The file stays small.
            return self.step("Cast", [x], {"to": kernels.element_type(wide)}, [(wide, x.shape)])[0]
        return x.cast(wide)

    def step(
        self,
        op: str,
        inputs: Sequence[OnnxValue | None],
        attrs: Mapping[str, Any] | None,
        results: Sequence[tuple[DType, Shape]],
    ) -> list[OnnxValue]:
        """Write an op just as it is given."""
        attrs = {name: _frozen(value) for name, value in (attrs or {}).items()}
        key = (op, *inputs, *attrs.items(), len(results))
        step = None if op in _RANDOM else self._steps.get(key)
        if step is None:
            step = self._steps[key] = Step(
                op, [*inputs], attrs, f"{self.node.name}/{op}", self.node
            )
            step.outputs = [OnnxValue(self, dtype, shape, step) for dtype, shape in results]
            self.body.steps.append(step)
        return step.outputs

    def _typed(self, op: str, inputs: Sequence[Operand | None]) -> list[OnnxValue | None]:
        dtype = _operand_type(op, inputs)
        return [
            x if x is None or isinstance(x, OnnxValue) else self.array(x, dtype) for x in inputs
        ]

    def _known(self, op: str, operands: list[OnnxValue]) -> OnnxValue | None:
        """The result, if it takes no step."""
        arrays = [x.array for x in operands if x.array is not None]
        if op in FOLDS and len(arrays) == len(operands):
            if shapes.size(np.broadcast_shapes(*(x.shape for x in arrays))) > _MOST_FOLDED:  # type: ignore[operator]
                return None
            with np.errstate(all="ignore"):
                result = FOLDS[op](*arrays)
            return self.array(result, dtypes.BOOL if op in PREDICATES else operands[-1].dtype)
        if op in _NEUTRAL and operands[0].dtype is dtypes.FLOAT64:
            return _around_elimination(op, *operands)
        if op in _NEUTRAL and operands[0].dtype.kind != "float":
            x, y = operands
            if y.array is not None and y.shape == () and y.array == _NEUTRAL[op]:
                return x
        return None


def _around_elimination(op: str, x: OnnxValue, y: OnnxValue) -> OnnxValue | None:
    """ONNX Runtime drops a float64 step whose constant would change nothing as a float32."""
    if op in ("Add", "Mul") and x.array is not None:
        x, y = y, x
    if y.array is None or y.array.size != 1:
        return None
    constant = y.array.item()
    if constant == _NEUTRAL[op] or abs(constant) > 2 or np.float32(constant) != _NEUTRAL[op]:
        return None
    if op in ("Mul", "Div"):
        return x.tape.op(op, [x.tape.op(op, [x, y * 2]), 0.5])
    return (y if op == "Add" else -y) - -x


def _operand_type(op: str, inputs: Sequence[Operand | None]) -> DType:
    operands = inputs[1:] if op == "Where" else inputs
    return next(x.dtype for x in operands if isinstance(x, OnnxValue))


def _holds(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    if narrow is dtypes.BOOL:
        return wide is not dtypes.STRING
    is_alike = wide.kind == narrow.kind or (wide.kind, narrow.kind) == ("int", "uint")
    return is_alike and wide.itemsize > narrow.itemsize


def _frozen(attr: Any) -> Hashable:
    return tuple(attr) if isinstance(attr, list | range) else attr
