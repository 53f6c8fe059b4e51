"""The signatures of TensorFlow's ops: the only place that holds an attr's default."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.graph import FuncRef, ShapeAttr, Tensor
from pbconv.schema.foreign_ops import FOREIGN_OPS
from pbconv.schema.internal_ops import INTERNAL_OPS

Item = TypeVar("Item")
_OTHER_OPS = INTERNAL_OPS | FOREIGN_OPS


class Arg(NamedTuple):
    """An input or output: one tensor, or a list whose length an attr gives."""

    name: str
    dtype: DType | None = None
    type_attr: str = ""
    number_attr: str = ""
    type_list_attr: str = ""
    is_ref: bool = False

    @property
    def is_list(self) -> bool:
        return bool(self.number_attr or self.type_list_attr)

    def length(self, attrs: Mapping[str, Any]) -> int | None:
        """How many tensors this is, if `attrs` say."""
        if self.number_attr:
            number = attrs.get(self.number_attr)
            return number if type(number) is int and number >= 0 else None
        if self.type_list_attr:
            types = attrs.get(self.type_list_attr)
            return len(types) if type(types) is tuple else None
        return 1


class Attr(NamedTuple):
    name: str
    type: str
    default: Any = None
    minimum: int | None = None
    allowed: tuple[Any, ...] | None = None


@dataclass(eq=False)
class OpDef:
    name: str
    inputs: tuple[Arg, ...] = ()
    outputs: tuple[Arg, ...] = ()
    attrs: Mapping[str, Attr] = field(default_factory=dict)
    stateful: bool = False
    retired: int = 0
    """The producer version from which TensorFlow refuses the op, or 0."""
    is_open: bool = False
    """Set for a user's op, whose inputs and attrs are not declared and so not checked."""

    def __post_init__(self) -> None:
        self.defaults = {a.name: a.default for a in self.attrs.values() if a.default is not None}
        self.takes_lists = any(arg.is_list for arg in self.inputs)
        self.gives_one = len(self.outputs) == 1 and not self.outputs[0].is_list


def group(args: Sequence[Arg], attrs: Mapping[str, Any], flat: Sequence[Item]) -> list[Any]:
    """Deal a node's flat inputs or outputs to `args`: a list for a list arg, else one item."""
    grouped: list[Any] = []
    start = 0
    for arg in args:
        length = arg.length(attrs) or 0
        grouped.append(list(flat[start : start + length]) if arg.is_list else flat[start])
        start += length
    return grouped


def spread(args: Sequence[Arg], attrs: Mapping[str, Any]) -> list[Arg]:
    """The arg of each of a node's flat inputs or outputs."""
    return [arg for arg in args for _ in range(arg.length(attrs) or 0)]


_parsed: dict[str, OpDef] = {}


def find(op: str) -> OpDef | None:
    if found := _parsed.get(op):
        return found
    if op in _rows():
        _parsed[op] = _parse(op, json.loads(_rows()[op]))
    elif op in _OTHER_OPS:
        _parsed[op] = _parse(op, _OTHER_OPS[op])
    return _parsed.get(op)


def get(op: str) -> OpDef:
    """The signature of an op that is known to have one."""
    return _parsed.get(op) or find(op) or _parsed[op]


def define(op_def: OpDef) -> None:
    """Add the signature of an op that TensorFlow does not have."""
    _parsed[op_def.name] = op_def


def check_names(ops: Iterable[str], user: str) -> None:
    """Refuse a misspelt op where a rule, a pattern or a table is defined."""
    for op in ops:
        if op not in _rows() and op not in _OTHER_OPS:
            raise LookupError(f"{user} names the op {op!r}, which does not exist")


def is_attr(name: str) -> bool:
    """Whether any of TensorFlow's ops has such an attr."""
    return any(f'"{name}"' in row and name in get(op).attrs for op, row in _rows().items())


def names() -> list[str]:
    """The ops that TensorFlow has."""
    return list(_rows())


@cache
def _rows() -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), "opdefs.tsv"), encoding="utf-8") as rows:
        return dict(row.split("\t") for row in rows)


def _parse(name: str, spec: dict[str, Any]) -> OpDef:
    inputs, outputs = (
        tuple(Arg(**arg | {"dtype": dtypes.BY_NAME.get(arg.get("dtype"))}) for arg in args)
        for args in (spec.get("inputs", ()), spec.get("outputs", ()))
    )
    attrs = {attr["name"]: _parse_attr(attr) for attr in spec.get("attrs", ())}
    return OpDef(name, inputs, outputs, attrs, spec.get("stateful", False), spec.get("retired", 0))


def _parse_attr(spec: dict[str, Any]) -> Attr:
    kind = spec["type"].removeprefix("list(").removesuffix(")")
    default = allowed = None
    if "default" in spec and kind == spec["type"]:
        default = _parse_value(kind, spec["default"])
    elif "default" in spec:
        default = tuple(_parse_value(kind, item) for item in spec["default"])
    if "allowed" in spec:
        allowed = tuple(_parse_value(kind, item) for item in spec["allowed"])
    return Attr(spec["name"], spec["type"], default, spec.get("minimum"), allowed)


def _parse_value(kind: str, value: Any) -> Any:
    if kind == "type":
        return dtypes.BY_NAME.get(value) or dtypes.from_enum(0)
    if kind == "shape":
        return ShapeAttr(None if value is None else tuple(value))
    if kind == "func":
        return FuncRef(value)
    if kind == "tensor":
        return Tensor(np.array(value[1], dtypes.BY_NAME[value[0]].numpy))
    return value
