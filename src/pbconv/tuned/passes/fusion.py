"""Joining tuned layers, so that a chain of ops is one product and a few passes in place.

Each rule assumes that nothing else uses the tensor between the two, which is never made.
"""

from __future__ import annotations

from dataclasses import replace

from pbconv.base import shapes
from pbconv.graph import Node, Ref
from pbconv.rewrite.editor import FUSED, Editor, rule
from pbconv.tuned.convolution import Convolution
from pbconv.tuned.passes.nodes import REMARKS, as_fused, layer_before, layer_of, with_remark

# Joining copies the list of stages, which must not make a long chain quadratic.
_MOST_STAGES = 16


def _broadcasts(node: Node, editor: Editor) -> bool:
    """Whether an operand needs the layer's result in the shape that it has now."""
    shape = editor.fact(Ref(node.name)).shape
    return any(editor.fact(ref).shape != shape for ref in node.inputs[1:])


@rule(FUSED)
def join_stages(node: Node, editor: Editor) -> Node | None:
    """Append elementwise stages to the layer before them."""
    layer = layer_of(node)
    if not layer or layer.product:
        return None
    if not (found := layer_before(node.inputs[0], editor)) or len(found[1].stages) > _MOST_STAGES:
        return None
    source, first = found
    if layer.item_shape is not None and _broadcasts(source, editor):
        return None
    return as_fused(node, first.then(layer), source.inputs + node.inputs[1:])


@rule("Reshape", "Squeeze", "ExpandDims")
def join_reshapes(node: Node, editor: Editor) -> Node | None:
    """Let a layer give its result the shape in which it is wanted, so that more can join it.

    Assumes that both shapes are known in full, and so have been checked against each other.
    """
    shape = editor.fact(Ref(node.name)).shape
    found = layer_before(node.inputs[0], editor)
    if not found or not shape or not shapes.is_static(shape) or 0 in shape:
        return None
    source, layer = found
    if not shapes.is_static(editor.fact(node.inputs[0]).shape) or _broadcasts(source, editor):
        return None
    if not all(editor.fact(ref).constant for ref in node.inputs[1:]):
        return None
    return as_fused(node, replace(layer, item_shape=shape[1:]), source.inputs)


@rule(FUSED)
def finish_while_padding(node: Node, editor: Editor) -> Node | None:
    """Let a convolution take the last stage before it, to write that straight into its canvas.

    Assumes that the stage has no other input, and that its constant repeats with each pixel.
    """
    layer = layer_of(node)
    if not layer or not isinstance(product := layer.product, Convolution):
        return None
    found = layer_before(node.inputs[0], editor)
    if product.is_pointwise or product.before or not found:
        return None
    source, first = found
    if not first.stages or not (first.product or first.stages[1:]):
        return None
    last, channels = first.stages[-1], product.weights.shape[2]
    if last.takes_input or (last.constant is not None and channels % len(last.constant)):
        return None
    shortened = as_fused(source, replace(first, stages=first.stages[:-1]), source.inputs)
    made = editor.add_node(shortened, editor.fact(node.inputs[0]))
    layer = replace(layer, product=replace(product, before=last))
    return as_fused(node, layer, (made, *node.inputs[1:]))


@rule(FUSED)
def remark_on_unjoined(node: Node, editor: Editor) -> Node | None:
    layer, source = layer_of(node), editor.producer(node.inputs[0], FUSED)
    if not layer or layer.product or not source or REMARKS in node.attrs:
        return None
    if editor.uses(node.inputs[0]) < 2:
        return None
    return with_remark(node, "not fused: its input is also fetched, or used elsewhere")


RULES = (join_stages, join_reshapes, finish_while_padding, remark_on_unjoined)
