"""A rewritten graph with the rest of its text file, which nobody asked to change."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import abridged
from pbconv.checks.shapes import RECORDED, record_shapes
from pbconv.checks.subject import Subject
from pbconv.formats.reading import Document, read_document
from pbconv.formats.tensors import encode_shape
from pbconv.formats.text.matching import source_of
from pbconv.formats.text.original import default_graph
from pbconv.formats.text.respelling import annotate, renamed_edge, respell
from pbconv.graph import Ref
from pbconv.graph.order import reachable
from pbconv.loading.opening import open_model
from pbconv.proto.graph_pb2 import GraphDef, NodeDef

_SAME_SHAPES = {"rename", "float16_weights", "int8_weights"}
_ASIDE = ("version", "debug_info")


def in_place(
    result: GraphDef,
    original: Document,
    changes: Mapping[str, int],
    renamed: Mapping[str, str] | None,
    is_cut: bool,
) -> tuple[Any, list[str]]:
    """The message to write, and a sentence for each thing that it cannot keep.

    `renamed` is None for `optimize`, whose job it is to drop devices and unneeded nodes.
    """
    index, losses = default_graph(original), []
    source, graph = original.graphs()[index], read_document(result).message
    respell(graph, source, renamed)
    is_resized = False
    if renamed is not None:
        is_resized = bool(changes.keys() - _SAME_SHAPES) or _has_new_shape(graph, source, renamed)
        if not is_cut:
            if not is_resized and _is_renamed_only(graph, changes, renamed):
                del graph.node[:]  # Each comes back as it was written.
            spare = _put_back(graph, source, renamed)
            losses += _drop_misfits(graph, source, spare) if is_resized and spare else []
        annotate(graph, source, renamed, is_resized)
        if is_resized and any(RECORDED in node.attr for node in graph.node):
            _record_shapes(graph, source, renamed)
    if original.kind == "GraphDef":
        return graph, losses
    if is_cut:
        return graph, [
            *losses,
            f"the result is a GraphDef, without the rest of the {original.kind}",
        ]
    whole = read_document(original.message).message
    meta = whole.meta_graphs[index] if original.kind == "SavedModel" else whole
    meta.graph_def.CopyFrom(graph)
    losses += _follow_names(meta, source, renamed or {})
    if is_resized:
        _resize_signatures(meta)
    lacks_functions = len(graph.library.function) < len(source.library.function)
    if meta.HasField("object_graph_def") and (is_resized or lacks_functions):
        meta.ClearField("object_graph_def")
        losses.append("object_graph_def was removed, as it describes functions that have changed")
    return whole, losses


def _has_new_shape(graph: GraphDef, source: GraphDef, renamed: Mapping[str, str]) -> bool:
    """As they are loaded, since that makes a placeholder of an _Arg."""
    old, new = (open_model(g).graph.nodes.values() for g in (source, graph))
    was = {renamed.get(node.name, node.name): node.attrs.get("shape") for node in old}
    return any(was.get(node.name) != node.attrs.get("shape") for node in new)


def _is_renamed_only(
    graph: GraphDef, changes: Mapping[str, int], renamed: Mapping[str, str]
) -> bool:
    """Naming one of a node's several outputs also counts as a rename, but adds a node."""
    names = set(renamed.values())
    return Counter(changes) == Counter(rename=sum(node.name in names for node in graph.node))


def _sources(node: NodeDef) -> Iterator[str]:
    return map(source_of, node.input)


def _downstream(graph: GraphDef, names: Iterable[str]) -> set[str]:
    readers = defaultdict(list)
    for node in graph.node:
        for name in _sources(node):
            readers[name].append(node.name)
    return set(reachable(names, lambda name: readers[name]))


def _put_back(graph: GraphDef, source: GraphDef, renamed: Mapping[str, str]) -> dict[str, str]:
    """The nodes and functions that the outputs do not need. Gives old names by new ones."""
    old, new = ({node.name: node for node in g.node} for g in (source, graph))

    def upstream(names: Iterable[str]) -> set[str]:
        return set(reachable(names, lambda name: (n for n in _sources(old[name]) if n in old)))

    kept = {name for name in old if renamed.get(name, name) in new}
    final = Counter(renamed.get(name, name) for name in old)
    if twice := next((name for name, count in final.items() if count > 1), None):
        raise PbconvError(printable(f"two nodes would be named {twice}; rename the other too"))
    # A node that the outputs needed, and that is gone now, was replaced.
    spare = upstream(old.keys() - upstream(kept)) - kept
    for node in source.node:
        if node.name in spare:
            (added := graph.node.add()).CopyFrom(node)
            added.name = renamed.get(node.name, node.name)
            added.input[:] = [renamed_edge(edge, renamed) for edge in node.input]
    functions = {f.signature.name: f for f in (*source.library.function, *graph.library.function)}
    rest = GraphDef(library={"function": functions.values()})
    for field in ("gradient", "registered_gradients"):
        getattr(rest.library, field).extend(getattr(source.library, field))
    if rest.library.ListFields():
        graph.library.CopyFrom(rest.library)
    graph.MergeFrom(GraphDef(**{f.name: v for f, v in source.ListFields() if f.name in _ASIDE}))
    return {renamed.get(name, name): name for name in spare}


