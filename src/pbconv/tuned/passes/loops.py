"""Rewrites for the bodies of recurrent networks."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from pbconv.base import dtypes
from pbconv.graph import Node, Ref
from pbconv.passes.editor import FUSED, Editor, as_identity, rule
from pbconv.passes.simplify.cleanup import operand_pairs, scalar_of
from pbconv.tuned.dense import Dense
from pbconv.tuned.layer import Layer
from pbconv.tuned.passes.lowering import as_layer, is_tunable
from pbconv.tuned.stages import Stage, with_constant

# A sigmoid is a tanh between two scalings, so gates of both kinds can share one call.
_SCALE_AND_SHIFT = {"Sigmoid": (0.5, 0.5), "Tanh": (1, 0)}


def _gate(ref: Ref, editor: Editor) -> tuple[Node, float] | None:
    """The activation that alone uses `ref`, and what is added on the way to it."""
    user, bias = editor.only_user(ref), 0.0
    if user and user.op in ("Add", "AddV2"):
        others = [other for x, other in operand_pairs(user) if x == ref]
        number = scalar_of(others[0], editor)
        if number is None or editor.fact(others[0]).shape:
            return None
        user, bias = editor.only_user(Ref(user.name)), number
    if not user or user.op not in _SCALE_AND_SHIFT:
        return None
    # Relative errors near zero grow, which a product hides but a logarithm would not.
    gated = editor.only_user(Ref(user.name))
    return (user, bias) if user.op == "Tanh" or (gated and gated.op == "Mul") else None


@rule("Split")
def activate_before_splitting(node: Node, editor: Editor) -> Node | None:
    """Apply the activations of an LSTM's gates to them all at once."""
    axis, whole = editor.fact(node.inputs[0]).value, editor.fact(node.inputs[1])
    count = node.attrs["num_split"]
    if not is_tunable(node, editor) or axis is None or count < 2:
        return None
    shape = whole.shape or ()
    if len(shape) < 2 or not shape[-1] or axis.item() not in (-1, len(shape) - 1):
        return None
    gates = [gate for port in range(count) if (gate := _gate(Ref(node.name, port), editor))]
    if len(gates) < count or gates[0][0].name in editor.replacements:
        return None
    scales, shifts = zip(*(_SCALE_AND_SHIFT[activation.op] for activation, _ in gates))
    biases = [bias for _, bias in gates]
    spread = partial(np.repeat, repeats=shape[-1] // count)
    stages = (
        *[with_constant(np.add, spread(biases))] * any(biases),
        with_constant(np.multiply, spread(scales)),
        Stage(np.tanh),
        with_constant(np.multiply, spread(scales)),
        with_constant(np.add, spread(shifts)),
    )
    activated = Node(f"{node.name}/gates", "", dtypes=(dtypes.FLOAT32,))
    layer = as_layer(activated, Layer("Gates", stages=stages), node.inputs[1:])
    for port, (activation, _) in enumerate(gates):
        editor.replacements[activation.name] = Ref(node.name, port)
    return node.replace(inputs=(node.inputs[0], editor.add_node(layer, whole.without_value())))


@rule(*_SCALE_AND_SHIFT)
def drop_applied_activations(node: Node, editor: Editor) -> Node | None:
    gate = editor.replacements.get(node.name)
    return gate and as_identity(node, [gate])


@rule(FUSED)
def multiply_whole_lists(node: Node, editor: Editor) -> Node | None:
    """Take the product with a step's input out of the loop."""
    layer, item = node.attrs["kernel"], editor.absorbable(node.inputs[0], "TensorListGetItem")
    if not item or not isinstance(layer, Layer) or not isinstance(layer.product, Dense):
        return None
    if layer.stages or layer.item_shape is not None or editor.fact(item.inputs[1]).shape != ():
        return None
    from pbconv.tuned.recurrent import ListLayer

    kernel = ListLayer(layer, layer.product.weights.shape[1])
    return node.replace(inputs=item.inputs, attrs={"kernel": kernel})


@rule(FUSED)
def hoist_biases(node: Node, editor: Editor) -> Node | None:
    """In (state @ U + input @ W + bias) * scale, do all that can be done outside the loop."""
    layer = node.attrs["kernel"]
    if not isinstance(layer, Layer) or not isinstance(layer.product, Dense):
        return None
    if layer.item_shape is not None or len(layer.stages) < 2 or not layer.stages[0].takes_input:
        return None
    source = editor.absorbable(node.inputs[1], FUSED)
    if not source or isinstance(hoisted := source.attrs["kernel"], Layer):
        return None
    joining, stage, *rest = layer.stages
    if joining.function is not np.add or stage.constant is None:
        return None
    if hoisted.width != layer.product.weights.shape[1] or hoisted.width % len(stage.constant):
        return None
    product: Dense | None = layer.product if stage.function is np.add else None
    if stage.function is np.multiply and np.isfinite(stage.constant).all():
        product = layer.product.scaled(stage.constant)
    if product is None:
        return None
    kernel = type(hoisted)(hoisted.layer.with_stage(stage), hoisted.width)
    term = editor.add_node(source.replace(attrs={"kernel": kernel}), editor.fact(node.inputs[1]))
    layer = replace(layer, product=product, stages=(joining, *rest))
    return as_layer(node, layer, (node.inputs[0], term, *node.inputs[2:]))
