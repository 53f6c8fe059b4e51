"""Writing a graph file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pbconv.formats.files import PathLike, atomic_write


def write_graph(graph_def: Any, path: PathLike) -> None:
    """Write text if `path` ends in .pbtxt, and otherwise binary."""
    with atomic_write(path) as stream:
        if Path(path).suffix == ".pbtxt":
            from google.protobuf import text_format

            stream.write(text_format.MessageToString(graph_def).encode())
        else:
            stream.write(graph_def.SerializeToString(deterministic=True))
