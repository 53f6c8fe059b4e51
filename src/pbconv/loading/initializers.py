"""The initializers that a frozen graph keeps for its tables, though no output waits for them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from pbconv.graph import Graph, Node, Ref
from pbconv.graph.order import ancestors, reachable, unused_name
from pbconv.graph.subgraph import FEEDABLE
from pbconv.kernel.state import resource_key
from pbconv.schema import opdefs
from pbconv.schema.op_sets import NAMED_TABLES, TABLE_FILLERS

_MOST_IDENTITIES = 32


def constant_initializers(graph: Graph) -> dict[str, list[Node]]:
    """The nodes that fill tables from constants, with those tables. No table has two."""
    nodes = graph.nodes
    users: dict[str, list[str]] = defaultdict(list)
    for name, node in nodes.items():
        for source in node.sources():
            users[source].append(name)
    changing = [name for name, node in nodes.items() if not _is_steady(node, graph)]
    varying = reachable(changing, lambda name: users.get(name, ()))
    working = [name for name, node in nodes.items() if node.op != "NoOp"]
    awaited = ancestors(nodes, [source for name in working for source in nodes[name].sources()])

    found = {}
    for name, node in nodes.items():
        if tables := list(_tables_filled(node, graph)):
            found[name] = tables
    counts = Counter(resource_key(table) for tables in found.values() for table in tables)
    return {
        name: tables
        for name, tables in found.items()
        if name not in varying
        and name not in awaited
        and all(counts[resource_key(table)] == 1 for table in tables)
    }


def with_initializers(rewritten: Graph, original: Graph) -> Graph:
    """Put back the constant initializers of the tables that are left, and their init op."""
    left = {name for name, node in rewritten.nodes.items() if _is_table(node)}
    if left.isdisjoint(original.nodes):
        return rewritten
    wanted = {
        name
        for name, tables in constant_initializers(original).items()
        if name not in rewritten.nodes and any(table.name in left for table in tables)
    }
    needed = ancestors(original.nodes, wanted)
    nodes = dict(rewritten.nodes)
    names: dict[str, str] = {}
    copies = []
    for name, node in original.nodes.items():
        is_init_op = node.op == "NoOp" and not wanted.isdisjoint(node.controls)
        if name in needed and name in left:
            names[name] = name
        elif name in needed or is_init_op:
            names[name] = unused_name(name, nodes)
            nodes[names[name]] = node
            copies.append(node)
    for node in copies:
        nodes[names[node.name]] = node.replace(
            name=names[node.name],
            inputs=tuple(Ref(names.get(ref.node, ref.node), ref.port) for ref in node.inputs),
            controls=tuple(names[control] for control in node.controls if control in names),
        )
    return rewritten.with_nodes(nodes)


def _is_table(node: Node) -> bool:
    is_named = all(isinstance(part, str) for part in resource_key(node))
    return node.op in NAMED_TABLES and is_named


def _fills(node: Node, graph: Graph) -> bool:
    """TF2 puts the op in a function of its own, which looks nothing up."""
    if node.op in TABLE_FILLERS:
        return True
    bodies = [graph.functions[name].body for name in node.may_call() if name in graph.functions]
    inner = [inner for body in bodies for inner in body.nodes.values()]
    fillers = [found for found in inner if found.op in TABLE_FILLERS]
    return bool(fillers) and all(found in fillers or _is_pure(found) for found in inner)


def _is_pure(node: Node) -> bool:
    if node.op == "_Arg":
        return True
    op_def = opdefs.find(node.op)
    return op_def is not None and not op_def.stateful and node.op not in FEEDABLE


def _is_steady(node: Node, graph: Graph) -> bool:
    """Whether it is the same on every run, if its inputs are."""
    return node.op != "_Arg" and (_is_pure(node) or _is_table(node) or _fills(node, graph))


def _tables_filled(node: Node, graph: Graph) -> Iterator[Node]:
    if node.op in TABLE_FILLERS or any(name in graph.functions for name in node.may_call()):
        origins = [_origin(ref, graph) for ref in node.inputs]
        tables = [origin for origin in origins if origin and _is_table(origin)]
        if tables and _fills(node, graph):
            yield from tables


def _origin(ref: Ref, graph: Graph) -> Node | None:
    """The node behind the Identities that inlining a function leaves."""
    node = graph.nodes.get(ref.node)
    for _ in range(_MOST_IDENTITIES):
        if node and node.op == "Identity" and node.inputs:
            node = graph.nodes.get(node.inputs[0].node)
    return node
