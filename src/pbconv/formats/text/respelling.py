"""A rewritten graph, spelt as its source was wherever the two mean the same."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from pbconv.formats.attr_values import decode_attr, encode_attr
from pbconv.formats.defaults import is_default
from pbconv.formats.text.matching import matched_nodes, source_of
from pbconv.formats.text.splicing import fingerprint
from pbconv.proto.graph_pb2 import AttrValue, GraphDef, NodeDef

_COLOCATED = b"loc:@"

_Pairs = list[tuple[NodeDef, NodeDef]]


def respell(graph: GraphDef, source: GraphDef, renamed: Mapping[str, str] | None) -> None:
    if source.HasField("library"):  # TensorFlow prints an empty one.
        graph.library.SetInParent()
    for pairs, names in _bodies(graph, source, renamed):
        for old, new in pairs:
            _respell(old, new, names)


def annotate(
    graph: GraphDef, source: GraphDef, renamed: Mapping[str, str], is_resized: bool
) -> None:
    """Put back the devices and annotations that rewriting drops.

    If `is_resized`, the caller brings the graph's `_output_shapes` up to date.
    """
    for at, (pairs, names) in enumerate(_bodies(graph, source, renamed)):
        for old, new in pairs:
            new.device = old.device
            for field in ("experimental_debug_info", "experimental_type"):
                if old.HasField(field) and old.op == new.op:
                    getattr(new, field).CopyFrom(getattr(old, field))
            if "_output_shapes" in old.attr and old.op == new.op and not (at and is_resized):
                new.attr["_output_shapes"].CopyFrom(old.attr["_output_shapes"])
            if "_class" in old.attr:
                _colocate(old, new, names)


def renamed_edge(edge: str, renamed: Mapping[str, str]) -> str:
    return edge.replace(name := source_of(edge), renamed.get(name, name), 1)


def _bodies(
    graph: GraphDef, source: GraphDef, renamed: Mapping[str, str] | None
) -> Iterator[tuple[_Pairs, dict[str, str]]]:
    """For the graph and then each function: its old and new nodes, and new names by old ones."""

    def paired(
        old: Sequence[NodeDef], new: Sequence[NodeDef], known: Mapping[str, str] | None
    ) -> tuple[_Pairs, dict[str, str]]:
        pairs = [(old[was], new[at]) for at, was in matched_nodes(old, new, known).items()]
        return pairs, {was.name: now.name for was, now in pairs}

    yield paired(source.node, graph.node, renamed)
    functions = {function.signature.name: function for function in source.library.function}
    for function in graph.library.function:
        if was := functions.get(function.signature.name):
            yield paired(was.node_def, function.node_def, None)


def _respell(old: NodeDef, new: NodeDef, renamed: Mapping[str, str]) -> None:
    for at, (edge, now) in enumerate(zip(old.input, new.input)):
        if (was := renamed_edge(edge, renamed)) == f"{now}:0" and ":" not in now:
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


def _colocate(old: NodeDef, new: NodeDef, renamed: Mapping[str, str]) -> None:
    """With those of its nodes that are still there."""
    others = [
        s.removeprefix(_COLOCATED).decode(errors="replace") for s in old.attr["_class"].list.s
    ]
    if groups := [_COLOCATED + renamed[name].encode() for name in others if name in renamed]:
        new.attr["_class"].list.s[:] = groups
    elif others:
        new.attr.pop("_class", None)
