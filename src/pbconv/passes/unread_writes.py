"""Dropping the writes to variables that no result reads.

Keras 3 advances a seed variable in each call of a layer with dropout, even where it drops nothing.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable

from pbconv.graph import Function, Node
from pbconv.graph.order import SWITCHES, reachable
from pbconv.graph.subgraph import VARIABLES
from pbconv.kernel import registry
from pbconv.kernel.state import resource_key
from pbconv.rewrite.editor import as_identity
from pbconv.rewrite.passes import Rewriter, graph_pass


def read_variables(function: Function) -> set[Hashable]:
    """The keys of those that its results depend on. Its calls must be inlined."""
    nodes = function.body.nodes
    # Through control edges, a TF1 branch's predicate decides values too.
    roots = [name for name, node in nodes.items() if node.op in SWITCHES]
    roots += [ref.node for ref in function.results]
    needed = reachable(roots, lambda name: [ref.node for ref in nodes[name].inputs])
    return {resource_key(nodes[name]) for name in needed if nodes[name].op in VARIABLES}


def writes(function: Function) -> dict[Node, Node]:
    """By each node that writes to a variable, that variable, if it can be traced."""
    nodes, found = function.body.nodes, {}
    for node in nodes.values():
        if (op := registry.find(node.op)) and op.writes_variable:
            target = nodes[node.inputs[0].node]
            while target.op == "Identity":
                target = nodes[target.inputs[0].node]
            if target.op in VARIABLES:
                found[node] = target
    return found


@graph_pass
def drop_unread_writes(rewriter: Rewriter) -> None:
    """For a function that is run alone, with its calls inlined."""
    function = rewriter.function
    read = read_variables(function)
    dropped = {
        node.name: as_identity(node, node.inputs[:1])
        if node.dtypes
        else node.replace(op="NoOp", inputs=(), attrs={})
        for node, variable in writes(function).items()
        if resource_key(variable) not in read
    }
    body = function.body.with_nodes(function.body.nodes | dropped)
    rewriter.replace(dataclasses.replace(function, body=body))
    rewriter.applied["drop_unread_writes"] += len(dropped)
