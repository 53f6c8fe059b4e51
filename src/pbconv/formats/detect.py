"""What a file holds, told from its content."""

from __future__ import annotations

import codecs
import json
import os
import re
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from pbconv.formats import wire

Kind = Literal["GraphDef", "MetaGraphDef", "SavedModel"]

_TOP_FIELDS: dict[Kind, str] = {
    "GraphDef": "node library version versions debug_info",
    "MetaGraphDef": "meta_info_def graph_def saver_def collection_def signature_def "
    "asset_file_def object_graph_def",
    "SavedModel": "saved_model_schema_version meta_graphs",
}
KIND_BY_FIELD = {name: kind for kind, names in _TOP_FIELDS.items() for name in names.split()}

HEAD = 2**16
"""How much of a file is searched for clues."""
TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
"""How a checkpoint's index ends, and a V1 checkpoint too."""
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
# Bounded, because the regex engine keeps a record for every repetition of a group.
_COMMENTS = re.compile(rb"\s*(?:#[^\r\n]*\s*){0,1000}")
_PACKED = re.compile(rb"(?s)PK\x03\x04|\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|.{257}ustar(\x0000|  \x00)")
_MLIR_COMMENTS = re.compile(rb"\s*(?://[^\r\n]*\s*){0,1000}")
_MLIR_START = re.compile(
    rb'"(builtin\.module|func\.func)"|(builtin\.)?module\s*([{@]|attributes\b)'
    rb"|(func\.)?func\s+(@|private|public|nested)|[#!][\w$.-]+\s*="
)
_EVENT_LOG = re.compile(rb"(?s)..\0{6}.{4}\x09.{8}\x1a.brain\.Event")


def decoded(data: bytes) -> str:
    """Text in UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    return data.decode(json.detect_encoding(data))


def as_utf8(data: bytes) -> bytes:
    """Text for the parser. UTF-8 is not decoded, since a bytes field may hold any byte."""
    if json.detect_encoding(data).startswith("utf-8"):
        return data.removeprefix(codecs.BOM_UTF8)
    return decoded(data).encode()


def is_packed(head: bytes) -> bool:
    """Whether a file that starts so is an archive, or is compressed."""
    return _PACKED.match(head) is not None


def may_be_checkpoint(path: Path) -> bool:
    """Whether the plain file at `path` is one of a checkpoint's, other than its graph."""
    if path.name == "checkpoint" or path.suffix.startswith((".index", ".data-")):
        return True
    return is_table(path)


def is_table(path: Path) -> bool:
    """Whether it is a checkpoint's index, or a V1 checkpoint."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            file.seek(-len(TABLE_MAGIC), os.SEEK_END)
            return file.read() == TABLE_MAGIC
    except OSError:
        return False


def is_event_log(head: bytes) -> bool:
    return _EVENT_LOG.match(head) is not None


def is_tfjs(text: bytes) -> bool:
    head = text[:HEAD]
    has_key = b'"modelTopology"' in head or b'"weightsManifest"' in head
    return has_key and head.lstrip().startswith(b"{")


def is_mlir(text: bytes) -> bool:
    """By what follows the comments. An alias starts with # as a comment of text format does."""
    at = 0
    while (comments := _MLIR_COMMENTS.match(text, at)) and comments.end() > at:
        at = comments.end()
    return _MLIR_START.match(text, at) is not None and is_text(text)


def skip_blank(text: bytes, at: int = 0) -> int:
    """The offset of the next byte that is neither white space nor in a comment."""
    while (match := _COMMENTS.match(text, at)) and match.end() > at:
        at = match.end()
    return at


def first_field(text: bytes) -> str:
    """The name of the field that text format begins with, or nothing."""
    name = re.compile(rb"[A-Za-z_]\w{0,200}").match(text, skip_blank(text))
    if not name:
        return ""
    after = skip_blank(text, name.end())
    return name[0].decode() if text[after : after + 1] in b":{<[" else ""


def text_kind(first: str) -> Kind:
    """What text that begins with this field is, or is meant to be if the field is misspelt."""
    if first not in KIND_BY_FIELD:
        import difflib

        first = next(iter(difflib.get_close_matches(first, KIND_BY_FIELD, cutoff=0.8)), "node")
    return KIND_BY_FIELD[first]


def message_kind(message: Any) -> Kind | None:
    """The kind of a message object, be it pbconv's or TensorFlow's."""
    name = getattr(getattr(type(message), "DESCRIPTOR", None), "name", None)
    return next((kind for kind in _TOP_FIELDS if kind == name), None)


def is_text(data: bytes) -> bool:
    return not re.search(rb"[\x00-\x08\x0e-\x1f]", data[:HEAD])


def binary_kinds(data: bytes) -> list[Kind]:
    """What the outermost fields allow `data` to be, the likeliest first."""
    fields = [record[:2] for record in islice(wire.records(data), 8)]
    if (1, wire.VARINT) in fields:
        return ["SavedModel"]
    if fields.count((1, wire.SIZED)) > 1:
        return ["GraphDef"]
    if (1, wire.SIZED) in fields:
        return ["GraphDef", "MetaGraphDef"]
    return ["GraphDef", "MetaGraphDef", "SavedModel"]
