"""Reading a GraphDef, MetaGraphDef or SavedModel, in text or binary."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from google.protobuf.message import DecodeError

from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import Limits, applied, current
from pbconv.formats import detect, foreign, wire
from pbconv.formats.detect import Kind
from pbconv.formats.files import read_bytes
from pbconv.proto.graph_pb2 import GraphDef

Encoding = Literal["text", "binary"]

_NOT_A_GRAPH = (
    "is not a GraphDef, MetaGraphDef or SavedModel, or is damaged; "
    "if it was ever copied as text, or through PowerShell's >, copy it again as binary"
)


@dataclass
class Document:
    message: Any
    kind: Kind
    encoding: Encoding
    path: Path | None
    """The file, also where a folder was named. None for stdin, bytes and messages."""
    name: str
    """What messages call it."""
    text: bytes | None = field(default=None, repr=False)
    """The text, kept only if it cannot be read again from `path`."""

    def graphs(self) -> list[GraphDef]:
        """The graphs within `message`. Only a SavedModel can have more than one."""
        if self.kind == "SavedModel":
            return [meta.graph_def for meta in self.message.meta_graphs]
        return [self.message if self.kind == "GraphDef" else self.message.graph_def]


def read_graph(source: Any, *, limits: Limits | None = None) -> GraphDef:
    """The GraphDef as stored, not validated. Of a SavedModel's graphs, the first.

    `source` is a file, a SavedModel's folder, `-` for stdin, bytes or a protobuf message.
    """
    with applied(limits):
        return read_document(source).graphs()[0]


def read_document(source: Any) -> Document:
    """Read what `read_graph` does, and keep all that is around the graph."""
    if isinstance(source, str | os.PathLike):
        document = _read_file(source)
    elif isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
        if len(data) > current().file_bytes:
            raise current().exceeded("file_bytes", f"the graph has {len(data):,} bytes")
        document = _read_data(data, None, "<bytes>")
    else:
        document = _copy_message(source)
    if not document.graphs():
        raise _refusal(document.name, "is a SavedModel without a graph; export it again")
    return document


def _read_file(source: str | os.PathLike[str]) -> Document:
    if os.fspath(source) == "-":
        return _read_data(read_bytes("-"), None, "<stdin>")
    if os.path.isdir(source):
        files = [Path(source, name) for name in detect.SAVED_MODEL_FILES]
        found = next(filter(os.path.exists, files), None)
        if not found:
            raise _refusal(source, "is a folder without a saved_model.pb; name a graph file")
        source = found
    return _read_data(read_bytes(source), Path(source), os.fspath(source))


def _copy_message(source: Any) -> Document:
    if not (kind := detect.message_kind(source)):
        hint = "; call its as_graph_def()" if hasattr(source, "as_graph_def") else ""
        raise PbconvError(
            "expected a path, bytes, or a GraphDef, MetaGraphDef or SavedModel message, "
            f"but got {type(source).__name__}{hint}"
        )
    try:
        message = _message_class(kind).FromString(source.SerializeToString())
    except Exception as error:  # Each protobuf runtime has its own for size and depth.
        raise PbconvError(printable(f"protobuf cannot copy the {kind}: {error}")) from None
    return Document(message, kind, "binary", None, f"<{kind}>")


def _read_data(data: bytes, path: Path | None, name: str) -> Document:
    text = detect.as_utf8(data)
    first = detect.first_field(text)
    if first not in detect.KIND_BY_FIELD:
        if found := _parse_binary(data):
            return Document(*found, "binary", path, name)
        if what := foreign.file_type(data) or foreign.file_type(text):
            raise _refusal(name, f"is {what}")
        if detect.skip_blank(text) == len(text):
            empty = "has only comments and white space" if text.strip() else "is empty"
            raise _refusal(name, f"{empty}; download or export the graph again")
        if not detect.is_text(text):
            raise _refusal(name, foreign.truncation(data) or _NOT_A_GRAPH)
    from pbconv.formats.text.reader import parse_text

    kind = detect.text_kind(first)
    try:
        message = parse_text(text, _message_class(kind), name)
    except PbconvError:
        if what := foreign.config_type(text):
            raise _refusal(name, f"is {what}") from None
        raise
    return Document(message, kind, "text", path, name, None if path and path.is_file() else text)


def _parse_binary(data: bytes) -> tuple[Any, Kind] | None:
    """Much parses as any message, so take the kind that leaves the least unexplained."""
    kinds = detect.binary_kinds(data)
    found = []
    for kind in kinds:
        try:
            message = _message_class(kind).FromString(data)
        except (DecodeError, UnicodeDecodeError):
            continue
        if not _holds_graph(message, kind):
            continue
        if len(kinds) == 1 or not (unknown := wire.unknown_bytes(message)):
            return message, kind
        found.append((unknown, message, kind))
    return min(found, key=lambda option: option[0])[1:] if found else None


def _holds_graph(message: Any, kind: Kind) -> bool:
    if kind == "SavedModel":
        return any(meta.HasField("graph_def") for meta in message.meta_graphs)
    if kind == "MetaGraphDef":
        return bool(message.HasField("graph_def")) and _holds_graph(message.graph_def, "GraphDef")
    if message.node:
        return any(node.name or node.op for node in message.node)
    names = [function.signature.name for function in message.library.function]
    names += [gradient.function_name for gradient in message.library.gradient]
    if names:
        return any(name and name.isprintable() for name in names)
    return bool(message.ListFields()) and not wire.unknown_bytes(message)


def _message_class(kind: Kind) -> Any:
    if kind == "GraphDef":
        return GraphDef
    from pbconv.proto import saved_model_pb2

    return getattr(saved_model_pb2, kind)


def _refusal(name: object, predicate: str) -> PbconvError:
    return PbconvError(printable(f"{name} {predicate}"))
