"""The tape that lowerings write on. It widens types, folds constants and repeats no step."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.exporters.onnx import kernels, layout
from pbconv.exporters.onnx.graph import Body, Operand, Step, Value
from pbconv.exporters.onnx.library import compiled
from pbconv.graph import Node
from pbconv.kernel.facts import Fact

SMALL = 256
"""Constants of up to so many elements are compared by value."""
_MOST_FOLDED = 2**16
_MOST_WIDENED = 2**12
ML_OPS = frozenset(["LabelEncoder"])


def _divide(x: Array, y: Array) -> Array:
    return np.asarray((x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y)


_PREDICATES: dict[str, Callable[..., Any]] = {
    **{"Equal": np.equal, "Less": np.less, "LessOrEqual": np.less_equal, "Greater": np.greater},
    **{"GreaterOrEqual": np.greater_equal, "IsNaN": np.isnan},
}
_FOLDS: dict[str, Callable[..., Any]] = {
    **_PREDICATES,
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": _divide, "Mod": np.mod},
    **{"Neg": np.negative, "Abs": np.abs, "Max": np.maximum, "Min": np.minimum, "Sign": np.sign},
    **{"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Clip": np.clip, "Sqrt": np.sqrt},
    **{"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor, "Not": np.logical_not},
    "Where": np.where,
}
_ELEMENTWISE = frozenset(_FOLDS) | frozenset(
    """
    Acos Acosh Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast Cos
    Cosh Elu Erf Exp Gelu HardSigmoid IsInf LeakyRelu Log PRelu Pow Reciprocal Relu Selu Sigmoid
    Sin Sinh Softplus Softsign StringConcat Tan Tanh
    """.split()  # noqa: SIM905
)
# The last bits of a long sum are anyone's, so a run of these ops in float16 is not rounded between.
_SUMMING = frozenset(["Conv", "ConvTranspose", "MatMul", "AveragePool", "GlobalAveragePool"])
_AFTER_SUMS = frozenset(["Add", "Mul", "Relu", "LeakyRelu", "Clip", "MaxPool", "Sigmoid", "Tanh"])
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "And": True, "Or": False}

Result = tuple[DType | None, Shape]
"""An output's type, or None for that of the operands, and its shape."""


