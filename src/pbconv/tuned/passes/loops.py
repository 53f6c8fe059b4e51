"""Rewrites for the bodies of recurrent networks."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pbconv.base import shapes
from pbconv.graph import Node, Ref
from pbconv.rewrite.editor import FUSED, Editor, rule
from pbconv.rewrite.matcher import OneOf, Op, matches, number_of
from pbconv.tuned.dense import Dense
from pbconv.tuned.passes.nodes import as_fused, layer_of, obstacle
from pbconv.tuned.stages import Role

if TYPE_CHECKING:
    from pbconv.tuned.cells import Part

_FORGET = Op("Sigmoid", OneOf(Op("AddV2", "forget", "bias"), "forget"))
_ADMITTED = Op("Mul", Op("Sigmoid", "admit"), Op("Tanh", "candidate"))
_STATE = Op("AddV2", Op("Mul", _FORGET, "state"), _ADMITTED)
_OUTPUT = Op("Mul", Op("Sigmoid", "release"), Op("Tanh", "state"))
# Larger tensors gain more from layers, which work in place.
_MOST_GATE_VALUES = 2**16


class _Gates(NamedTuple):
    whole: Ref
    width: int
    parts: list[Part]


def _gates(node: Node, refs: list[Ref], state: Ref, editor: Editor) -> _Gates | None:
    """If these are outputs of one Split of the last axis, each with the state's known shape."""
    split = editor.producer(refs[0], "Split")
    if not split or any(ref.node != split.name for ref in refs):
        return None
    if obstacle(node, editor) or obstacle(split, editor) or editor.fact(state).is_ref:
        return None
    whole, shape = editor.fact(split.inputs[1]).shape, editor.fact(refs[0]).shape
    if not whole or not shapes.is_static(whole) or not shapes.is_static(shape):
        return None
    if editor.fact(state).shape != shape or shape[:-1] != whole[:-1]:
        return None
    if not 0 < (shapes.size(whole) or 0) <= _MOST_GATE_VALUES:
        return None
    size = shape[-1]
    parts = [(..., slice(ref.port * size, (ref.port + 1) * size)) for ref in refs]
    return _Gates(split.inputs[1], whole[-1], parts)


def _follows_tanh(node: Node, editor: Editor) -> bool:
    return any(editor.producer(ref, "Tanh") for ref in node.inputs)


@rule("AddV2", after=["Split"])
def fuse_lstm_states(node: Node, editor: Editor) -> Node | None:
    products = (editor.producer(ref, "Mul") for ref in node.inputs)
    if not any(product and _follows_tanh(product, editor) for product in products):
        return None
    for match in matches(_STATE, node, editor):
        refs = [match[name] for name in ("forget", "admit", "candidate")]
        gates = _gates(node, refs, match["state"], editor)
        bias = number_of(match["bias"], editor) if "bias" in match.refs else 0
        if gates and bias is not None and len(set(refs)) == len(refs):
            negated = np.zeros(gates.width, np.float32)
            negated[gates.parts[0]] = -bias
            whole = np.broadcast_to(negated, editor.fact(gates.whole).shape).copy()  # type: ignore[arg-type]
            from pbconv.tuned.cells import LstmState

            kernel = LstmState(gates.parts[0], gates.parts[1], gates.parts[2], whole)
            return as_fused(node, kernel, [gates.whole, match["state"]])
    return None


@rule("Mul", after=["Split"])
def fuse_lstm_outputs(node: Node, editor: Editor) -> Node | None:
    if not _follows_tanh(node, editor):
        return None
    for match in matches(_OUTPUT, node, editor):
        # With both from the same Split, this is the half of a state that is still to be found.
        if match["state"].node == match["release"].node:
            continue
        if gates := _gates(node, [match["release"]], match["state"], editor):
            from pbconv.tuned.cells import LstmOutput

            return as_fused(node, LstmOutput(gates.parts[0]), [gates.whole, match["state"]])
    return None


@rule(FUSED)
def multiply_whole_lists(node: Node, editor: Editor) -> Node | None:
    """Take the product with a step's input out of the loop."""
    layer, item = layer_of(node), editor.producer(node.inputs[0], "TensorListGetItem")
    if not item or not layer or not isinstance(layer.product, Dense):
        return None
    if layer.stages or layer.item_shape is not None or editor.fact(item.inputs[1]).shape != ():
        return None
    if layer.product.taken_axes > 1 or any(editor.fact(ref).is_ref for ref in item.inputs):
        return None
    from pbconv.tuned.recurrent import ListLayer

    return as_fused(node, ListLayer(layer, layer.product.weights.shape[1]), item.inputs)


@rule(FUSED)
def hoist_biases(node: Node, editor: Editor) -> Node | None:
    """In state @ U + input @ W + bias, add the bias outside the loop.

    Assumes a bias of moderate size, which repeats with each row.
    """
    layer = layer_of(node)
    if not layer or not isinstance(layer.product, Dense) or layer.item_shape is not None:
        return None
    if len(layer.stages) < 2 or layer.stages[0].role is not Role.SUM:
        return None
    joining, bias, *rest = layer.stages
    source = editor.absorbable(node.inputs[1], FUSED)
    if not source or layer_of(source) or bias.constant is None or not bias.is_movable_shift:
        return None
    from pbconv.tuned.recurrent import ListLayer

    if not isinstance(hoisted := source.attrs["kernel"], ListLayer):
        return None
    if hoisted.width != layer.product.weights.shape[1] or hoisted.width % len(bias.constant):
        return None
    kernel = ListLayer(hoisted.layer.with_stage(bias), hoisted.width)
    term = editor.add_node(as_fused(source, kernel, source.inputs), editor.fact(node.inputs[1]))
    layer = replace(layer, stages=(joining, *rest))
    return as_fused(node, layer, (node.inputs[0], term, *node.inputs[2:]))


CELLS = (fuse_lstm_states, fuse_lstm_outputs)
HOISTING = (multiply_whole_lists, hoist_biases)
