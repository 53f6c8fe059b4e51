"""Parsing operations: any in the generic form, and those of functions and graphs in their own."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pbconv.base import dtypes
from pbconv.base.limits import check_time
from pbconv.formats.mlir import constants
from pbconv.formats.mlir.attributes import AttributeParser, Location
from pbconv.formats.mlir.scanning import Inexpressible
from pbconv.formats.mlir.types import CONTROL, TOKEN, FunctionType, Type, scalar_of
from pbconv.formats.text.faults import Fault
from pbconv.graph import FuncRef, Tensor

_VALUE = re.compile(rb"(%[\w$.-]+)(?:#(\d{1,9}))?")
_LABEL = re.compile(rb"\^[\w$.-]+")
_SCALAR = re.compile(rb"true|false|[-\d][\w.+-]*")
_MOST_SIDES = 2**12
# What an op may be called within a module or a function, or once was.
_FULL_NAMES = {
    "module": "builtin.module",
    "func": "func.func",
    "builtin.func": "func.func",
    "return": "func.return",
    "std.return": "func.return",
    "call": "func.call",
    "std.call": "func.call",
    "constant": "arith.constant",
    "std.constant": "arith.constant",
    "tf_executor.SwitchN": "tf_executor._SwitchN",
}
_DIALECTS = ("tf.", "tf_executor.")
_OTHER_OPS = frozenset(_FULL_NAMES.values())


class Use(NamedTuple):
    name: str
    number: int
    at: int


@dataclass
class Argument:
    name: str
    type: Type
    at: int
    attrs: dict[str, Any] = field(default_factory=dict)
    location: Location | None = None


@dataclass
class Region:
    """In a graph it has only one block."""

    arguments: list[Argument] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)


@dataclass
class Operation:
    name: str
    at: int
    results: list[tuple[str, int]] = field(default_factory=list)
    """Each name, with how many results it stands for."""
    operands: list[Use] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    attr_places: dict[str, int] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    operand_types: list[Type] = field(default_factory=list)
    """As far as they are spelt out."""
    result_types: list[Type] = field(default_factory=list)
    location: Location | None = None


class HloOp(Inexpressible):
    """The module is for another reader, unless it mixes dialects."""


def foreign_op(name: str, at: int) -> Fault:
    if "." not in name:
        return Fault(at, f"expected an op, but found {name!r}")
    if name.startswith("tf."):
        return Fault(at, f'an op of the tf dialect is written in quotes: "{name}"(...)')
    message = f"pbconv reads the tf dialect or StableHLO, and {name} is not one of their ops"
    if name.startswith(("stablehlo.", "mhlo.", "chlo.", "sdy.")):
        return HloOp(at, f"{name} cannot be in a module that has ops of the tf dialect")
    return Inexpressible(at, message)


class Parser(AttributeParser):
    def module(self) -> Operation:
        """The text's one module, which it may leave implicit."""
        found = []
        while not self.is_done:
            if self.sees((b"#", b"!")):
                self.define_alias()
            elif self.skips(b"{-#"):
                if (end := self.text.find(b"#-}", self.at)) < 0:
                    raise Fault(self.at, "the '{-#' before this is never closed")
                self.move(end + 3)
            else:
                found.append(self._operation())
        if len(found) == 1 and found[0].name == "builtin.module":
            return found[0]
        return Operation("builtin.module", 0, regions=[Region([], found)])

    def knows(self, op: str) -> bool:
        return op.startswith(_DIALECTS) or op in _OTHER_OPS

    def _operation(self) -> Operation:
        check_time()
        results: list[tuple[str, int]] = []
        while self.sees(b"%") and (name := self.demand(_VALUE, "a result's name")):
            results.append((name[1].decode(), self.integer() if self.skips(b":") else 1))
            if not self.skips(b","):
                self.need(b"=")
                break
        at, is_generic = self.at, self.sees(b'"')
        spelt = self.name("an op")
        op = Operation(_FULL_NAMES.get(spelt, spelt), at, results)
        if is_generic and self.knows(op.name):
            self._generic(op)
        elif read := _CUSTOM_FORMS.get(op.name):
            read(self, op)
        else:
            raise foreign_op(op.name, at)
        op.location = self.location() or op.location
        return op

    def _use(self) -> Use:
        found = self.demand(_VALUE, "a value, such as %0")
        return Use(found[1].decode(), int(found[2] or 0), found.start())

    def _uses(self) -> list[Use]:
        """Without brackets. An op that has none may be followed by the next one's results."""
        found = [self._use()] if self.sees(b"%") else []
        while found and self.skips(b","):
            found.append(self._use())
        return found

    def _attrs(self, op: Operation) -> None:
        if self.sees(b"{"):
            op.attrs |= self.dictionary(op.attr_places)

    def _signature(self, op: Operation) -> None:
        self.need(b":")
        signature = self.function_type()
        op.operand_types, op.result_types = signature.inputs, signature.results
        if len(op.operands) != len(signature.inputs):
            counts = f"{len(op.operands)} operands, but {len(signature.inputs)} types for them"
            raise Fault(op.at, f"{op.name} has {counts}")

    def _generic(self, op: Operation) -> None:
        self.need(b"(")
        op.operands = self.items(self._use, b")")
        if self.skips(b"<"):
            self._attrs(op)
            self.need(b">")
        if self.skips(b"("):
            op.regions = self.items(self._region, b")")
        self._attrs(op)
        self._signature(op)

    def _region(self) -> Region:
        block = Region()
        self.need(b"{")
        with self.nested():
            if self.take(_LABEL):
                if self.skips(b"("):
                    block.arguments = self.items(self._argument, b")")
                self.need(b":")
            while not self.skips(b"}"):
                if self.sees(b"^"):
                    raise Inexpressible(self.at, "a graph has no jumps, so a region has one block")
                block.operations.append(self._operation())
        return block

    def _argument(self) -> Argument:
        """It has no name in a function's results, or where its block names it."""
        at, name = self.at, ""
        if self.sees(b"%"):
            name = self._use().name
            self.need(b":")
        declared = self.type()
        attrs = self.dictionary() if self.sees(b"{") else {}
        return Argument(name, declared, at, attrs, self.location())

    def _module(self, op: Operation) -> None:
        if self.sees(b"@"):
            self.symbol()
        if self.skips_word(b"attributes"):
            self._attrs(op)
        op.regions = [self._region()]

    def _function(self, op: Operation) -> None:
        if (visibility := self.word()) in (b"public", b"private", b"nested"):
            self.need(visibility)
            op.attrs["sym_visibility"] = visibility.decode()
        op.attrs["sym_name"] = self.symbol()
        self.need(b"(")
        arguments, results = self.items(self._argument, b")"), []
        if self.skips(b"->"):
            if self.skips(b"("):
                results = self.items(self._argument, b")")
            else:
                results = [Argument("", self.type(), op.at)]
        op.attrs["function_type"] = FunctionType(
            [argument.type for argument in arguments], [result.type for result in results]
        )
        op.attrs["arg_attrs"] = tuple(argument.attrs for argument in arguments)
        op.attrs["res_attrs"] = tuple(result.attrs for result in results)
        if self.skips_word(b"attributes"):
            self._attrs(op)
        if self.sees(b"{") and not self.sees(b"{-#"):
            op.regions = [self._region()]
            op.regions[0].arguments = op.regions[0].arguments or arguments

    def _terminator(self, op: Operation) -> None:
        self._attrs(op)
        op.operands = self._uses()
        if op.operands:
            self.need(b":")
            op.operand_types = self.types()
        self._attrs(op)

    def _call(self, op: Operation) -> None:
        op.attrs["callee"] = FuncRef(self.symbol())
        self.need(b"(")
        op.operands = self.items(self._use, b")")
        self._attrs(op)
        self._signature(op)

    def _constant(self, op: Operation) -> None:
        self._attrs(op)
        at = op.attr_places["value"] = self.at
        if literal := self.take(_SCALAR):
            declared = self.type() if self.skips(b":") else scalar_of(dtypes.BOOL)
            op.attrs["value"] = constants.dense(literal[0], declared, at)
        else:
            op.attrs["value"] = self.attribute()
        if not isinstance(value := op.attrs["value"], Tensor):
            raise Inexpressible(at, "this constant is not a tensor")
        op.result_types = [Type(scalar_of(value.dtype).element, value.dtype, value.shape)]

    def _graph(self, op: Operation) -> None:
        op.regions = [self._region()]
        self._attrs(op)

    def _island(self, op: Operation) -> None:
        if self.skips(b"("):
            op.operands = self.items(self._use, b")")
        if not self.skips_word(b"wraps"):
            self._graph(op)
            return
        with self.nested():
            inner = self._operation()
        count = len(inner.result_types)
        inner.results = [("%", count)]
        end = Operation("tf_executor.yield", op.at)
        end.operands = [Use("%", index, op.at) for index in range(count)]
        op.regions = [Region([], [inner, end])]
        self._attrs(op)

    def _routing(self, op: Operation) -> None:
        """Switch, Merge and the like. One type may stand for that of all the data."""
        kind = op.name.removeprefix("tf_executor.")
        if self.skips(b"["):
            op.operands.append(self._use())
            self.need(b"]")
        op.operands += self._uses()
        sides = 2 if kind == "Switch" else 0 if kind == "NextIteration.Sink" else 1
        if kind == "Enter":
            self._frame(op)
        elif kind == "_SwitchN":
            self.need(b"of")
            sides = op.attrs["num_outs"] = self.integer()
            if sides > _MOST_SIDES:
                raise Inexpressible(op.at, f"a Switch has at most {_MOST_SIDES:,} sides")
            if self.skips(b"("):
                op.operands += self.items(self._use, b")")
        self.need(b":")
        if self.sees(b"("):
            signature = self.function_type()
            op.result_types = signature.results
        elif sides:
            op.result_types = [self.types()[0]] * sides
            if kind == "Merge":
                op.result_types.append(scalar_of(dtypes.INT32))
            op.result_types += [TOKEN, CONTROL] if kind == "NextIteration.Source" else [CONTROL]
        else:
            self.types()
        self._attrs(op)

    def _frame(self, op: Operation) -> None:
        self.need(b"frame")
        op.attrs["frame_name"] = self.string()
        if self.skips_word(b"parallel_iterations"):
            op.attrs["parallel_iterations"] = min(self.integer(), 2**31 - 1)
        op.attrs["is_constant"] = self.skips_word(b"constant")

    def _trigger(self, op: Operation) -> None:
        start = self.at
        op.operands = self._uses()
        if self.sees((b"=", b":")):  # Those were the next op's results.
            op.operands = []
            self.move(start)
        op.result_types = [CONTROL]
        self._attrs(op)


_ROUTING = ("Switch", "_SwitchN", "Merge", "Enter", "Exit", "LoopCond")
_CUSTOM_FORMS = {
    "builtin.module": Parser._module,
    "func.func": Parser._function,
    "func.return": Parser._terminator,
    "func.call": Parser._call,
    "arith.constant": Parser._constant,
    "tf_executor.graph": Parser._graph,
    "tf_executor.island": Parser._island,
    "tf_executor.yield": Parser._terminator,
    "tf_executor.fetch": Parser._terminator,
    "tf_executor.ControlTrigger": Parser._trigger,
    "tf_executor.NextIteration.Source": Parser._routing,
    "tf_executor.NextIteration.Sink": Parser._routing,
    **{f"tf_executor.{kind}": Parser._routing for kind in _ROUTING},
}
