"""From what a user points at to one graph, with its signatures and stored variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pbconv.dtypes import DType
from pbconv.formats.files import PathLike
from pbconv.formats.graphdef import decode_graph
from pbconv.formats.reading import Document, read_document
from pbconv.graph import Graph
from pbconv.graph.endpoints import likely_inputs, likely_outputs
from pbconv.proto.graph_pb2 import GraphDef
from pbconv.shapes import Shape


@dataclass(frozen=True)
class Signature:
    """Tensor names by key."""

    key: str
    inputs: dict[str, str]
    outputs: dict[str, str]


@dataclass
class Opened:
    """Nothing is validated or run yet, so this exists for any graph that parses."""

    document: Document
    graph_def: GraphDef
    graph: Graph
    tags: Sequence[str] = ()
    signatures: dict[str, Signature] = field(default_factory=dict)
    signature: Signature | None = None
    """The one asked for, or else the default one if there is any."""

    def inputs(self) -> dict[str, str]:
        """Tensor names by the names that users give them."""
        return self.signature.inputs if self.signature else {n: n for n in likely_inputs(self.graph)}

    def outputs(self) -> dict[str, str]:
        if self.signature:
            return self.signature.outputs
        return {name: name for name in likely_outputs(self.graph)}

    def variables(self) -> list[tuple[str, DType, Shape]]:
        """What the checkpoint holds, by key."""
        return []


def open_model(
    source: Any,
    *,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: PathLike | None = None,
) -> Opened:
    document = read_document(source)
    return Opened(document, document.message, decode_graph(document.message))
