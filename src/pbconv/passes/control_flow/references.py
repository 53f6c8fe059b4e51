"""TF1's reference variables, which no function can be given."""

from __future__ import annotations

from collections.abc import Mapping

from pbconv.graph import Node
from pbconv.graph.order import TF1_CONTROL_FLOW
from pbconv.rewrite.nodes import make, refusal
from pbconv.schema import opdefs

CHANGES_A_VARIABLE = "it changes a reference variable within a branch or a loop"
# Freezing leaves updates on what are now constants. Each gives its new value, and stores nothing.
_ON_CONSTANTS = {
    "Assign": ("Identity", [1]),
    "AssignAdd": ("AddV2", [0, 1]),
    "AssignSub": ("Sub", [0, 1]),
    "RefIdentity": ("Identity", [0]),
}


def find_assignments(nodes: Mapping[str, Node]) -> tuple[dict[str, Node], list[str]]:
    """The nodes, with plain ops for updates of constants, and those that do need a reference."""
    references: dict[str, bool] = {}
    """Whether each node's reference has come through control flow."""
    repaired, assignments = dict(nodes), []
    for name, node in nodes.items():
        if (op_def := opdefs.find(node.op)) is None or op_def.is_open:
            continue
        args = opdefs.spread(op_def.inputs, node.attrs)
        taken = [r.node for r, arg in zip(node.inputs, args) if arg.is_ref and r.node in references]
        is_routed = any(references[source] for source in taken)
        if not taken and node.op in _ON_CONSTANTS:
            repaired[name] = _on_constant(node)
        elif taken and node.op not in TF1_CONTROL_FLOW and node.op != "RefIdentity":
            if is_routed:
                raise refusal(node, CHANGES_A_VARIABLE)
            assignments.append(name)
        if op_def.outputs and op_def.outputs[0].is_ref and (taken or not node.inputs):
            references[name] = is_routed or node.op in TF1_CONTROL_FLOW
    return repaired, assignments


def _on_constant(node: Node) -> Node:
    op, places = _ON_CONSTANTS[node.op]
    inputs = [node.inputs[place] for place in places]
    return make(node.name, op, inputs, node.controls, T=node.attrs["T"])
