"""Reading a graph, in whatever form it comes, as a GraphDef, MetaGraphDef or SavedModel."""

from __future__ import annotations

import codecs
import io
import os
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from google.protobuf.message import DecodeError

from pbconv.base.errors import PbconvError, printable
from pbconv.base.limits import Limits, applied
from pbconv.formats import detect, foreign, wire
from pbconv.formats.detect import Kind
from pbconv.formats.document import MLIR, Document
from pbconv.formats.files import PathLike, check_size, os_errors_explained, read_bytes, read_head
from pbconv.formats.overwriting import allow_rewriting
from pbconv.proto.graph_pb2 import GraphDef

if TYPE_CHECKING:
    from pbconv.formats.finding import Found

__all__ = ["Document", "read_document", "read_every_document", "read_graph"]

_NOT_A_GRAPH = (
    "is not a GraphDef, MetaGraphDef or SavedModel, or is damaged; "
    "if it was ever copied as text, or through PowerShell's >, copy it again as binary"
)


def read_graph(source: Any, *, limits: Limits | None = None) -> GraphDef:
    """The GraphDef as stored, not validated. Of a SavedModel's graphs, the first.

    `source` is a file, a folder, an archive, `-` for stdin, bytes or a protobuf message.
    """
    with applied(limits):
        return read_document(source).graphs()[0]


def read_document(
    source: Any, *, or_checkpoint: bool = False, function: str | None = None
) -> Document:
    """Read what `read_graph` does, and keep all that is around the graph.

    or_checkpoint: take a checkpoint that has no graph, and give an empty graph for it.
    function: the function of an MLIR module that is to be the graph.
    """
    document = _read_source(source, or_checkpoint)
    if document.form != MLIR:
        return document
    from pbconv.formats.mlir.reader import read_function

    return read_function(document, function)


def read_every_document(source: Any) -> list[Document]:
    """An MLIR file may hold several modules."""
    document = _read_source(source, or_checkpoint=False)
    if document.form != MLIR:
        return [document]
    from pbconv.formats.mlir.reader import read_modules

    return read_modules(document)


def _read_source(source: Any, or_checkpoint: bool) -> Document:
    """MLIR is left as text, beside an empty graph."""
    if isinstance(source, str | os.PathLike):
        document = _read_path(source)
    elif isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
        check_size(len(data), "the graph")
        document = _read_unnamed(data, "<bytes>")
    else:
        document = _copy_message(source)
    is_graph_file = document.form in ("", MLIR) and document.encoding != "json"
    is_plain = document.path and not detect.is_packed(read_head(document.path, detect.HEAD))
    allow_rewriting(document.path if is_graph_file and is_plain else None)
    if document.form == "checkpoint" and not or_checkpoint:
        raise _refusal(document.name, f"is {foreign.CHECKPOINT_ALONE}")
    if not document.graphs():
        raise _refusal(document.name, "is a SavedModel without a graph; export it again")
    return document


def _read_path(source: PathLike) -> Document:
    name, path = os.fspath(source), Path(source)
    if name == "-":
        return _read_unnamed(read_bytes("-"), "<stdin>")
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        return _read_unnamed(read_bytes(path), name)
    is_one_file = os.path.isfile(path) and not detect.may_be_checkpoint(path)
    if is_one_file and not detect.is_packed(read_head(path, detect.HEAD)):
        return _read_file(path, name)
    from pbconv.formats.finding import find_model

    return _read_found(find_model(path, name))


def _read_unnamed(data: bytes, name: str) -> Document:
    """What has no folder around it."""
    if not detect.is_packed(data):
        return _read_data(data, None, name)
    from pbconv.formats import archives, finding

    if not archives.is_archive(io.BytesIO(data), name):
        return _read_data(archives.decompressed(io.BytesIO(data), name), None, name)
    return _read_found(finding.find_in_archive(io.BytesIO(data), name))


def _read_found(found: Found) -> Document:
    if found.is_checkpoint:
        document = Document(GraphDef(), "GraphDef", "binary", found.path, found.name, "checkpoint")
    else:
        if os.path.exists(found.path) and not os.path.isfile(found.path):
            raise _refusal(found.name, "is not a plain file")
        try:
            document = _read_file(found.path, found.name, is_member=bool(found.unpacked))
        except PbconvError as error:
            # A syntax error shows a line of the file, and the model's author chose which file.
            if os.path.islink(found.path) and "\n" in str(error):
                advice = "name it directly to see why"
                raise _refusal(
                    found.name, f"is a link to text that is no graph; {advice}"
                ) from None
            raise
    document.unpacked = found.unpacked
    return document


def _read_file(path: Path, name: str, is_member: bool = False) -> Document:
    head = read_head(path, detect.HEAD)
    if detect.is_event_log(head):
        with os_errors_explained("read", name), open(path, "rb") as stream:
            return _read_events(stream, path, name)
    if not detect.is_packed(head) and not is_member:
        return _read_data(read_bytes(path), path, name)
    from pbconv.formats.archives import decompressed

    with os_errors_explained("read", name), open(path, "rb") as stream:
        data = decompressed(stream, name)
    return _read_data(data, path, name, keep_text=True)


def _read_events(stream: IO[bytes], path: Path | None, name: str) -> Document:
    from pbconv.formats.events import last_graph

    if not (graph := last_graph(stream, name)):
        advice = "give pbconv the log that has one, or the model itself"
        raise _refusal(name, f"is a TensorBoard event file without a graph; {advice}")
    try:
        message = GraphDef.FromString(graph)
    except (DecodeError, UnicodeDecodeError):
        raise _refusal(name, "is a TensorBoard event file whose graph is damaged") from None
    return Document(message, "GraphDef", "binary", path, name, "TensorBoard log")


def message_of(source: Any) -> Any:
    """What `freeze`, `optimize` and `edit` return stands for its graph."""
    return source if detect.message_kind(source) else getattr(source, "graph_def", source)


def _copy_message(source: Any) -> Document:
    source = message_of(source)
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


def _read_data(data: bytes, path: Path | None, name: str, keep_text: bool = False) -> Document:
    if detect.is_event_log(data):
        return _read_events(io.BytesIO(data), path, name)
    try:
        text = detect.as_utf8(data)
    except UnicodeDecodeError as error:
        if found := _parse_binary(data):
            return Document(*found, "binary", path, name)
        raise _refusal(name, _why_no_text(data, error)) from None
    if detect.is_tfjs(text):
        from pbconv.formats.tfjs.reader import read_tfjs

        return read_tfjs(text, path, name)
    first = detect.first_field(text)
    if first not in detect.KIND_BY_FIELD:
        is_named_so = path is not None and path.suffix == ".mlir" and detect.is_text(text)
        if is_named_so or detect.is_mlir(text):
            return Document(GraphDef(), "GraphDef", "text", path, name, MLIR, text)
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
    kept = text if keep_text or path is None else None
    return Document(message, kind, "text", path, name, text=kept)


def _why_no_text(data: bytes, error: UnicodeDecodeError) -> str:
    if what := foreign.file_type(data):
        return f"is {what}"
    if not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return foreign.truncation(data) or _NOT_A_GRAPH
    return f"is not valid {error.encoding.upper()} at byte {error.start:,}; save it again as UTF-8"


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
