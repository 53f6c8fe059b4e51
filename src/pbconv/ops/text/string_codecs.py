"""Between strings and numbers: printing, parsing, raw bytes and base64."""

from __future__ import annotations

import base64
import re
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Ranked, Shape
from pbconv.graph.attrs import show
from pbconv.kernel.registry import op
from pbconv.kernel.rules import same
from pbconv.ops.text.strings import check_text_size, each, quoted

_INTEGER = re.compile(rb"\s*([+-]?)0*([0-9]{1,20})\s*")
_DECIMAL = re.compile(
    rb"(?i)\s*([+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity|nan))"
    rb"(?:(?<=nan)\(\w*\))?\s*"
)
_HEXADECIMAL = re.compile(
    rb"(?i)\s*([+-]?0x(?:[0-9a-f]+(?:\.[0-9a-f]*)?|\.[0-9a-f]+)(?:p[+-]?\d+)?)\s*"
)
_BASE64_DIGITS = (string.ascii_letters + string.digits + "-_").encode()
_BASE64_END = re.compile(rb"(?:[\w-]{4}|[\w-]{2}(?:==)?|[\w-]{3}=?)?")


def _printed_shape(
    x: Shape, *, T: DType, precision: int, scientific: bool, shortest: bool, fill: str
) -> Shape:
    if scientific and shortest:
        raise PbconvError("attrs scientific and shortest must not both be set")
    if T is dtypes.STRING:
        return x
    if T.kind not in ("float", "complex"):
        if scientific or shortest:
            raise PbconvError(f"attrs scientific and shortest are for floats, not for {T}")
        if precision >= 0:
            raise PbconvError(f"attr precision is for floats, not for {T}")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise PbconvError(f"attr fill must be one of ' +-0#', but is {show(fill)}")
    return x


@op("AsString", shape=_printed_shape, widen=True)
def as_string(
    x: Array, *, T: DType, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> Array:
    if T is dtypes.VARIANT:
        raise UnsupportedError("printing a variant is not supported")
    if T is dtypes.BOOL:
        return each(lambda value: b"true" if value else b"false", x)
    check_text_size(x.size * (max(width, 0) + max(precision, 0)))
    field = str(width) if width > 0 else ""
    if T is dtypes.STRING:
        if width <= 0:
            return x
        pad = bytes.ljust if fill == "-" else bytes.rjust
        return each(lambda text: pad(text, width), x)
    digits = f".{precision}" if precision >= 0 else ""
    if T.is_integer:
        letter = "d"
    elif shortest:
        letter = "g"
    else:
        letter = "e" if scientific else "f"
    flag = "" if T.kind == "uint" and fill in " +" else fill
    finite, other = (f"%{f}{field}{digits}{letter}".encode() for f in (flag, flag.strip("0")))

    def printed(value: Any) -> Any:
        if value - value == 0:
            return finite % value
        if value != value and np.signbit(value):
            return (other % -np.inf).replace(b"inf", b"nan")
        return other % value

    if T.kind == "complex":
        return each(lambda z: b"(%s,%s)" % (printed(z.real), printed(z.imag)), x.astype(object))
    return each(printed, x.astype(object))


def _parse_integer(text: bytes, dtype: DType) -> int | None:
    if not (match := _INTEGER.fullmatch(text)) or (match[1] == b"-" and dtype.kind == "uint"):
        return None
    value, bounds = int(match[1] + match[2]), np.iinfo(dtype.numpy)
    return value if bounds.min <= value <= bounds.max else None


def _parse_float(text: bytes, dtype: DType) -> float | None:
    if match := _DECIMAL.fullmatch(text):
        return float(match[1])
    if match := _HEXADECIMAL.fullmatch(text):
        try:
            return float.fromhex(match[1].decode())
        except OverflowError:
            return -np.inf if match[1].startswith(b"-") else np.inf
    return None


@op("StringToNumber", shape=same)
def string_to_number(x: Array, *, out_type: DType) -> Array:
    parse: Callable[[bytes, DType], Any] = _parse_integer if out_type.is_integer else _parse_float

    def parsed(text: bytes) -> Any:
        if (value := parse(text, out_type)) is None:
            raise PbconvError(f"the string {quoted(text)} is not a number of type {out_type}")
        return value

    return each(parsed, x, out_type.numpy)


def _from_bytes(rows: list[bytes], dtype: DType, little_endian: bool) -> Array:
    values = np.frombuffer(b"".join(rows), np.uint8 if dtype is dtypes.BOOL else dtype.numpy)
    return values if little_endian == np.little_endian else values.byteswap()


def _decoded_shape(x: Ranked) -> Shape:
    return (*x, None)


@op("DecodeRaw", shape=_decoded_shape)
def decode_raw(x: Array, *, out_type: DType, little_endian: bool) -> Array:
    rows = x.ravel().tolist()
    size, *others = sorted(set(map(len, rows))) or [0]
    if others:
        raise PbconvError(
            f"the strings must be equally long, but have {size} and {others[0]} bytes"
        )
    count = shapes.divide(size, out_type.itemsize, "the length of the strings") or 0
    return _from_bytes(rows, out_type, little_endian).reshape(*x.shape, count)


def _padded_shape(x: Ranked, fixed_length: int | None, *, out_type: DType) -> Shape:
    if fixed_length is not None and fixed_length <= 0:
        raise PbconvError(f"fixed_length must be positive, but is {fixed_length}")
    return (*x, shapes.divide(fixed_length, out_type.itemsize, "fixed_length"))


@op("DecodePaddedRaw", shape=_padded_shape)
def decode_padded_raw(x: Array, length: int, *, out_type: DType, little_endian: bool) -> Array:
    rows = [text[:length].ljust(length, b"\0") for text in x.ravel()]
    return _from_bytes(rows, out_type, little_endian).reshape(*x.shape, length // out_type.itemsize)


@op("EncodeBase64", shape=same)
def encode_base64(x: Array, *, pad: bool) -> Array:
    return each(lambda text: base64.urlsafe_b64encode(text).rstrip(b"" if pad else b"="), x)


@op("DecodeBase64", shape=same)
def decode_base64(x: Array) -> Array:
    def decoded(text: bytes) -> bytes:
        end = max(len(text) - 1, 0) // 4 * 4
        if text[:end].translate(None, _BASE64_DIGITS) or not _BASE64_END.fullmatch(text, end):
            raise PbconvError(f"the string {quoted(text)} is not web-safe base64 (A-Z a-z 0-9 - _)")
        return base64.urlsafe_b64decode(text + b"==")

    return each(decoded, x)
