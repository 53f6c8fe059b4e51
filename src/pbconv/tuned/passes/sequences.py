"""Loops that are only LSTM or GRU cells, as one kernel for the whole sequence."""

from __future__ import annotations

from pbconv.graph import Function, Node
from pbconv.infer.calls import WHILES
from pbconv.rewrite.editor import Editor
from pbconv.tuned import sharing
from pbconv.tuned.passes.nodes import as_fused, lowering


def has_gated_loop(function: Function) -> bool:
    """A quick look, since recognizing a cell simplifies each loop's body once more."""
    nodes = function.body.nodes.values()
    return any(node.op in WHILES and _has_gate(node, function) for node in nodes)


def _has_gate(loop: Node, function: Function) -> bool:
    body = function.body.functions.get(getattr(loop.attrs.get("body"), "name", ""))
    return body is not None and any(node.op == "Sigmoid" for node in body.body.nodes.values())


@lowering("_Lstm", "_Gru")
def lower_sequences(node: Node, editor: Editor) -> Node | str:
    """Assumes constant weights, and a known number of features, which has been checked."""
    import hashlib

    from pbconv.tuned.sequences import Gru, Lstm

    x, states = node.inputs[0], node.inputs[4:]
    weights = [value for ref in node.inputs[1:4] if (value := editor.constant(ref)) is not None]
    if len(weights) < 3:
        return "its weights are not constant"
    shape = editor.fact(x).shape
    if not shape or not shape[-1] or weights[1].shape[1] < 2:
        return "its input's features are not known, or it has just one cell"
    # Each plan gathers the weights anew, so they are known again by their values.
    digests = [(hashlib.sha256(values.tobytes()).digest(), values.shape) for values in weights]
    recipe = (node.op, node.attrs.get("linear_before_reset"), *digests)
    if (kernel := sharing.recall(*recipe)) is None:
        w, r, b = weights
        made = Lstm.of(w, r, b) if node.op == "_Lstm" else Gru.of(w, r, b, bool(recipe[1]))
        kernel = sharing.remember(made, *recipe)
    return as_fused(node, kernel, [x, *states]).replace(dtypes=node.dtypes)
