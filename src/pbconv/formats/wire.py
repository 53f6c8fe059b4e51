"""The little of protobuf's wire format that its runtime does not expose."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.message import Message

from pbconv.base.errors import PbconvError

VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5
_WIDTHS = {FIXED64: 8, FIXED32: 4}
_ONE_BYTE = [bytes([value]) for value in range(128)]


class Record(NamedTuple):
    number: int
    wire_type: int
    start: int
    """Where the value is, after any length."""
    end: int
    """Past the end of the data, if that was cut short."""


def varint(value: int) -> bytes:
    """`value` must not be negative."""
    if value < 128:
        return _ONE_BYTE[value]
    groups = []
    while value > 127:
        groups.append(value & 127 | 128)
        value >>= 7
    return bytes([*groups, value])


def field_head(number: int, length: int) -> bytes:
    """The tag and the length that come before a field's bytes."""
    return varint(number << 3 | 2) + varint(length)


def read_varints(data: bytes | memoryview, at: int, count: int) -> tuple[list[int], int]:
    """The `count` numbers that start at `at`, and where they end."""
    values = []
    for _ in range(count):
        value, end = _scan_varint(data, at)
        if end > len(data) or data[end - 1] > 127:
            raise PbconvError(f"the number at byte {at} is cut off or too long")
        values.append(value)
        at = end
    return values, at


def records(data: bytes) -> Iterator[Record]:
    """The outermost fields of a serialized message, for as long as they make sense."""
    at = 0
    while at < len(data):
        tag, at = _scan_varint(data, at)
        number, wire_type = divmod(tag, 8)
        if not number or wire_type not in (VARINT, SIZED, *_WIDTHS):
            return
        start = at
        if wire_type == SIZED:
            size, start = _scan_varint(data, at)
            at = start + size
        elif wire_type == VARINT:
            _, at = _scan_varint(data, at)
        else:
            at += _WIDTHS[wire_type]
        yield Record(number, wire_type, start, at)


def payloads(data: bytes, *numbers: int) -> list[bytes]:
    """The strings or messages that these field numbers lead to, each within the one before."""
    found = [data]
    for number in numbers:
        found = [
            outer[record.start : record.end]
            for outer in found
            for record in records(outer)
            if (record.number, record.wire_type) == (number, SIZED)
        ]
    return found


def unknown_bytes(message: Message) -> int:
    """The size of the fields, at any depth, that the schemas lack."""
    known = type(message)()
    known.CopyFrom(message)
    known.DiscardUnknownFields()
    return message.ByteSize() - known.ByteSize()


def _scan_varint(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """One that does not end is taken to be ten bytes long."""
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    return value, at + 10
