"""A bare graph does not declare its inputs and outputs; these are the likely ones."""

from __future__ import annotations

import re

from pbconv.graph.nodes import Graph, Node
from pbconv.graph.order import TF1_CONTROL_FLOW, sort_nodes
from pbconv.graph.subgraph import FEEDABLE, PLACEHOLDERS

_HOUSEKEEPING_OPS = re.compile(
    r"Save(V2|Slices)?|Restore(V2|Slice)?|ShardedFile\w+|MergeV2Checkpoints|\w*Summary\w*"
    r"|(Resource)?(Sparse)?Apply\w+|IsVariableInitialized|VarIsInitializedOp"
)
_HOUSEKEEPING_SCOPES = re.compile(r"(^|/)(gradients|gradient_tape)(_\d+)?/|^save(_\d+)?/")
_NEVER_OUTPUTS = (
    FEEDABLE
    | (TF1_CONTROL_FLOW - {"Merge", "Exit"})
    | {"Const", "NoOp", "Assert", "Assign", "AssignAdd", "AssignSub", "VariableV2", "Variable"}
)


def likely_inputs(graph: Graph) -> list[str]:
    return [node.name for node in graph.nodes.values() if node.op in PLACEHOLDERS]


def likely_outputs(graph: Graph) -> list[str]:
    """Nodes that nothing uses but savers, optimizers and summaries."""
    ends = [node for node in _ends(graph) if node.op not in _NEVER_OUTPUTS]
    return [node.name for node in ends]


def _ends(graph: Graph) -> list[Node]:
    nodes, _ = sort_nodes(graph.nodes)
    housekeeping: set[str] = set()
    fed: set[str] = set()
    used: set[str] = set()
    for name, node in nodes.items():
        sources = [ref.node for ref in node.inputs]
        if (
            _HOUSEKEEPING_OPS.fullmatch(node.op)
            or _HOUSEKEEPING_SCOPES.search(name)
            or not housekeeping.isdisjoint(sources)
        ):
            housekeeping.add(name)
            continue
        used.update(sources)
        if node.op in FEEDABLE or not fed.isdisjoint(sources):
            fed.add(name)
    ends = [n for n in graph.nodes.values() if n.name not in used and n.name not in housekeeping]
    return [node for node in ends if node.name in fed] or ends
