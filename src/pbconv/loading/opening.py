"""From what a user points at to one graph, with its signatures and stored variables."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pbconv.base.dtypes import DType
from pbconv.base.errors import PbconvError, printable
from pbconv.base.shapes import Shape
from pbconv.formats.detect import SAVED_MODEL_FILES
from pbconv.formats.files import PathLike
from pbconv.formats.graphdef import decode_graph
from pbconv.formats.reading import Document, read_document
from pbconv.graph import Graph
from pbconv.graph.endpoints import likely_inputs, likely_outputs
from pbconv.proto.graph_pb2 import GraphDef

if TYPE_CHECKING:
    from pbconv.formats.bundle import Bundle
    from pbconv.proto.saved_model_pb2 import MetaGraphDef

_DEFAULT_SIGNATURE = "serving_default"
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_CHECKPOINT_SUFFIXES = (".index", ".data-")


@dataclass(frozen=True)
class Signature:
    """Tensor names by key."""

    key: str
    inputs: dict[str, str]
    outputs: dict[str, str]

    def tensors(self, is_fed: bool) -> dict[str, str]:
        """All the keys. One that names both an input and an output is the input if it is fed."""
        return self.outputs | self.inputs if is_fed else self.inputs | self.outputs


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
    meta_graph: MetaGraphDef | None = None
    folder: Path | None = None
    """A SavedModel's folder."""
    checkpoint: tuple[Path, Path] | None = None
    """The prefix of the checkpoint's files, and the folder that they must be in."""
    missing_checkpoint: str = ""
    """Why there is no checkpoint, where the model has a saver."""

    def inputs(self) -> dict[str, str]:
        """Tensor names by the names that users give them."""
        if self.signature:
            return self.signature.inputs
        return {name: name for name in likely_inputs(self.graph)}

    def outputs(self) -> dict[str, str]:
        if self.signature:
            return self.signature.outputs
        return {name: name for name in likely_outputs(self.graph)}

    def variables(self) -> list[tuple[str, DType, Shape]]:
        """What the checkpoint holds, by key."""
        listing = self.bundle.listing() if self.bundle else []
        return [entry for entry in listing if entry[0] != _OBJECT_GRAPH]

    @cached_property
    def bundle(self) -> Bundle | None:
        if self.checkpoint is None:
            return None
        from pbconv.formats.bundle import Bundle

        return Bundle(*self.checkpoint)


def open_model(
    source: Any,
    *,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: PathLike | None = None,
) -> Opened:
    return _opened(read_document(_graph_file(source)), signature, tags, checkpoint)


def _opened(
    document: Document,
    signature: str | None,
    tags: Sequence[str] | None,
    checkpoint: PathLike | None,
) -> Opened:
    if isinstance(tags, str):
        tags = [tag.strip() for tag in tags.split(",") if tag.strip()]
    if document.kind != "GraphDef":
        opened = _open_meta_graph(document, tags)
    elif tags:
        raise PbconvError(printable(f"{document.name} is a bare graph, so it has no tags"))
    else:
        opened = Opened(document, document.message, decode_graph(document.message))
    opened.signature = _choose_signature(opened, signature)
    if checkpoint is not None:
        _use_checkpoint(opened, checkpoint)
    elif opened.meta_graph and opened.meta_graph.saver_def.restore_op_name:
        _find_checkpoint(opened)
    return opened


def open_every_graph(source: Any, checkpoint: PathLike | None = None) -> list[Opened]:
    """A SavedModel may have several graphs, and TensorFlow loads whichever it is asked for."""
    document = read_document(_graph_file(source))
    if document.kind != "SavedModel":
        return [_opened(document, None, None, checkpoint)]
    found = {frozenset(meta.meta_info_def.tags) for meta in document.message.meta_graphs}
    return [_opened(document, None, tags, checkpoint) for tags in sorted(map(sorted, found))]


def _graph_file(source: Any) -> Any:
    """A checkpoint, however it is named, stands for its `.meta` file."""
    if not isinstance(source, str | os.PathLike) or os.fspath(source) == "-":
        return source
    path = Path(source)
    is_part = path.name == "checkpoint" or path.suffix.startswith(_CHECKPOINT_SUFFIXES)
    if os.path.isfile(path) and not is_part:
        return source
    from pbconv.formats.checkpoints import checkpoint_prefix
    from pbconv.formats.folders import file_inside

    if os.path.isdir(path):
        for file in map(path.joinpath, SAVED_MODEL_FILES):
            if os.path.lexists(file):
                file_inside(path, file)
                return file
        if not any(path.glob("*.meta")):
            return source
    meta = Path(f"{checkpoint_prefix(path)}.meta")
    if not os.path.lexists(meta):
        return source
    file_inside(meta.parent, meta)
    return meta


def _open_meta_graph(document: Document, tags: Sequence[str] | None) -> Opened:
    from pbconv.formats import saved_model

    meta = saved_model.choose_meta_graph(document.message, tags)
    path = document.path if document.kind == "SavedModel" else None
    return Opened(
        document,
        meta.graph_def,
        decode_graph(meta.graph_def),
        tuple(meta.meta_info_def.tags),
        {found[0]: Signature(*found) for found in saved_model.signatures(meta)},
        meta_graph=meta,
        folder=path.parent if path and os.path.isfile(path) else None,
    )


def _choose_signature(opened: Opened, key: str | None) -> Signature | None:
    signatures = opened.signatures
    if key is None:
        return signatures.get(
            next(iter(signatures)) if len(signatures) == 1 else _DEFAULT_SIGNATURE
        )
    if key not in signatures:
        offered = f"it has {', '.join(signatures)}" if signatures else "it has none at all"
        raise PbconvError(printable(f"{opened.document.name} has no signature {key!r}; {offered}"))
    return signatures[key]


def _use_checkpoint(opened: Opened, named: PathLike) -> None:
    from pbconv.formats.checkpoints import checkpoint_prefix, why_missing

    if not isinstance(named, str | os.PathLike):
        raise PbconvError(f"checkpoint must be a path, not {type(named).__name__}")
    prefix = checkpoint_prefix(named)
    if cause := why_missing(prefix):
        raise PbconvError(cause)
    opened.checkpoint = (
        prefix,
        Path(named) if prefix.parent.parent == Path(named) else prefix.parent,
    )


def _find_checkpoint(opened: Opened) -> None:
    """Without one the graph can still be inspected, and run as far as it needs no variable."""
    from pbconv.formats.checkpoints import why_missing

    path = opened.document.path
    if opened.folder:
        prefix = opened.folder / "variables" / "variables"
    elif path and path.suffix == ".meta":
        prefix = path.with_suffix("")
    else:
        opened.missing_checkpoint = "no checkpoint goes with the graph. Name one with --checkpoint"
        return
    opened.missing_checkpoint = why_missing(prefix)
    if not opened.missing_checkpoint:
        opened.checkpoint = prefix, opened.folder or prefix.parent
