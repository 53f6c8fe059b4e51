"""Dropping control edges, for a target that has no side effects to order."""

from __future__ import annotations

import dataclasses

from pbconv.graph.order import ancestors
from pbconv.rewrite.passes import Rewriter, graph_pass
from pbconv.schema.op_sets import TABLE_FILLERS


@graph_pass
def drop_control_edges(rewriter: Rewriter) -> None:
    """Assertions go with them. All that is left to order is filling a table before reading it."""
    function = rewriter.function
    bare = {name: node.replace(controls=()) for name, node in function.body.nodes.items()}
    needed = ancestors(bare, [*function.args, *(ref.node for ref in function.results)])
    fillers = [
        name
        for name, node in bare.items()
        if node.op in TABLE_FILLERS and node.inputs[0].node in needed
    ]
    needed |= ancestors(bare, fillers)
    body = function.body.with_nodes({name: bare[name] for name in bare if name in needed})
    rewriter.replace(dataclasses.replace(function, body=body, control_results=tuple(fillers)))
