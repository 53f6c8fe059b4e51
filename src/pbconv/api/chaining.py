"""Joining two graphs, so that outputs of the first feed inputs of the second."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pbconv.api.rewriting import to_graph_def
from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import show_type
from pbconv.graph import Node, Ref
from pbconv.graph.order import unused_name
from pbconv.loading.opening import Opened, open_model
from pbconv.model.parts import End, Part, part_of
from pbconv.proto.graph_pb2 import GraphDef, NodeDef
from pbconv.rewrite.editor import as_identity
from pbconv.runtime.run import Observer

Link = tuple[End, End]


def chained(first: Part, other: Opened, connect: Mapping[str, str]) -> Part:
    """`connect` gives inputs of `other` by outputs of `first`. With one of each it may be empty.

    What is not connected stays an input or an output. In a clash, `other` is renamed.
    """
    second = part_of(other, inputs=list(connect.values()))
    links = _links(first, second, connect)
    taken = set(first.function.body.nodes) | set(second.function.body.nodes)
    clashing = [name for name in second.function.body.nodes if name in first.function.body.nodes]
    renamed: dict[str, str] = {}
    for name in clashing:
        renamed[name] = unused_name(name, taken)
        taken.add(renamed[name])
    second.rename(renamed)

    linked = {end.name: source for source, end in links}
    nodes = dict(second.function.body.nodes)
    for end in second.inputs:
        if source := linked.get(end.name):
            copy = Node(end.new.node, "", dtypes=(end.dtype,))
            nodes[copy.name] = as_identity(copy, [source.new])
    front = to_graph_def(first.function.body, first.survey.opened.graph_def)
    back = to_graph_def(second.function.body.with_nodes(nodes), other.graph_def)

    inputs = [*first.inputs, *(end for end in second.inputs if end.name not in linked)]
    kept = [end for end in first.outputs if end not in linked.values()]
    whole = part_of(
        open_model(_merged(front, back)),
        inputs=[str(end.new) for end in inputs],
        outputs=[str(end.new) for end in (*second.outputs, *kept)],
    )

    def in_turn(feeds: Mapping[str, Any], observer: Observer | None) -> list[Array]:
        middle = dict(zip(first.outputs, first.expected(_own(feeds, first.inputs), observer)))
        passed = {name: middle[source] for name, source in linked.items()}
        results = second.expected(_own(feeds, second.inputs) | passed, observer)
        return [*results, *(middle[end] for end in kept)]

    whole.reference = in_turn
    whole.changes["connect"] = len(links)
    return whole


def _own(feeds: Mapping[str, Any], ends: Sequence[End]) -> dict[str, Any]:
    return {end.name: feeds[str(end.new)] for end in ends if str(end.new) in feeds}


def _links(first: Part, second: Part, connect: Mapping[str, str]) -> list[Link]:
    required = [end for end in second.inputs if not end.is_optional] or second.inputs
    if connect:
        outputs = {end.old: end for end in first.outputs}
        links = [
            (outputs[str(first.survey.ref(source, is_output=True))], second.input_named(name))
            for source, name in connect.items()
        ]
    elif len(first.outputs) == len(required) == 1:
        links = [(first.outputs[0], required[0])]
    else:
        sources, names = ([end.name for end in ends] for ends in (first.outputs, required))
        message = f"the first graph gives {sources} and the second takes {names}"
        raise PbconvError(printable(f"{message}; pair them with --connect OUT=IN"))
    if len({end for _, end in links}) < len(links):
        raise PbconvError("--connect gives one input two outputs")
    for source, end in links:
        fact = first.survey.fact(Ref.parse(source.old))
        if fact.dtype not in (None, end.dtype) or not shapes.compatible(fact.shape, end.shape):
            given, wanted = show_type(fact.dtype, fact.shape), show_type(end.dtype, end.shape)
            message = f"cannot connect {source.name}, which is {given}, to {end.name}: {wanted}"
            raise PbconvError(printable(message))
    return links


def _merged(front: GraphDef, back: GraphDef) -> GraphDef:
    """Besides nodes, the two may have functions, TF1 loops and tables of the same names."""
    taken = {f.signature.name for graph in (front, back) for f in graph.library.function}
    used = {function.signature.name for function in front.library.function}
    renamed = {}
    for function in back.library.function:
        if (name := function.signature.name) in used:
            renamed[name] = function.signature.name = unused_name(name, taken)
            taken.add(renamed[name])
    for key in ("frame_name", "shared_name"):
        _set_apart(key, front, back)
    for node in _nodes(back):
        node.op = renamed.get(node.op, node.op)
        for value in node.attr.values():
            for ref in (value.func, *value.list.func):
                if ref.name in renamed:
                    ref.name = renamed[ref.name]
    front.node.extend(back.node)
    front.library.function.extend(back.library.function)
    # An older version is the more lenient: it has the retired ops.
    front.versions.producer = min(front.versions.producer, back.versions.producer)
    front.versions.min_consumer = max(front.versions.min_consumer, back.versions.min_consumer)
    return front


def _set_apart(key: str, front: GraphDef, back: GraphDef) -> None:
    """Give this attr of `back` values that `front` does not use."""
    taken = {node.attr[key].s for node in _nodes(front) if key in node.attr}
    values = [node.attr[key] for node in _nodes(back) if key in node.attr and node.attr[key].s]
    while any(value.s in taken for value in values):
        for value in values:
            value.s += b"_"


def _nodes(graph: GraphDef) -> Iterator[NodeDef]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def
