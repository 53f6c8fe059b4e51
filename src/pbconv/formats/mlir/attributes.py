"""Parsing types, attrs and locations, and the aliases that stand for them.

An attr becomes one of the values of `pbconv.graph.attrs`, a Type or a dict, or a Malformed if a
GraphDef has nothing like it.
"""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from pbconv.base import dtypes
from pbconv.formats.mlir import constants
from pbconv.formats.mlir.scanning import WORD, Scanner
from pbconv.formats.mlir.types import FunctionType, Type, named_element, read_sizes
from pbconv.formats.text.faults import Fault
from pbconv.graph import AttrParameter, FuncRef, Malformed, ShapeAttr, Tensor
from pbconv.graph.attrs import to_bytes

_ALIAS = re.compile(rb"[#!][\w$.-]+")
_SYMBOL = re.compile(rb"[\w$.]+")
_NUMBER = re.compile(rb"-?(?:0x[0-9A-Fa-f]+|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)")
_LINE_AND_COLUMN = re.compile(rb"\d+(?:\s*:\s*\d+)?(?:\s+to\s*\d*\s*:\s*\d+)?")
_RESOURCE = re.compile(rb'(?<![\w$.-])([\w$.-]+)"?: ?"0x([0-9A-Fa-f]*)"')
_MOST_EXPANSION = 100
"""How many times its own size a text may grow by its aliases."""


@dataclass(frozen=True)
class Location:
    name: str = ""
    alias: str = ""
    """In place of the name: an alias that is defined further on."""
    is_bare: bool = False
    """Whether it is only a name, as it no longer is once a compiler has moved its op."""


@dataclass(frozen=True)
class _Alias:
    value: Any
    size: int
    depth: int


