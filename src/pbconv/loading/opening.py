"""From what a user points at to one graph, with its signatures and stored variables."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pbconv.base.dtypes import DType
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import abridged
from pbconv.base.shapes import Shape
from pbconv.formats.files import PathLike
from pbconv.formats.graphdef import decode_graph
from pbconv.formats.reading import Document, read_document, read_every_document
from pbconv.graph import Graph
from pbconv.graph.endpoints import likely_inputs, likely_outputs
from pbconv.graph.subgraph import VARIABLES
from pbconv.proto.graph_pb2 import GraphDef
from pbconv.schema.op_sets import MUTABLE_TABLES, TABLES

if TYPE_CHECKING:
    from pbconv.formats.checkpoint.store import Store
    from pbconv.formats.folders import AssetFolder, Fence
    from pbconv.loading.keys import Weights
    from pbconv.loading.objects import Objects
    from pbconv.loading.traced import Trace
    from pbconv.proto.saved_model_pb2 import MetaGraphDef

# TensorFlow Serving's, a TF1 Hub module's, and the traced function that calling the model runs.
_DEFAULT_SIGNATURES = ("serving_default", "default", "__call__")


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
    """With the nodes that were added to call a traced function."""
    tags: Sequence[str] = ()
    signatures: dict[str, Signature] = field(default_factory=dict)
    signature: Signature | None = None
    """The one asked for, or else the default one if there is any."""
    meta_graph: MetaGraphDef | None = None
    folder: Path | None = None
    """A SavedModel's folder."""
    objects: Objects | None = None
    """A TF2 SavedModel's object graph."""
    checkpoint: tuple[Path, Fence] | None = None
    """The prefix of the checkpoint's files, and where they may be."""
    missing_checkpoint: str = ""
    """Why there is no checkpoint, where the model needs one."""
    moving_averages: bool = False
    unpacked: object = None
    """Keeps the files of a checkpoint that came in an archive of its own."""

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
        types = self.weights.types if self.weights else {}
        return [(key, dtype, shape) for key, (dtype, shape) in types.items()]

    @cached_property
    def variable_nodes(self) -> dict[str, str]:
        """By their real names, where those may not be the nodes' own."""
        return self.objects.variables if self.objects else {}

    @cached_property
    def bundle(self) -> Store | None:
        """The checkpoint as it is stored."""
        if self.checkpoint is None:
            return None
        from pbconv.formats.checkpoint.locating import open_checkpoint

        return open_checkpoint(*self.checkpoint)

    @cached_property
    def weights(self) -> Weights | None:
        """The checkpoint as the graph is to see it."""
        if self.bundle is None:
            return None
        from pbconv.loading.keys import Weights

        return Weights(self.bundle, self.moving_averages)

    @cached_property
    def assets(self) -> AssetFolder | None:
        if self.folder is None:
            return None
        from pbconv.formats.folders import AssetFolder

        return AssetFolder(self.folder.absolute(), _fence(self))

    @cached_property
    def traces(self) -> dict[str, Trace]:
        """The traced functions, by the names that stand for them as signatures."""
        if self.objects is None:
            return {}
        from pbconv.loading.traced import traces_by_name

        return traces_by_name(self.objects)

    @property
    def init_ops(self) -> list[str]:
        """The nodes that the model says must run once the variables are restored."""
        if self.meta_graph is None:
            return []
        from pbconv.formats.saved_model import init_ops

        return init_ops(self.meta_graph) + (self.objects.initializers if self.objects else [])

    @property
    def has_state(self) -> bool:
        """Whether there may be something to restore or to initialize."""
        if self.meta_graph or self.checkpoint:
            return True
        return any(node.op in TABLES for node in self.graph.nodes.values())


def open_model(
    source: Any,
    *,
    signature: str | None = None,
    tags: Sequence[str] | None = None,
    checkpoint: PathLike | None = None,
    moving_averages: bool = False,
    or_checkpoint: bool = False,
) -> Opened:
    """With `or_checkpoint`, a checkpoint alone opens too, as a model without nodes."""
    document = read_document(source, or_checkpoint=or_checkpoint, function=signature)
    if document.mlir:
        signature = None
    return _opened(document, signature, tags, checkpoint, moving_averages)


def open_every_graph(source: Any, checkpoint: PathLike | None = None) -> list[Opened]:
    """A SavedModel may have several graphs, and TensorFlow loads whichever it is asked for."""
    documents = read_every_document(source)
    if (document := documents[0]).kind != "SavedModel":
        return [_opened(found, None, None, checkpoint) for found in documents]
    found = {frozenset(meta.meta_info_def.tags) for meta in document.message.meta_graphs}
    return [_opened(document, None, tags, checkpoint) for tags in sorted(map(sorted, found))]


