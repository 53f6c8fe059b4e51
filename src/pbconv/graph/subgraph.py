"""Cutting out the part of a graph that lies between feeds and fetches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pbconv.base.dtypes import DType
from pbconv.graph.nodes import Function, Graph, Node, Ref
from pbconv.graph.order import unused_name

PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2"})
FEEDABLE = PLACEHOLDERS | {"PlaceholderWithDefault"}


def extract(
    graph: Graph, feeds: Mapping[Ref, DType], fetches: Sequence[Ref], targets: Sequence[str] = ()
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
        if name in needed or name not in graph.nodes:
            continue
        node = graph.nodes[name]
        if not (args.keys().isdisjoint(node.inputs) and stand_ins.isdisjoint(node.controls)):
            node = node.replace(
                inputs=tuple(args.get(ref, ref) for ref in node.inputs),
                controls=tuple(control for control in node.controls if control not in stand_ins),
            )
        needed[name] = node
        pending += node.sources()
    nodes.update((name, needed[name]) for name in graph.nodes if name in needed)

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