def _drop_misfits(graph: GraphDef, source: GraphDef, spare: Mapping[str, str]) -> list[str]:
    """Only what the outputs need was resized, and TensorFlow imports all or nothing."""
    was, now = (
        {p.node for p in _subject(g).graph_problems() if p.severity == "error" and not p.function}
        for g in (source, graph)
    )
    misfits = [name for name, old in spare.items() if name in now and old not in was]
    gone = _downstream(graph, misfits)
    for at in reversed([at for at, node in enumerate(graph.node) if node.name in gone]):
        del graph.node[at]
    why = "nodes that the outputs do not need were removed, as they do not fit the new sizes"
    return [f"{why}: {abridged(sorted(gone), 5)}"] if gone else []


def _subject(graph: GraphDef) -> Subject:
    return Subject(open_model(graph), is_as_written=False)


def _record_shapes(graph: GraphDef, source: GraphDef, renamed: Mapping[str, str]) -> None:
    old = {renamed.get(node.name, node.name): node for node in source.node}
    changed = [
        node.name
        for node in graph.node
        if node.name not in old
        or any(node.attr.get(key) != old[node.name].attr.get(key) for key in ("shape", "value"))
    ]
    stale, subject = _downstream(graph, changed), _subject(graph)
    for node in graph.node:
        if node.name in stale and RECORDED in node.attr:
            record_shapes(node, subject)


def _tensor_infos(signature: Any) -> Iterator[Any]:
    pending = [*signature.inputs.values(), *signature.outputs.values()]
    while pending:
        yield (info := pending.pop())
        pending += info.composite_tensor.components


def _follow_names(meta: Any, source: GraphDef, renamed: Mapping[str, str]) -> Iterator[str]:
    """Rename in the rest of a MetaGraphDef, and remove what names a node that is gone."""
    now = {node.name for node in meta.graph_def.node}
    gone = {node.name for node in source.node if renamed.get(node.name, node.name) not in now}

    def follows(message: Any) -> bool:
        names = [(f.name, v) for f, v in message.ListFields() if f.name.endswith("name")]
        for field, name in names:
            setattr(message, field, renamed_edge(name, renamed))
        return gone.isdisjoint(source_of(name) for _, name in names)

    def signature_follows(signature: Any) -> bool:
        infos = list(_tensor_infos(signature))
        return all(map(follows, [*infos, *(info.coo_sparse for info in infos)]))

    def collection_follows(collection: Any) -> bool:
        if names := collection.node_list.value:
            names[:] = [renamed_edge(n, renamed) for n in names if source_of(n) not in gone]
        # The others hold serialized messages of any type, in which names cannot be changed.
        packed = [*collection.bytes_list.value, *(a.value for a in collection.any_list.value)]
        stale = [name.encode() for name in (*gone, *renamed)] if packed else []
        return not any(name + b":" in value for value in packed for name in stale)

    checks: dict[str, Callable[[Any], bool]] = {
        "signature_def": signature_follows,
        "collection_def": collection_follows,
    }
    for field, check in checks.items():
        entries = getattr(meta, field)
        for key in [key for key in sorted(entries) if not check(entries[key])]:
            del entries[key]
            yield printable(f"{field} {key} was removed, as it names nodes that have changed")
    if not follows(meta.saver_def):
        meta.ClearField("saver_def")
        yield "saver_def was removed, as its nodes are gone"
    assets = meta.asset_file_def
    for at in reversed([at for at, asset in enumerate(assets) if not follows(asset.tensor_info)]):
        del assets[at]


def _resize_signatures(meta: Any) -> None:
    subject = _subject(meta.graph_def)
    inferred = subject.bodies[subject.instance()].inferred
    for signature in meta.signature_def.values():
        for info in _tensor_infos(signature):
            if (
                info.HasField("tensor_shape")
                and (ref := Ref.parse(info.name)).node in inferred.facts
            ):
                shape = inferred[ref].shape
                info.tensor_shape.Clear()
                dims = shape and tuple(dim if type(dim) is int else None for dim in shape)
                encode_shape(dims, info.tensor_shape)
