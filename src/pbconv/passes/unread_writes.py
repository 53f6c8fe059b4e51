"""Dropping the writes to variables that no result reads.

Keras 3 advances a seed variable in each call of a layer with dropout, even where it drops nothing.
"""

from __future__ import annotations

import dataclasses

from pbconv.graph import Node
from pbconv.graph.order import SWITCHES, reachable
from pbconv.graph.subgraph import VARIABLES
from pbconv.kernel import registry
from pbconv.kernel.state import resource_key
from pbconv.rewrite.editor import as_identity
from pbconv.rewrite.passes import Rewriter, graph_pass


@graph_pass
def drop_unread_writes(rewriter: Rewriter) -> None:
    """For a function that is run alone, with its calls inlined."""
    function = rewriter.function
    nodes = function.body.nodes
    # Through control edges, a TF1 branch's predicate decides values too.
    roots = [name for name, node in nodes.items() if node.op in SWITCHES]
    roots += [ref.node for ref in function.results]
    needed = reachable(roots, lambda name: [ref.node for ref in nodes[name].inputs])
    read = {resource_key(nodes[name]) for name in needed if nodes[name].op in VARIABLES}

    def is_unread(write: Node) -> bool:
        target = nodes[write.inputs[0].node]
        while target.op == "Identity":
            target = nodes[target.inputs[0].node]
        return target.op in VARIABLES and resource_key(target) not in read

    dropped = {
        name: as_identity(node, node.inputs[:1])
        if node.dtypes
        else node.replace(op="NoOp", inputs=(), attrs={})
        for name, node in nodes.items()
        if (op := registry.find(node.op)) and op.writes_variable and is_unread(node)
    }
    body = function.body.with_nodes(nodes | dropped)
    rewriter.replace(dataclasses.replace(function, body=body))
    rewriter.applied["drop_unread_writes"] += len(dropped)
