"""Which TF1 loops a run takes as While, so that their bodies are planned and tuned as functions."""

from __future__ import annotations

from pbconv.base.errors import UnsupportedError
from pbconv.graph import Function
from pbconv.graph.order import ENTERS

_PRODUCTS = ("MatMul", "Conv2D", "_FusedMatMul", "_FusedConv2D")


def with_functional_loops(function: Function) -> Function | None:
    """None, unless the graph is a neural network with loops, and has such a form.

    It assumes a run that writes to no variable. A list allows what a TensorArray refuses, such as a
    second write to an element, so other graphs, which would gain little, stay as they are.
    """
    ops = {node.op for node in function.body.nodes.values()}
    if ops.isdisjoint(ENTERS) or ops.isdisjoint(_PRODUCTS):
        return None
    from pbconv.passes.control_flow.functional import to_functional  # Few graphs need it.

    try:
        return to_functional(function)
    except UnsupportedError:
        return None
