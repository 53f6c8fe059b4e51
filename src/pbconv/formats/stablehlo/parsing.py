"""A verified module's functions, parsed from the generic form that jaxlib prints."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from pbconv.base import dtypes, limits
from pbconv.base.collector import collector_paused
from pbconv.base.errors import UnsupportedError, printable
from pbconv.formats.mlir.operations import Operation, Parser, Region
from pbconv.formats.mlir.types import Type, scalar_of
from pbconv.formats.stablehlo.decoding import InvalidModule, generic_form
from pbconv.formats.text.faults import Fault, TooDeep

_PLAIN_TYPE = re.compile(rb"tensor<[\w?]*>")
_ENUM = re.compile(rb"#(?:stablehlo|mhlo|chlo)<\w+ (\w+)>")
_FIELDS = re.compile(rb"#(?:stablehlo|mhlo)\.(?:dot|gather|scatter)<([^>]*)>")
_FIELD = re.compile(r"(\w+) = (\[[^\]]*\]|\d+)")
_LAYOUTS = re.compile(rb"#(?:stablehlo|mhlo)\.conv<\[([^\]]*)\]x\[([^\]]*)\]->\[([^\]]*)\]>")


class _Parser(Parser):
    """An enum becomes its name, dimension numbers a dict, and a convolution's its three layouts."""

    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self._types: dict[bytes, Type] = {}

    def knows(self, op: str) -> bool:
        return True

    def type(self) -> Type:
        """Most of a module's text is the same few types."""
        plain = _PLAIN_TYPE.match(self.text, self.at)
        if plain and plain[0] in self._types:
            self.move(plain.end())
            return self._types[plain[0]]
        found = super().type()
        if plain:
            self._types[plain[0]] = found
        return scalar_of(dtypes.INT64) if found.element == "index" else found

    def _dialect_attribute(self) -> Any:
        if found := self.take(_ENUM):
            return found[1].decode()
        if found := self.take(_LAYOUTS):
            return tuple(layout.decode().split(", ") for layout in found.groups())
        if found := self.take(_FIELDS):
            fields = _FIELD.findall(found[1].decode())
            return {name: tuple(map(int, re.findall(r"\d+", value))) for name, value in fields}
        return super()._dialect_attribute()


@dataclass
class Module:
    attrs: dict[str, Any]
    functions: dict[str, Operation]
    """Those that have a body."""
    parser: Parser
    """Knows the names of the locations."""

    def body(self, function: str) -> Region:
        if function not in self.functions:
            raise InvalidModule(f"function {function} has no body")
        return self.functions[function].regions[0]


@collector_paused()
def read_module(module: bytes) -> Module:
    """`module` is bytecode or text."""
    parser = _Parser(generic_form(module))
    try:
        top = parser.module()
    except TooDeep as fault:
        raise limits.current().exceeded(
            "nesting_depth", f"in a StableHLO module, {fault}"
        ) from None
    except Fault as fault:
        raise UnsupportedError(printable(str(fault))) from None
    functions = {
        op.attrs["sym_name"]: op
        for op in top.regions[0].operations
        if op.name == "func.func" and op.regions[0].operations
    }
    return Module(top.attrs, functions, parser)
