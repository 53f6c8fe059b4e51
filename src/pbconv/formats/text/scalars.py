"""Numbers, booleans and enums: from a word of text to its wire bytes."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

from google.protobuf.descriptor import FieldDescriptor as Type

from pbconv.base.errors import did_you_mean
from pbconv.formats import wire

Encoder = Callable[[bytes], bytes]


class BadWord(Exception):
    def __init__(self, wanted: str, hint: str = "") -> None:
        self.wanted, self.hint = wanted, hint


DECIMAL = rb"(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_FLOAT = re.compile(rb"([-+]?%b)[fF]?|[-+]?(?i:inf|infinity|nan)" % DECIMAL)
_INTEGER = re.compile(rb"[-+]?(?:(0[xX][0-9a-fA-F]+)|(0[0-7]*)|[1-9]\d{0,30})")
_BOOLEANS = {b"true": 1, b"True": 1, b"t": 1, b"false": 0, b"False": 0, b"f": 0}


def codec(field: Any) -> tuple[int, Encoder]:
    """The wire type of a field that is neither a message nor a string, and its encoder."""
    if field.enum_type:
        numbers = {value.name.encode(): value.number for value in field.enum_type.values}
        return wire.VARINT, partial(_enum, field.enum_type.name, numbers)
    return _CODECS[field.type]


def _integer(word: bytes, bits: int, signed: bool) -> int:
    match = _INTEGER.fullmatch(word)
    if not match and not re.fullmatch(rb"[-+]?[1-9]\d*", word):
        raise BadWord("an integer")
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    if match:
        base = 16 if match[1] else 8 if match[2] else 10
        value = int(word, base)
        if low <= value <= high:
            return value
    raise BadWord(f"an integer from {low} to {high}")


def _varint(bits: int, signed: bool, word: bytes) -> bytes:
    return wire.varint(_integer(word, bits, signed) % 2**64)


def _zigzag(bits: int, word: bytes) -> bytes:
    value = _integer(word, bits, True)
    return wire.varint(value << 1 ^ value >> bits - 1)


def _fixed(bits: int, signed: bool, word: bytes) -> bytes:
    return _integer(word, bits, signed).to_bytes(bits // 8, "little", signed=signed)


def _float(layout: str, word: bytes) -> bytes:
    match = _FLOAT.fullmatch(word)
    if not match:
        raise BadWord("a decimal number, inf or nan")
    value = float(match[1] or word)
    try:
        return struct.pack(layout, value)
    except OverflowError:
        return struct.pack(layout, math.copysign(math.inf, value))


def _boolean(word: bytes) -> bytes:
    try:
        return wire.varint(_BOOLEANS[word] if word in _BOOLEANS else _integer(word, 1, False))
    except BadWord:
        raise BadWord("true or false") from None


def _enum(name: str, numbers: dict[bytes, int], word: bytes) -> bytes:
    if word in numbers:
        return wire.varint(numbers[word])
    if _INTEGER.fullmatch(word):
        return _varint(32, True, word)
    names = [known.decode() for known in numbers]
    raise BadWord(f"a {name}, such as {names[1]}", did_you_mean(word.decode().upper(), names))


_CODECS: dict[int, tuple[int, Encoder]] = {
    Type.TYPE_BOOL: (wire.VARINT, _boolean),
    Type.TYPE_DOUBLE: (wire.FIXED64, partial(_float, "<d")),
    Type.TYPE_FIXED32: (wire.FIXED32, partial(_fixed, 32, False)),
    Type.TYPE_FIXED64: (wire.FIXED64, partial(_fixed, 64, False)),
    Type.TYPE_FLOAT: (wire.FIXED32, partial(_float, "<f")),
    Type.TYPE_INT32: (wire.VARINT, partial(_varint, 32, True)),
    Type.TYPE_INT64: (wire.VARINT, partial(_varint, 64, True)),
    Type.TYPE_SINT64: (wire.VARINT, partial(_zigzag, 64)),
    Type.TYPE_UINT32: (wire.VARINT, partial(_varint, 32, False)),
    Type.TYPE_UINT64: (wire.VARINT, partial(_varint, 64, False)),
}
