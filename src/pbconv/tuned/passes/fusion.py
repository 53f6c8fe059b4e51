"""Joining tuned layers, so that a chain of ops is one product and a few passes in place."""

from __future__ import annotations

from dataclasses import replace

from pbconv.base import shapes
from pbconv.graph import Node, Ref
from pbconv.passes.editor import FUSED, Editor, rule
from pbconv.tuned.convolution import Convolution
from pbconv.tuned.layer import Layer
from pbconv.tuned.passes import loops, lowering
from pbconv.tuned.passes.lowering import as_layer, layer_before

# Joining copies the list of stages, which must not make a long chain quadratic.
_MOST_STAGES = 16


def _broadcasts(node: Node, editor: Editor) -> bool:
    shape = editor.fact(Ref(node.name)).shape
    return any(editor.fact(ref).shape != shape for ref in node.inputs[1:])


@rule(FUSED)
def join_stages(node: Node, editor: Editor) -> Node | None:
    """Append elementwise stages to the layer before them."""
    layer = node.attrs["kernel"]
    if not isinstance(layer, Layer) or layer.product:
        return None
    if not (found := layer_before(node.inputs[0], editor)) or len(found[1].stages) > _MOST_STAGES:
        return None
    source, first = found
    if layer.item_shape is not None and _broadcasts(source, editor):
        return None
    return as_layer(node, first.then(layer), source.inputs + node.inputs[1:])


@rule("Reshape")
def join_reshapes(node: Node, editor: Editor) -> Node | None:
    """Let a layer give its result the shape in which it is wanted, so that more can join it."""
    shape = editor.fact(Ref(node.name)).shape
    found = layer_before(node.inputs[0], editor)
    if not found or not shape or not shapes.is_static(shape) or 0 in shape:
        return None
    source, layer = found
    if not shapes.is_static(editor.fact(node.inputs[0]).shape) or _broadcasts(source, editor):
        return None
    if editor.fact(node.inputs[1]).constant is None:
        return None
    return as_layer(node, replace(layer, item_shape=shape[1:]), source.inputs)


@rule(FUSED)
def join_pads(node: Node, editor: Editor) -> Node | None:
    """Make a Pad part of the convolution after it, which pads anyway."""
    layer = node.attrs["kernel"]
    product, pad = getattr(layer, "product", None), editor.producer(node.inputs[0], "Pad")
    if not isinstance(product, Convolution) or not pad or editor.fact(pad.inputs[0]).is_ref:
        return None
    cells, own = editor.fact(pad.inputs[1]).value, product.window.explicit_pads
    if cells is None or own is None or cells[[0, 3]].any():
        return None
    pads = tuple((before, after) for before, after in (cells[1:3] + own).tolist())
    product = replace(product, window=replace(product.window, explicit_pads=pads))
    layer = replace(layer, label=f"Pad+{layer.label}", product=product)
    return as_layer(node, layer, (pad.inputs[0], *node.inputs[1:]))


@rule(FUSED)
def finish_while_padding(node: Node, editor: Editor) -> Node | None:
    """Let a convolution take the last stage before it, to write that straight into its canvas."""
    layer = node.attrs["kernel"]
    product = getattr(layer, "product", None)
    if not isinstance(product, Convolution) or product.is_pointwise or product.before:
        return None
    found = layer_before(node.inputs[0], editor)
    if not found or not found[1].stages or not (found[1].product or found[1].stages[1:]):
        return None
    source, first = found
    last, channels = first.stages[-1], product.filters.shape[2]
    if last.takes_input or (last.constant is not None and channels % len(last.constant)):
        return None
    shortened = as_layer(source, replace(first, stages=first.stages[:-1]), source.inputs)
    made = editor.add_node(shortened, editor.fact(node.inputs[0]))
    layer = replace(layer, product=replace(product, before=last))
    return as_layer(node, layer, (made, *node.inputs[1:]))


FUSING = (
    lowering.lower_convolutions,
    lowering.lower_matrix_products,
    lowering.lower_means,
    lowering.lower_activations,
    lowering.lower_batch_norms,
    lowering.lower_arithmetic,
    loops.multiply_whole_lists,
    join_stages,
    loops.hoist_biases,
    join_reshapes,
    join_pads,
    finish_while_padding,
)
