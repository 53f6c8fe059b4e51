"""Reading a graph file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pbconv.proto.graph_pb2 import GraphDef


def read_graph(source: Any) -> GraphDef:
    data = source if isinstance(source, bytes) else Path(source).read_bytes()
    if str(source).endswith(".pbtxt"):
        from google.protobuf import text_format

        return text_format.Parse(data, GraphDef())
    return GraphDef.FromString(data)