class Tape:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.body = Body()
        self.scope = ""
        """The name of the node that is being lowered."""
        self._first_new = 0
        self._steps: ChainMap[Hashable, Step] = ChainMap()
        self._constants: dict[Hashable, Value] = {}
        self._narrow_sums: set[Value] = set()

    def constant(self, fact: Fact) -> Value:
        tensor = fact.constant
        assert tensor
        if tensor not in self._constants:
            made = self._constants[tensor] = self.array(tensor.array(), tensor.dtype)
            if made.array is not None and made.array.size > SMALL:
                made.name = f"{self.scope}/weights"
        return self._constants[tensor]

    def begin(self, node: Node) -> None:
        limits.check_time()
        self.scope = node.name
        self._first_new = len(self.body.steps)

    def finish(self, value: Any, fact: Fact) -> Any:
        """Give a node's output its name, and what inference knows of its shape."""
        if not isinstance(value, Value) or value.array is not None:
            return value
        if shapes.is_static(fact.shape) and 0 in fact.shape:  # Many kernels fail on these.
            return self.array(np.empty(fact.shape, value.dtype.numpy), value.dtype)
        source, perm = layout.untransposed(value)
        if value.step in self.body.steps[self._first_new :]:
            value.shape = shapes.merge(value.shape, fact.shape)
        elif fact.shape is not None and value.shape is None:
            return self.op("Identity", [value], shape=fact.shape)
        if source.step and source.step in self.body.steps[self._first_new :]:
            if perm and value.shape:
                source.shape = tuple(value.shape[axis] for axis in layout.inverse(perm))
            source.step.name = self.scope
        return value

    def clear(self) -> None:
        """Let go of the weights now. Values and steps refer to each other, so they linger."""
        for value in (*self._constants.values(), *self.body.reads()):
            value.array = None
        self._constants.clear()

    def array(self, value: Any, dtype: DType | None = None) -> Value:
        """A constant."""
        array = np.asarray(value, dtype.numpy if dtype else None)
        dtype = kernels.stored_type(dtype or dtypes.from_numpy(array.dtype))
        made = Value(self, dtype, array.shape, array=array)
        if array.size > SMALL or dtype is dtypes.STRING:
            return made
        return self._constants.setdefault((dtype, array.shape, array.tobytes()), made)

    def ints(self, values: Iterable[int]) -> Value:
        return self.array(list(values), dtypes.INT64)

    def derived(self, source: Value, how: Hashable, compute: Callable[[], Array]) -> Value:
        """A constant made from another, only once, so that shared weights stay shared."""
        if (source, how) not in self._constants:
            made = self._constants[source, how] = self.array(compute())
            made.name = made.name or source.name
        return self._constants[source, how]

    def input(self, dtype: DType, shape: Shape, is_sequence: bool = False) -> Value:
        value = Value(self, kernels.stored_type(dtype), shape, is_sequence=is_sequence)
        self.body.inputs.append(value)
        return value

    @contextmanager
    def subgraph(self) -> Iterator[Body]:
        """Within this, steps go to a new body. They may use the values made so far."""
        outer = self.body, self._steps
        self.body, self._steps = Body(), self._steps.new_child()
        try:
            with self.nested():
                yield self.body
        finally:
            self.body, self._steps = outer

    @contextmanager
    def nested(self) -> Iterator[None]:
        """For lowering other nodes in the middle of one."""
        outer = self.scope, self._first_new
        try:
            yield
        finally:
            self.scope, self._first_new = outer

    def rewritten(self, step: Step, write: Callable[[Step], Value]) -> list[Step]:
        """The steps that take the place of a finished one. The last is that step, changed."""
        self._steps = ChainMap()  # Earlier steps may be gone, or come after this one.
        with self.subgraph() as inner:
            self.scope = step.name
            last = write(step).step
        assert last
        step.op, step.inputs, step.attrs = last.op, last.inputs, last.attrs
        return [*inner.steps, step]

    def cast(self, x: Value, dtype: DType) -> Value:
        dtype = kernels.stored_type(dtype)
        if x.dtype is dtype:
            return x
        if x.array is not None and dtypes.STRING not in (x.dtype, dtype):
            array = x.array
            with np.errstate(all="ignore"):
                return self.derived(x, dtype, lambda: array.astype(dtype.numpy))
        source, perm = layout.untransposed(x)
        if earlier := source.made_by("Cast"):
            first = earlier.input(0)
            is_unrounded = first in self._narrow_sums and x.dtype.is_narrow_float
            if _holds(x.dtype, first.dtype) or (is_unrounded and dtype is first.dtype):
                return layout.transposed(self.cast(first, dtype), perm)
        return self.op("Cast", [x], {"to": kernels.element_type(dtype)}, dtype=dtype)

    def op(
        self,
        op: str,
        inputs: Sequence[Operand | None],
        attrs: Mapping[str, Any] | None = None,
        *,
        dtype: DType | None = None,
        shape: Shape = None,
    ) -> Value:
        """An op with one output, by default of its operands' type."""
        values = self._typed(op, inputs)
        if op not in _ELEMENTWISE:
            return self.ops(op, values, attrs, [(dtype, shape)])[0]
        operands = [x for x in values if x is not None]
        if not attrs and (known := self._known(op, operands)):
            return known
        perm = None
        if shared := layout.shared_layout(operands):
            operands, perm = shared
        if op in _PREDICATES or op == "IsInf":
            dtype = dtypes.BOOL
        try:
            shape = reduce(shapes.broadcast, [x.shape for x in operands])
        except PbconvError:
            raise UnsupportedError("the node fails whenever it runs: shapes differ") from None
        return layout.transposed(self.ops(op, operands, attrs, [(dtype, shape)])[0], perm)

    def ops(
        self,
        op: str,
        inputs: Sequence[Value | None],
        attrs: Mapping[str, Any] | None,
        results: Sequence[Result],
    ) -> list[Value]:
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

    def _widened(self, x: Value, wide: DType) -> Value:
        if x.array is not None and x.array.size > _MOST_WIDENED:  # The file stays small.
            return self.step("Cast", [x], {"to": kernels.element_type(wide)}, [(wide, x.shape)])[0]
        return x.cast(wide)

    def step(
        self,
        op: str,
        inputs: Sequence[Value | None],
        attrs: Mapping[str, Any] | None,
        results: Sequence[tuple[DType, Shape]],
    ) -> list[Value]:
        """Write an op just as it is given."""
        self.require(op)
        attrs = {name: _frozen(value) for name, value in (attrs or {}).items()}
        key = (op, *inputs, *attrs.items(), len(results))
        step = None if op.startswith("Random") else self._steps.get(key)
        if step is None:
            step = self._steps[key] = Step(op, list(inputs), attrs, f"{self.scope}/{op}")
            step.outputs = [Value(self, dtype, shape, step) for dtype, shape in results]
            self.body.steps.append(step)
        return step.outputs

    def require(self, op: str, since: int | None = None, what: str = "") -> None:
        since = since or _first_opset(op)
        if self.opset < since:
            raise UnsupportedError(f"ONNX has {what or op} from opset {since} on; raise --opset")

    def _typed(self, op: str, inputs: Sequence[Operand | None]) -> list[Value | None]:
        dtype = _operand_type(op, inputs)
        return [x if x is None or isinstance(x, Value) else self.array(x, dtype) for x in inputs]

    def _known(self, op: str, operands: list[Value]) -> Value | None:
        """The result, if it takes no step."""
        arrays = [x.array for x in operands if x.array is not None]
        if op in _FOLDS and len(arrays) == len(operands):
            if shapes.size(np.broadcast_shapes(*(x.shape for x in arrays))) > _MOST_FOLDED:  # type: ignore[operator]
                return None
            with np.errstate(all="ignore"):
                result = _FOLDS[op](*arrays)
            return self.array(result, dtypes.BOOL if op in _PREDICATES else operands[-1].dtype)
        if op in _NEUTRAL and operands[0].dtype is dtypes.FLOAT64:
            return _around_elimination(op, *operands)
        if op in _NEUTRAL and operands[0].dtype.kind != "float":
            x, y = operands
            if y.array is not None and y.shape == () and y.array == _NEUTRAL[op]:
                return x
        return None


def _around_elimination(op: str, x: Value, y: Value) -> Value | None:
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
    return next(x.dtype for x in operands if isinstance(x, Value))


def _holds(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    if narrow is dtypes.BOOL:
        return wide is not dtypes.STRING
    is_alike = wide.kind == narrow.kind or (wide.kind, narrow.kind) == ("int", "uint")
    return is_alike and wide.itemsize > narrow.itemsize


def _frozen(attr: Any) -> Hashable:
    return tuple(attr) if isinstance(attr, list | range) else attr


@cache
def _first_opset(op: str) -> int:
    if op in ML_OPS:
        return 1
    return next(opset for opset in range(17, 100) if compiled.defs.has_schema(op, opset, ""))
