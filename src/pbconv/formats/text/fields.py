"""What the parser needs to know of each field, taken from the compiled schemas."""

from __future__ import annotations

import importlib
from functools import cache, lru_cache
from typing import Any

from google.protobuf import descriptor_pool

from pbconv.formats import wire
from pbconv.formats.text import scalars

_EXPANDABLE = {
    "tensorflow": ("pbconv", ("pbconv.proto.saved_model_pb2", "pbconv.proto.example_pb2")),
    "google": ("google", ("google.protobuf.any_pb2", "google.protobuf.wrappers_pb2")),
}


class Field:
    def __init__(self, descriptor: Any) -> None:
        self.descriptor = descriptor
        self.name: str = descriptor.name
        self.message = descriptor.message_type
        self.repeated = _is_repeated(descriptor)
        self.is_utf8 = descriptor.type == descriptor.TYPE_STRING
        self.is_string = self.is_utf8 or descriptor.type == descriptor.TYPE_BYTES
        sized = self.message or self.is_string
        self.wire_type, encode = (wire.SIZED, bytes) if sized else scalars.codec(descriptor)
        self.tag = tag = wire.varint(descriptor.number << 3 | self.wire_type)
        self.word_record = lru_cache(256)(lambda word: tag + encode(word))
        oneof = descriptor.containing_oneof
        self.bit = 0 if self.repeated else 1 << (oneof.fields[0] if oneof else descriptor).index
        """Marks the field as set. The members of a oneof share one."""
        width = {wire.FIXED32: 4, wire.FIXED64: 8}.get(self.wire_type, 1)
        self.unset_record = None if descriptor.has_presence else tag + bytes(width)
        """Both stock parsers take this record for no value, and so let another follow."""

    def sized_record(self, payload: bytes | bytearray) -> bytes:
        return self.tag + wire.varint(len(payload)) + payload


@cache
def fields_of(message: Any) -> dict[bytes, Field]:
    """A message descriptor's fields by name."""
    return {field.name.encode(): Field(field) for field in message.fields}


def expanded_type(name: str) -> Any:
    """The descriptor for a type that an `Any` names, or None."""
    package, _, rest = name.partition(".")
    if package not in _EXPANDABLE:
        return None
    ours, modules = _EXPANDABLE[package]
    files = {importlib.import_module(module).DESCRIPTOR.name for module in modules}
    try:
        found = descriptor_pool.Default().FindMessageTypeByName(f"{ours}.{rest}")
    except KeyError:
        return None
    return found if ours == "pbconv" or found.file.name in files else None


def _is_repeated(descriptor: Any) -> bool:
    if hasattr(descriptor, "is_repeated"):  # It replaces `label` in protobuf 6.
        return bool(descriptor.is_repeated)
    return bool(descriptor.label == descriptor.LABEL_REPEATED)