class AttributeParser(Scanner):
    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self._aliases: dict[str, _Alias] = {}
        self._expanded = 0
        self._resources: dict[bytes, bytes] | None = None

    def define_alias(self) -> None:
        name = self.demand(_ALIAS, "an alias")[0].decode()
        self.need(b"=")
        start, expanded, self.deepest = self.at, self._expanded, 0
        value = self.type_or_function() if name.startswith("!") else self.attribute()
        if isinstance(value, Location):
            self._aliases[name] = _Alias(Location(self.name_at(value)), 0, 0)
        else:
            size = self.at - start + self._expanded - expanded
            self._aliases[name] = _Alias(value, size, self.deepest)

    def name_at(self, location: Location | None) -> str:
        if location and (alias := self._aliases.get(location.alias)):
            location = alias.value if isinstance(alias.value, Location) else None
        return location.name if location else ""

    def _aliased(self, name: str, at: int) -> Any:
        if name not in self._aliases:
            raise Fault(at, f"the alias {name} is not defined before this")
        alias = self._aliases[name]
        self.reach(self.depth + alias.depth)
        self._expand(alias.size, at)
        return alias.value

    def _expand(self, size: int, at: int) -> None:
        self._expanded += size
        if self._expanded > _MOST_EXPANSION * len(self.text):
            raise Fault(at, f"the aliases stand for over {_MOST_EXPANSION} times the text's size")

    def type(self) -> Type:
        at = self.at
        if isinstance(found := self.type_or_function(), FunctionType):
            raise Fault(at, "expected a tensor's type, but found a function's")
        return found

    def types(self) -> list[Type]:
        """One, or several with commas between them."""
        found = [self.type()]
        while self.skips(b","):
            found.append(self.type())
        return found

    def function_type(self) -> FunctionType:
        at = self.at
        if not isinstance(found := self.type_or_function(), FunctionType):
            raise Fault(at, "expected a type like (operands) -> results")
        return found

    def type_or_function(self) -> Type | FunctionType:
        at = self.at
        if self.skips(b"("):
            inputs = self.items(self.type, b")")
            self.need(b"->")
            with self.nested():
                results = self.items(self.type, b")") if self.skips(b"(") else [self.type()]
            return FunctionType(inputs, results)
        name = self.demand(_ALIAS if self.sees(b"!") else WORD, "a type")[0].decode()
        if not self.skips(b"<"):
            if name.startswith("!") and "." not in name:
                aliased: Type | FunctionType = self._aliased(name, at)
                return aliased
            return named_element(name)
        with self.nested():
            return self._parametric_type(name)

    def _parametric_type(self, name: str) -> Type:
        if name == "tensor":
            shape = read_sizes(self)
            element = self.type()
            if self.skips(b","):
                self.attribute()
            self.need(b">")
            return Type(element.element, element.dtype, shape, element.is_ref, element.held)
        if name == "complex":
            part = self.type()
            self.need(b">")
            return named_element(f"complex<{part.element}>")
        element = named_element(name)
        if element.dtype and element.dtype.kind == "handle":
            held = self.items(self.type, b">")
            return dataclasses.replace(element, held=held[0] if len(held) == 1 else None)
        self.skip_to_closing_angle()
        return Type(name)

    def dictionary(self, places: dict[str, int] | None = None) -> dict[str, Any]:
        """`places` is told where each entry starts."""
        found: dict[str, Any] = {}

        def entry() -> None:
            at = self.at
            if (name := self.name("an attr's name")) in found:
                raise Fault(at, f"attr {name} is given twice")
            found[name] = self.attribute() if self.skips(b"=") else True
            if places is not None:
                places[name] = at

        self.need(b"{")
        self.items(entry, b"}")
        return found

    def symbol(self) -> str:
        self.need(b"@")
        return self.string() if self.sees(b'"') else self.demand(_SYMBOL, "a name")[0].decode()

    def attribute(self) -> Any:
        at = self.at
        if self.sees(b'"'):
            text = self.string()
            if self.skips(b":"):
                self.type()
            return text
        if literal := self.take(_NUMBER):
            return self._number(literal[0], self.type() if self.skips(b":") else None, at)
        if self.skips(b"["):
            return tuple(self.items(self.attribute, b"]"))
        if self.sees(b"{"):
            return self.dictionary()
        if self.sees(b"@"):
            name = self.symbol()
            while self.skips(b"::"):
                name = self.symbol()
            return FuncRef(name)
        if self.sees(b"#"):
            return self._dialect_attribute()
        word = self.word()
        if word in (b"true", b"false", b"unit"):
            self.skips(word)
            return word != b"false"
        if word == b"loc":
            return self.location()
        if word == b"array":
            return self._array()
        if word in (b"dense", b"sparse", b"opaque", b"dense_resource"):
            return self._elements(word)
        if not word and not self.sees((b"!", b"(")):
            raise self.expected("an attr's value")
        return self.type_or_function()

    def _number(self, literal: bytes, declared: Type | None, at: int) -> Any:
        dtype = declared.dtype if declared else None
        if dtype is None or dtype.kind not in ("float", "int", "uint", "bool"):
            is_integer = b"x" in literal or literal.lstrip(b"-").isdigit()
            dtype = dtypes.INT64 if is_integer else dtypes.FLOAT64
        value = dtypes.in_numpy_type(constants.number(literal, dtype, at)).item()
        if type(value) is int and value >= 2**63:
            raise Fault(at, f"{value} is too large for an attr")
        return value

    def _array(self) -> tuple[Any, ...]:
        self.need(b"array")
        self.need(b"<")
        element = self.type()

        def item() -> Any:
            at = self.at
            literal = self.take(_NUMBER) or self.demand(WORD, "a number")
            return self._number(literal[0], element, at)

        self.skips(b":")
        return tuple(self.items(item, b">"))

    def _elements(self, kind: bytes) -> Tensor:
        at = self.at
        self.need(kind)
        self.need(b"<")
        literal = constants.read_literal(self)
        self.need(b":")
        declared = self.type()
        if kind == b"dense":
            return constants.dense(literal, declared, at)
        if kind == b"sparse":
            tensor = constants.sparse(literal, declared, at)
            self._expand(max(tensor.proto.ByteSize() - 2**16, 0), at)
            return tensor
        if kind == b"opaque" and literal.startswith(b'"tf"'):
            digits = literal.rpartition(b'"0x')[2].removesuffix(b'"')
            return constants.mangled(constants.from_hex(digits, at), at)
        if kind == b"opaque" or (blob := self._resource(literal)) is None:
            return constants.elided(declared, at)
        self._expand(len(blob), at)
        alignment_digits = 8
        return constants.from_bytes(constants.from_hex(blob[alignment_digits:], at), declared, at)

    def _resource(self, name: bytes) -> bytes | None:
        """The hex digits of a blob in the section that ends the text."""
        if self._resources is None:
            start = self.text.rfind(b"{-#")
            self._resources = dict(_RESOURCE.findall(self.text, start)) if start >= 0 else {}
        return self._resources.get(name.strip(b'"'))

    def _dialect_attribute(self) -> Any:
        at = self.at
        name = self.demand(_ALIAS, "an attr's value")[0].decode()
        if not self.skips(b"<"):
            return Malformed(f"a {name}") if "." in name else self._aliased(name, at)
        kind = re.sub(r"^#tf(_type)?\.", "", name)
        value: Any
        if name == "#tf_type" and self.skips_word(b"tensor_proto"):
            self.need(b":")
            digits = to_bytes(self.string()).removeprefix(b"0x")
            value = constants.mangled(constants.from_hex(digits, at), at)
        elif kind == "shape":
            value = ShapeAttr(read_sizes(self, is_alone=True))
        elif kind == "func":
            function = self.symbol() if self.sees(b"@") else self.string()
            self.need(b",")
            value = FuncRef(function, self.dictionary())
        elif kind == "placeholder":
            value = AttrParameter(self.string())
        else:
            value = Malformed(f"a {name}")
        if isinstance(value, Malformed):
            self.skip_to_closing_angle()
        else:
            self.need(b">")
        if self.skips(b":"):
            self.type()
        return value

    def location(self) -> Location | None:
        """The `loc(...)` at the cursor, if there is one."""
        if not self.skips_word(b"loc"):
            return None
        self.need(b"(")
        found = self._place()
        self.need(b")")
        return found

    def _place(self) -> Location:
        if self.sees(b"#"):
            return Location(alias=self.demand(_ALIAS, "an alias")[0].decode())
        if self.skips_word(b"unknown"):
            return Location()
        if self.skips_word(b"fused"):
            if self.skips(b"<"):
                self.skip_to_closing_angle()
            self.need(b"[")
            return self._first_named(self.items(self._place, b"]"))
        with self.nested():
            if self.skips_word(b"callsite"):
                self.need(b"(")
                callee = self._place()
                self.need(b"at")
                caller = self._place()
                self.need(b")")
                return self._first_named([callee, caller])
            if not self.sees(b'"'):
                raise self.expected("a location")
            name = self.string()
            if self.skips(b":"):
                self.demand(_LINE_AND_COLUMN, "a line and a column")
                return Location()
            if self.skips(b"("):
                self._place()
                self.need(b")")
        # TensorFlow writes "Op:" beside "node@function".
        return Location("" if name.endswith(":") else name.partition("@")[0], is_bare=True)

    def _first_named(self, places: list[Location]) -> Location:
        return Location(next(filter(None, map(self.name_at, places)), ""))
