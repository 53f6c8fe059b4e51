"""Cutting out the part of a graph that lies between feeds and fetches."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pbconv.base.dtypes import DType
from pbconv.graph.nodes import Function, Graph, Node, Ref
from pbconv.graph.order import unused_name

VARIABLES = frozenset({"Variable", "VariableV2", "VarHandleOp"})
PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2"})
FEEDABLE = PLACEHOLDERS | {"PlaceholderWithDefault"}


class Between(NamedTuple):
    nodes: dict[str, Node]
    """Those that must run."""
    used: set[Ref]
    """The fed tensors whose values matter."""


def between(graph: Graph, fed: Iterable[Ref], fetches: Sequence[Ref]) -> Between:
    """What `extract` would keep, for questions that need no types."""
    feeds = dict.fromkeys(fed)
    function = extract(graph, feeds, fetches)
    args = dict(zip(function.args, feeds))
    nodes = {name: node for name, node in function.body.nodes.items() if name not in args}
    read = [*function.results, *(ref for node in nodes.values() for ref in node.inputs)]
    return Between(nodes, {args[ref.node] for ref in read if ref.node in args})


def extract(
    graph: Graph,
    feeds: Mapping[Ref, DType | None],
    fetches: Sequence[Ref],
    targets: Sequence[str] = (),
) -> Function:
    """What it takes to compute `fetches` and run `targets`, as a function of the `feeds`."""
    nodes: dict[str, Node] = {}
    args: dict[Ref, Ref] = {}
    for index, (ref, dtype) in enumerate(feeds.items()):
        name = unused_name(f"{ref.node}:{ref.port}", graph.nodes)
        nodes[name] = Node(name, "_Arg", attrs={"T": dtype, "index": index})
        args[ref] = Ref(name)
    # As in TensorFlow, a control edge still runs a fed node, unless that is a placeholder.
    stand_ins = {ref.node for ref in feeds if graph.nodes[ref.node].op in FEEDABLE}
    results = tuple(args.get(ref, ref) for ref in fetches)
    targets = tuple(name for name in targets if name not in stand_ins)

    needed: dict[str, Node] = {}
    pending = [ref.node for ref in results] + list(targets)
    while pending:
        name = pending.pop()
        if name in needed or not (node := graph.nodes.get(name)):
            continue
        inputs, controls = node.inputs, node.controls
        for ref in node.inputs:
            if ref not in args:
                pending.append(ref.node)
            elif inputs is node.inputs:
                inputs = tuple(map(args.get, inputs, inputs))
        if controls:
            controls = tuple([control for control in controls if control not in stand_ins])
            pending += controls
        is_same = inputs is node.inputs and controls == node.controls
        needed[name] = node if is_same else node.reading(inputs, controls)
    nodes |= {name: needed[name] for name in graph.nodes if name in needed}

    duplicates = tuple(n for n in graph.duplicates if n.name in needed or Ref(n.name) in feeds)
    return Function(
        "",
        Graph(nodes, graph.functions, graph.producer, duplicates),
        args=tuple(ref.node for ref in args.values()),
        results=results,
        result_names=tuple(map(str, fetches)),
        result_dtypes=(None,) * len(results),
        control_results=targets,
    )


def cut(
    graph: Graph, placeholders: Mapping[Ref, Node], fetches: Sequence[Ref]
) -> tuple[Function, dict[Ref, str]]:
    """As `extract`, but a graph of its own, with a placeholder where each tensor would be fed.

    Also gives each placeholder's name. It is that of the tensor's node, unless that still runs.
    """
    optional = {ref: node for ref, node in placeholders.items() if node.inputs}
    plain = {ref: node for ref, node in placeholders.items() if ref not in optional}
    nodes = graph.nodes | {ref.node: node for ref, node in optional.items()}
    # A node that is only waited for need not run: what waits for it can wait for its placeholder.
    running = between(graph.with_nodes(nodes), plain, [*fetches, *optional]).nodes
    read = {ref for node in running.values() for ref in node.inputs}.union(fetches)
    still_read = {ref.node for ref in read if ref not in plain}
    whole = {
        ref: node for ref, node in plain.items() if not ref.port and ref.node not in still_read
    }
    names = {ref: ref.node for ref in (*optional, *whole)}
    for ref in plain.keys() - whole.keys():
        names[ref] = unused_name(f"{ref.node}_{ref.port}", nodes)
    for ref, node in plain.items():
        nodes[names[ref]] = node.replace(name=names[ref], controls=())

    moved = {ref: Ref(name) for ref, name in names.items()}
    nodes |= {
        name: node.replace(inputs=tuple(moved.get(ref, ref) for ref in node.inputs))
        for name, node in nodes.items()
        if not moved.keys().isdisjoint(node.inputs)
    }
    results = [moved.get(ref, ref) for ref in fetches]
    body = extract(graph.with_nodes(nodes), {}, results, list(names.values())).body
    return Function.of(body, results), names
