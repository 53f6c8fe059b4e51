"""The value of a scalar field: one, a list, or a long run of lines."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Type

from pbconv.formats import wire
from pbconv.formats.detect import skip_blank
from pbconv.formats.text.faults import Fault, expected
from pbconv.formats.text.fields import Field
from pbconv.formats.text.scalars import DECIMAL, BadWord
from pbconv.formats.text.strings import QUOTES, read_string

_WORD = re.compile(rb"[\w.+-]*")
_FLOAT_LAYOUTS = {Type.TYPE_FLOAT: "<f4", Type.TYPE_DOUBLE: "<f8"}


def read_values(field: Field, text: bytes, at: int, out: bytearray) -> int:
    """Append the records for the value or list at `at`, and give the offset after it."""
    if not (field.repeated and text.startswith(b"[", at)):
        return _read_value(field, text, at, out)
    at = skip_blank(text, at + 1)
    if text.startswith(b"]", at):
        return at + 1
    while True:
        at = skip_blank(text, _read_run(field, text, at, out, in_list=True))
        at = skip_blank(text, _read_value(field, text, at, out))
        if text.startswith(b"]", at):
            return at + 1
        if not text.startswith(b",", at):
            raise expected("',' or ']'", text, at)
        at += 1


def read_repeats(field: Field, text: bytes, at: int, out: bytearray) -> int:
    """Append the records of as many further `name: number` as can be read in bulk."""
    return _read_run(field, text, at, out, in_list=False)


def _read_value(field: Field, text: bytes, at: int, out: bytearray) -> int:
    if field.is_string:
        if not text.startswith(QUOTES, at):
            raise expected(f"a quoted string for {field.name}", text, at)
        value, end = read_string(text, at)
        if field.is_utf8:
            try:
                value.decode()
            except UnicodeDecodeError:
                raise Fault(at, f"{field.name} must be UTF-8, and this string is not") from None
        out += field.tag + wire.varint(len(value))
        out += value
        return end
    sign = b"-" if text.startswith(b"-", at) else b""
    word = _WORD.match(text, skip_blank(text, at + len(sign)))
    assert word
    try:
        out += field.word_record(sign + word[0])
    except BadWord as bad:
        fault = expected(f"{bad.wanted} for {field.name}", text, at if word[0] else word.start())
        raise Fault(fault.at, f"{fault}{bad.hint}", _in_other_case(field, sign + word[0])) from None
    return word.end()


def _in_other_case(field: Field, word: bytes) -> bytes:
    for other in (word.upper(), word.lower()):
        with suppress(BadWord):
            field.word_record(other)
            return other
    return b""


def _read_run(field: Field, text: bytes, at: int, out: bytearray, *, in_list: bool) -> int:
    if field.is_string:
        return at
    layout = _FLOAT_LAYOUTS.get(field.descriptor.type)
    pattern = _run_pattern(b"" if in_list else field.name.encode(), bool(layout))
    while run := pattern.match(text, at):
        words = run[0].replace(b",", b" ").split() if in_list else run[0].split()[1::2]
        if layout:
            with np.errstate(over="ignore"):
                packed = np.array(list(map(float, words))).astype(layout).tobytes()
            out += wire.varint(field.descriptor.number << 3 | wire.SIZED)
            out += wire.varint(len(packed)) + packed
        else:
            try:
                out += b"".join(map(field.word_record, words))
            except BadWord:  # Reading them one by one will say where.
                return at
        at = run.end()
    return at


@cache
def _run_pattern(name: bytes, is_float: bool) -> re.Pattern[bytes]:
    number = rb"-?" + (DECIMAL if is_float else rb"\w+")
    item = rb"\s+%b: %b(?=\s)" % (name, number) if name else rb"\s*%b," % number
    return re.compile(rb"(?:%b){4,1024}" % item)
