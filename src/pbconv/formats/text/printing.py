"""From a message to text, by protobuf's own printer, a node at a time."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pool, text_format, unknown_fields

from pbconv.formats import wire

_HOLDS_NODES = ("meta_graphs", "graph_def", "library", "function")
_NODES = ("node", "node_def")
_NAN = re.compile(r"(?<=: )nan$", re.MULTILINE)
_MOST_NAMED = 5


class Printout:
    """A message's text, in pieces. Once they are all made, `losses` says what text cannot hold."""

    def __init__(self, message: Any) -> None:
        self._parts = list(_split(message, 0))
        # With an empty pool no Any is expanded, whatever else the process has imported.
        self._pool = descriptor_pool.DescriptorPool()
        self._changed_nans = 0
        self._message = message

    def __len__(self) -> int:
        return len(self._parts)

    def __iter__(self) -> Iterator[bytes]:
        for part in self._parts:
            yield (part if isinstance(part, str) else self._print(*part)).encode()

    def losses(self) -> list[str]:
        found = []
        if size := wire.unknown_bytes(self._message):
            found.append(
                f"text cannot hold the fields that pbconv's schemas lack, so {size:,} bytes are "
                f"dropped ({_unknown_fields(self._message)}); binary keeps them"
            )
        if self._changed_nans:
            found.append(
                f"text cannot hold a NaN's payload bits, so {self._changed_nans:,} of the NaNs "
                "become plain ones; binary keeps them"
            )
        return found

    def _print(self, message: Any, indent: int) -> str:
        text = text_format.MessageToString(
            message, as_utf8=True, indent=indent, descriptor_pool=self._pool
        )
        if ": nan\n" not in text:
            return text
        # The printer drops a NaN's sign, which every parser can read.
        nans = [v for v in _values(message) if isinstance(v, float) and math.isnan(v)]
        plain = struct.pack("d", abs(math.nan))
        self._changed_nans += sum(struct.pack("d", abs(nan)) != plain for nan in nans)
        signs = (math.copysign(1, nan) for nan in nans)
        return _NAN.sub(lambda _: "nan" if next(signs) > 0 else "-nan", text)


def _split(message: Any, indent: int) -> Iterator[str | tuple[Any, int]]:
    """The lines around the nodes, and the messages whose fields are to be printed between them."""
    margin = " " * indent
    for field, value in message.ListFields():
        if field.name not in _HOLDS_NODES + _NODES:
            yield type(message)(**{field.name: value}), indent
            continue
        for item in _items(value):
            yield f"{margin}{field.name} {{\n"
            yield from [(item, indent + 2)] if field.name in _NODES else _split(item, indent + 2)
            yield f"{margin}}}\n"


def _items(value: Any) -> Sequence[Any]:
    if isinstance(value, Mapping):
        return [value[key] for key in sorted(value)]
    return value if isinstance(value, Sequence) and not isinstance(value, str | bytes) else [value]


def _values(message: Any) -> Iterator[Any]:
    """The message and everything in it, in the order of printing."""
    pending = [message]
    while pending:
        value = pending.pop()
        yield value
        if hasattr(value, "ListFields"):
            pending += reversed([item for _, held in value.ListFields() for item in _items(held)])


def _unknown_fields(message: Any) -> str:
    names = {
        f"field {field.field_number} of {value.DESCRIPTOR.name}": None
        for value in _values(message)
        if hasattr(value, "ListFields")
        for field in unknown_fields.UnknownFieldSet(value)  # type: ignore[attr-defined]
    }
    return ", ".join(list(names)[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
