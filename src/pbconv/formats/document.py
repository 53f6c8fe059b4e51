"""What every reader gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pbconv.base.errors import PbconvError, printable
from pbconv.formats.detect import HEAD, Kind, is_packed
from pbconv.formats.files import read_head
from pbconv.proto.graph_pb2 import GraphDef

if TYPE_CHECKING:
    from pbconv.formats.mlir.source import Source

MLIR = "MLIR module"
Encoding = Literal["text", "binary", "json"]
Endpoints = tuple[dict[str, str], dict[str, str]]
"""A signature's inputs and outputs: tensor names by key."""


@dataclass
class Document:
    message: Any
    kind: Kind
    encoding: Encoding
    path: Path | None
    """The file, also where a folder or an archive was named. None for stdin, bytes and messages."""
    name: str
    """What messages call it."""
    form: str = ""
    """What the file is, if it is not `message` itself, such as "TensorBoard log"."""
    text: bytes | None = field(default=None, repr=False)
    """The text, kept only if it cannot be read again from `path`."""
    signatures: dict[str, Endpoints] = field(default_factory=dict)
    """Those of a form that is read as a GraphDef, which has no place for them."""
    mlir: Source | None = field(default=None, repr=False)
    """The module that `message` was made of."""
    unpacked: object = None
    """Keeps an archive's files on the disk."""

    @property
    def is_text_format(self) -> bool:
        """Whether it is in protobuf's text format, which MLIR is not."""
        return self.encoding == "text" and not self.form and not self.mlir

    def own_file(self) -> Path:
        """The file to write, for a command that changes it in place."""
        if self.form or self.mlir or self.encoding == "json":
            why = f"it is a {self.form or MLIR}"
        elif self.path is None:
            why = "it is not a file"
        elif self.unpacked or is_packed(read_head(self.path, HEAD)):
            why = "it is compressed, or in an archive"
        else:
            return self.path
        advice = "write it as .pb or .pbtxt first, with `pbconv convert`"
        raise PbconvError(printable(f"cannot change {self.name} in place: {why}; {advice}"))

    def graphs(self) -> list[GraphDef]:
        """The graphs within `message`. Only a SavedModel can have more than one."""
        if self.kind == "SavedModel":
            return [meta.graph_def for meta in self.message.meta_graphs]
        return [self.message if self.kind == "GraphDef" else self.message.graph_def]
