"""Reading a graph file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pbconv.formats.files import read_bytes
from pbconv.proto.graph_pb2 import GraphDef


@dataclass
class Document:
    message: Any
    kind: Literal["GraphDef", "MetaGraphDef", "SavedModel"]
    encoding: Literal["text", "binary"]
    path: Path | None
    name: str
    """What messages call it."""


def read_document(source: Any) -> Document:
    """Read a path, bytes or a message."""
    if hasattr(source, "SerializeToString"):
        source = source.SerializeToString()
    path = None if isinstance(source, bytes) else Path(source)
    data = read_bytes(path) if path else source
    message: Any = GraphDef()
    kind: Any = "GraphDef"
    if path and (path.suffix == ".meta" or path.stem == "saved_model"):
        from pbconv.proto import saved_model_pb2

        kind = "MetaGraphDef" if path.suffix == ".meta" else "SavedModel"
        message = getattr(saved_model_pb2, kind)()
    if path and path.suffix == ".pbtxt":
        from google.protobuf import text_format

        return Document(text_format.Parse(data, message), kind, "text", path, str(path))
    return Document(message.FromString(data), kind, "binary", path, str(path or "<bytes>"))


def read_graph(source: Any) -> GraphDef:
    graph: GraphDef = read_document(source).message
    return graph