def _opened(
    document: Document,
    signature: str | None,
    tags: Sequence[str] | None,
    checkpoint: PathLike | None,
    moving_averages: bool = False,
) -> Opened:
    if isinstance(tags, str):
        tags = [tag.strip() for tag in tags.split(",") if tag.strip()]
    if document.kind != "GraphDef":
        opened = _open_meta_graph(document, tags)
    elif tags:
        raise PbconvError(printable(f"{document.name} is a bare graph, so it has no tags"))
    else:
        signatures = {key: Signature(key, *ends) for key, ends in document.signatures.items()}
        graph = _decoded(document.message, document)
        opened = Opened(document, document.message, graph, (), signatures)
    _offer_functions(opened, signature)
    opened.signature = _choose_signature(opened, signature)
    if checkpoint is not None:
        _use_checkpoint(opened, checkpoint)
    elif document.form == "checkpoint":
        _use_checkpoint(opened, document.path)
    elif opened.meta_graph:
        _find_checkpoint(opened, opened.meta_graph)
    opened.moving_averages = moving_averages
    if moving_averages and not (opened.weights and opened.weights.averages):
        cause = opened.missing_checkpoint or "no variable of its checkpoint has one"
        raise PbconvError(printable(f"{document.name} has no moving averages: {cause}"))
    return opened


def _decoded(proto: GraphDef, document: Document, traced: Iterable[str] = ()) -> Graph:
    """StableHLO becomes standard ops in `proto` itself, so all that follows sees only those."""
    bodies = (proto.node, *(function.node_def for function in proto.library.function))
    if any(node.op == "XlaCallModule" for nodes in bodies for node in nodes):
        from pbconv.loading.stablehlo.calls import replace_modules

        replace_modules(proto, traced, document.name)
    if any("_implements" in function.attr for function in proto.library.function):
        from pbconv.loading.stand_ins import replace_stand_ins

        replace_stand_ins(proto)
    return decode_graph(proto)


def _traced_functions(meta: MetaGraphDef) -> Iterator[str]:
    for saved in meta.object_graph_def.nodes:
        yield from saved.function.concrete_functions
        yield saved.bare_concrete_function.concrete_function_name


def _open_meta_graph(document: Document, tags: Sequence[str] | None) -> Opened:
    from pbconv.formats import saved_model

    meta = saved_model.choose_meta_graph(document.message, tags)
    path = document.path if document.kind == "SavedModel" else None
    opened = Opened(
        document,
        meta.graph_def,
        _decoded(meta.graph_def, document, _traced_functions(meta)),
        tuple(meta.meta_info_def.tags),
        {found[0]: Signature(*found) for found in saved_model.signatures(meta)},
        meta_graph=meta,
        folder=path.parent if path else None,
    )
    if meta.object_graph_def.nodes:
        from pbconv.loading.objects import Objects

        opened.objects = Objects(meta, opened.graph)
    return opened


def _offer_functions(opened: Opened, key: str | None) -> None:
    """Make a signature of the function asked for or, where there is none, of the model's own."""
    if not opened.objects or key in opened.signatures or (key is None and opened.signatures):
        return
    from pbconv.loading.traced import add_signature

    traces = opened.traces
    if key is not None:
        if key in traces:
            opened.signatures[key] = Signature(
                key, *add_signature(opened.objects, key, traces[key])
            )
        return
    own = [name for name, trace in traces.items() if trace.is_of_root] or list(traces)
    for name in ["__call__"] if "__call__" in own else own:
        with suppress(PbconvError):  # Asking for it by name says why it cannot be used.
            ends = add_signature(opened.objects, name, traces[name])
            opened.signatures[name] = Signature(name, *ends)


def _choose_signature(opened: Opened, key: str | None) -> Signature | None:
    signatures = opened.signatures
    if key is None:
        choices = signatures if len(signatures) == 1 else _DEFAULT_SIGNATURES
        return next(filter(None, map(signatures.get, choices)), None)
    if key not in signatures:
        offered = f"it has {', '.join(signatures)}" if signatures else "it has none at all"
        if opened.traces:
            offered += f"; its traced functions are {abridged(list(opened.traces), 20)}"
        raise PbconvError(printable(f"{opened.document.name} has no signature {key!r}; {offered}"))
    return signatures[key]


def _fence(opened: Opened) -> Fence:
    """Of a model that was read from a file."""
    from pbconv.formats.folders import Fence

    assert opened.document.path
    return Fence.around(opened.document.path)


def _use_checkpoint(opened: Opened, named: object) -> None:
    from pbconv.formats.checkpoint.locating import main_file, why_missing
    from pbconv.formats.finding import find_checkpoint
    from pbconv.formats.folders import Fence

    if not isinstance(named, str | os.PathLike):
        raise PbconvError(f"checkpoint must be a path, not {type(named).__name__}")
    prefix, opened.unpacked = find_checkpoint(Path(named))
    if not (file := main_file(prefix)):
        raise PbconvError(why_missing(prefix))
    opened.checkpoint = prefix, Fence.around(file)


def _find_checkpoint(opened: Opened, meta: MetaGraphDef) -> None:
    """Without one the graph can still be inspected, and run as far as it needs no variable."""
    from pbconv.formats.checkpoint.locating import why_missing, without_suffix

    path = opened.document.path
    if opened.folder:
        prefix = opened.folder / "variables" / "variables"
    elif path and path.name.endswith((".meta", ".meta.gz")):
        prefix = without_suffix(path)
    else:
        prefix = None
    if prefix is None:
        cause = "no checkpoint goes with the graph. Name one with --checkpoint"
    elif not (cause := why_missing(prefix)):
        opened.checkpoint = prefix, _fence(opened)
    ops = {node.op for node in opened.graph.nodes.values()}
    has_saved_tables = opened.objects and not ops.isdisjoint(MUTABLE_TABLES)
    if meta.saver_def.restore_op_name or has_saved_tables or not ops.isdisjoint(VARIABLES):
        opened.missing_checkpoint = cause
