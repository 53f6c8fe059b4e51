"""Types and attr values, as MLIR's `tf` dialect spells them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from google.protobuf import text_format

from pbconv.base.dtypes import DType
from pbconv.base.errors import UnsupportedError
from pbconv.formats.mlir.types import element_type, spelt_sizes, tensor_type
from pbconv.formats.tensors import encode_tensor, repeat_last
from pbconv.graph import FuncRef, ShapeAttr, Tensor
from pbconv.graph.attrs import to_bytes
from pbconv.proto.tensor_pb2 import TensorProto

__all__ = ["attr", "element_type", "identifier", "string", "tensor_type"]

_MOST_SPELT_OUT = 100


def string(text: str | bytes) -> str:
    data = to_bytes(text) if isinstance(text, str) else text
    return '"' + re.sub(rb'[^ -~]|["\\]', lambda m: b"\\%02X" % m[0][0], data).decode() + '"'


def identifier(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.$]*", name) else string(name)


def attr(value: Any, symbol: Callable[[FuncRef], str], in_list: bool = False) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(attr(item, symbol, True) for item in value)}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value) if in_list else f"{value} : i64"
    if isinstance(value, float):
        return f"{_float(np.float32(value))} : f32"
    if isinstance(value, DType):
        return element_type(value)
    if isinstance(value, ShapeAttr):
        return f"#tf_type.shape<{'x'.join(spelt_sizes(value.dims))}>"
    if isinstance(value, Tensor):
        return f"{_elements(value)} : {tensor_type(element_type(value.dtype), value.shape)}"
    return symbol(value) if isinstance(value, FuncRef) else string(value)


def _float(value: Any) -> str:
    if not np.isfinite(value):
        return f"0x{int(value.view(f'u{value.itemsize}')):0{2 * value.itemsize}X}"
    wide = value if isinstance(value, np.floating) else np.float32(value)
    return np.format_float_scientific(wide, trim="0")


def _elements(tensor: Tensor) -> str:
    dtype, count = tensor.dtype, math.prod(tensor.shape)
    if dtype.kind == "handle":
        raise UnsupportedError(f"a constant of type {dtype} cannot be written in MLIR")
    if dtype.kind == "quantized":
        encode_tensor(tensor, proto := TensorProto())
        text = "tftensor$" + text_format.MessageToString(proto, as_one_line=True)
        return f'#tf_type<tensor_proto : "0x{text.encode().hex().upper()}">'
    spell = _SPELLINGS[dtype.kind]
    if not count:
        return "dense<>"
    if len(stored := tensor.stored_values()) <= 1:
        return f"dense<{spell(repeat_last(stored, 1)[0])}>"
    values = tensor.array()
    if count > _MOST_SPELT_OUT and dtype.kind not in ("string", "bool"):
        return f'dense<"0x{values.tobytes().hex().upper()}">'
    items = list(map(spell, values.ravel()))
    for size in reversed(tensor.shape):
        items = [f"[{', '.join(items[at : at + size])}]" for at in range(0, len(items), size)]
    return f"dense<{items[0]}>"


_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "float": _float,
    "complex": lambda value: f"({_float(value.real)}, {_float(value.imag)})",
    "int": str,
    "uint": str,
    "bool": lambda value: "true" if value else "false",
    "string": string,
}
