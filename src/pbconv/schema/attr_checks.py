"""Whether an attr's value is one that its definition allows."""

from __future__ import annotations

from typing import Any

from pbconv.base import shapes
from pbconv.base.dtypes import DType
from pbconv.graph.attrs import FuncRef, ShapeAttr, Tensor, show
from pbconv.schema.opdefs import Attr

_CLASSES: dict[str, type] = {
    "string": str,
    "bool": bool,
    "int": int,
    "float": float,
    "type": DType,
    "shape": ShapeAttr,
    "tensor": Tensor,
    "func": FuncRef,
}


def attr_fault(attr: Attr, value: Any) -> tuple[str, str] | None:
    """The code and message of what is wrong with `value`, if anything is."""
    is_list = attr.type.startswith("list(")
    kind = attr.type[5:-1] if is_list else attr.type
    items = value if type(value) is tuple else (value,)
    if is_list != (type(value) is tuple) or (items and _kind_of(items[0]) != kind):
        return "attr-type", f"attr {attr.name} must be of type {attr.type}, but is {_typed(value)}"
    if attr.minimum is not None and (len(items) if is_list else value) < attr.minimum:
        least = f"have at least {attr.minimum} values" if is_list else f"be at least {attr.minimum}"
        return "attr-value", f"attr {attr.name} must {least}, but is {show(value)}"
    for item in items:
        if attr.allowed is not None and item not in attr.allowed:
            allowed = ", ".join(map(repr, attr.allowed))
            return "attr-value", f"attr {attr.name} is {show(value)}; allowed: {allowed}"
        if kind == "type" and item.kind == "bad":
            return "attr-value", f"attr {attr.name} is {item}, which is not a type of tensor"
        if kind == "shape" and not _is_shape(item.dims):
            return "attr-value", f"attr {attr.name} is {show(item)}, which is not a possible shape"
        if kind == "tensor" and (fault := item.fault()):
            return "bad-tensor", f"attr {attr.name} is a malformed tensor: {fault}"
    return None


def _is_shape(dims: shapes.Shape) -> bool:
    return dims is None or (len(dims) <= shapes.MAX_RANK and all((d or 0) >= 0 for d in dims))


_KINDS = {cls: kind for kind, cls in _CLASSES.items()}


def _kind_of(item: Any) -> str | None:
    return _KINDS.get(type(item)) or ("tensor" if isinstance(item, Tensor) else None)


def _typed(value: Any) -> str:
    kind = "list" if type(value) is tuple else _kind_of(value)
    return f"the {kind} {show(value)}" if kind else show(value)
