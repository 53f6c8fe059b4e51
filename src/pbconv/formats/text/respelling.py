"""A rewritten graph, spelt as its source was wherever the two mean the same."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableSequence, Sequence

from pbconv.formats.attr_values import decode_attr, encode_attr
from pbconv.formats.defaults import is_default
from pbconv.formats.text.matching import matched_nodes, source_of
from pbconv.formats.text.splicing import fingerprint
from pbconv.proto.graph_pb2 import AttrValue, GraphDef, NodeDef

_ANNOTATIONS = ("_class", "_output_shapes")
_COLOCATED = b"loc:@"


def respell(graph: GraphDef, source: GraphDef, is_rename: bool) -> None:
    """Rewriting drops devices and annotations. They come back if only names have changed."""
    if source.HasField("library"):  # TensorFlow prints an empty one.
        graph.library.SetInParent()
    functions = {function.signature.name: function for function in source.library.function}
    bodies: list[tuple[Sequence[NodeDef], MutableSequence[NodeDef]]] = [(source.node, graph.node)]
    bodies += [
        (functions[function.signature.name].node_def, function.node_def)
        for function in graph.library.function
        if function.signature.name in functions
    ]
    matched = [list(_pairs(*body)) for body in bodies]
    names = [{old.name: new.name for old, new in pairs} for pairs in matched]
    for pairs, renamed, (_, nodes) in zip(matched, names, bodies):
        is_rename &= len(pairs) == len(nodes)
        for old, new in pairs:
            _respell(old, new, renamed)
            is_rename = is_rename and _is_renamed(old, new, renamed)
    if is_rename:
        for pairs, renamed in zip(matched, names):
            for old, new in pairs:
                _annotate(old, new, renamed)


def _pairs(old: Sequence[NodeDef], new: Sequence[NodeDef]) -> Iterator[tuple[NodeDef, NodeDef]]:
    return ((old[old_at], new[at]) for at, old_at in matched_nodes(old, new).items())


def _edges(node: NodeDef, renamed: Mapping[str, str]) -> list[str]:
    return [edge.replace(n := source_of(edge), renamed.get(n, n), 1) for edge in node.input]


def _respell(old: NodeDef, new: NodeDef, renamed: Mapping[str, str]) -> None:
    for at, (was, now) in enumerate(zip(_edges(old, renamed), new.input)):
        if was == f"{now}:0" and ":" not in now:
            new.input[at] = was
    if old.op != new.op:
        return
    for name in [name for name in new.attr if name not in old.attr]:
        if is_default(new.op, name, new.attr[name]):
            del new.attr[name]
    for name, value in old.attr.items():
        if name not in new.attr:
            if is_default(new.op, name, value):
                new.attr[name].CopyFrom(value)
        elif not value.HasField("tensor") and value != new.attr[name]:
            encode_attr(decode_attr(value), plain := AttrValue())
            if fingerprint(plain) == fingerprint(new.attr[name]):
                new.attr[name].CopyFrom(value)


def _is_renamed(old: NodeDef, new: NodeDef, renamed: Mapping[str, str]) -> bool:
    return (old.op, _edges(old, renamed)) == (new.op, new.input[:]) and all(
        name in new.attr and fingerprint(value) == fingerprint(new.attr[name])
        for name, value in old.attr.items()
        if name not in _ANNOTATIONS
    )


def _annotate(old: NodeDef, new: NodeDef, renamed: Mapping[str, str]) -> None:
    new.device = old.device
    for field in ("experimental_debug_info", "experimental_type"):
        if old.HasField(field):
            getattr(new, field).CopyFrom(getattr(old, field))
    if "_output_shapes" in old.attr:
        new.attr["_output_shapes"].CopyFrom(old.attr["_output_shapes"])
    if "_class" in old.attr:
        others = [
            s.removeprefix(_COLOCATED).decode(errors="replace") for s in old.attr["_class"].list.s
        ]
        if groups := [_COLOCATED + renamed[name].encode() for name in others if name in renamed]:
            new.attr["_class"].list.s[:] = groups
