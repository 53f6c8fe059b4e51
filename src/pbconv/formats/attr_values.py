"""AttrValue to and from the plain values of `pbconv.graph.attrs`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from pbconv.base import dtypes
from pbconv.base.dtypes import DType
from pbconv.formats.tensors import StoredTensor, decode_shape, encode_shape, encode_tensor
from pbconv.graph.attrs import (
    NO_VALUE,
    AttrParameter,
    FuncRef,
    Malformed,
    ShapeAttr,
    Tensor,
    to_bytes,
    to_text,
)
from pbconv.proto.graph_pb2 import AttrValue


def decode_attrs(protos: Mapping[str, AttrValue]) -> dict[str, Any]:
    return {name: decode_attr(protos[name]) for name in sorted(protos)}


def decode_attr(proto: AttrValue) -> Any:
    field = proto.WhichOneof("value")
    return _DECODERS[field](getattr(proto, field)) if field else NO_VALUE


def _decode_list(proto: AttrValue.ListValue) -> Any:
    fields = proto.ListFields()
    if len(fields) > 1:
        return Malformed("a list of mixed types")
    return tuple(map(_DECODERS[fields[0][0].name], fields[0][1])) if fields else ()


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "s": to_text,
    "i": int,
    "f": float,
    "b": bool,
    "type": dtypes.from_enum,
    "shape": lambda proto: ShapeAttr(decode_shape(proto)),
    "tensor": StoredTensor,
    "list": _decode_list,
    "func": lambda proto: FuncRef(proto.name, decode_attrs(proto.attr)),
    "placeholder": AttrParameter,
}


def encode_attr(value: Any, proto: AttrValue) -> None:
    if isinstance(value, Malformed):
        return
    if isinstance(value, AttrParameter):
        proto.placeholder = value.name
    elif not isinstance(value, tuple):
        field, scalar = _field_for(value)
        if scalar is None:
            _fill_message(value, getattr(proto, field))
        else:
            setattr(proto, field, scalar)
    else:
        proto.list.SetInParent()
        for item in value:
            field, scalar = _field_for(item)
            if scalar is None:
                _fill_message(item, getattr(proto.list, field).add())
            else:
                getattr(proto.list, field).append(scalar)


def _field_for(value: Any) -> tuple[str, Any]:
    """The field that holds `value`, and what to store there unless it is a message."""
    if isinstance(value, str):
        return "s", to_bytes(value)
    if isinstance(value, DType):
        return "type", value.enum
    if isinstance(value, Tensor):
        return "tensor", None
    if isinstance(value, ShapeAttr | FuncRef):
        return "shape" if isinstance(value, ShapeAttr) else "func", None
    return {bool: "b", int: "i", float: "f"}[type(value)], value


def _fill_message(value: Tensor | ShapeAttr | FuncRef, proto: Any) -> None:
    if isinstance(value, Tensor):
        encode_tensor(value, proto)
    elif isinstance(value, ShapeAttr):
        encode_shape(value.dims, proto)
    else:
        proto.SetInParent()
        proto.name = value.name
        for name, item in value.attrs.items():
            encode_attr(item, proto.attr[name])
