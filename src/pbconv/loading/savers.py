"""Finding the nodes with which a graph restores itself."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pbconv.graph import Graph, Node, Ref
from pbconv.graph.order import reachable
from pbconv.loading.opening import Opened

V1_RESTORES = ("Restore", "RestoreSlice")


class Saver(NamedTuple):
    filename: str
    """The tensor that takes the checkpoint's path."""
    targets: list[str]


def find_saver(opened: Opened) -> Saver | None:
    saver = opened.meta_graph.saver_def if opened.meta_graph else None
    if saver and saver.restore_op_name:
        return Saver(saver.filename_tensor_name, [saver.restore_op_name])
    nodes = opened.graph.nodes
    users: dict[Ref, list[Node]] = defaultdict(list)
    for node in nodes.values():
        for ref in node.inputs:
            users[ref].append(node)
    savers: dict[str, list[str]] = defaultdict(list)
    for node in nodes.values():
        if node.op in ("RestoreV2", *V1_RESTORES) and node.inputs:
            savers[str(node.inputs[0])] += sorted(_assignments(node, users))
    for node in users[Ref("saver_filename")]:
        if _restores(node, opened.graph):
            savers["saver_filename"].append(node.name)
    if not savers:
        return None
    # Savers for some of the variables, or for their averages, are made besides the main one.
    return Saver(*max(savers.items(), key=lambda saver: len(saver[1])))


def _assignments(restore: Node, users: Mapping[Ref, list[Node]]) -> set[str]:
    """The last nodes on the ways that a RestoreV2's values take."""

    def following(node: Node) -> Sequence[Node]:
        return () if node.op == "Assign" else users.get(Ref(node.name), ())

    types = restore.attrs.get("dtypes")
    count = len(types) if isinstance(types, tuple) else 1
    first = [user for port in range(count) for user in users.get(Ref(restore.name, port), ())]
    return {node.name for node in reachable(first, following) if not following(node)}


def _restores(call: Node, graph: Graph) -> bool:
    bodies = [
        graph.functions[f.name].body for f in call.function_refs() if f.name in graph.functions
    ]
    return any(node.op == "RestoreV2" for body in bodies for node in body.nodes.values())
