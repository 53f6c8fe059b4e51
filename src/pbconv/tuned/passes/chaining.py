"""The layers whose time goes to moving values, such as pools and Softmax, and chains of them."""

from __future__ import annotations

import math
from dataclasses import replace

from pbconv.base import dtypes, shapes
from pbconv.graph import Node, Ref
from pbconv.kernel.facts import Fact
from pbconv.rewrite.editor import FUSED, Editor, rule
from pbconv.schema.window import window_of
from pbconv.tuned import stages
from pbconv.tuned.chains import ROWS_PER_SHARED_ROW, Chain
from pbconv.tuned.convolution import Convolution
from pbconv.tuned.layer import Layer
from pbconv.tuned.passes.nodes import as_fused, layer_before, layer_of, obstacle
from pbconv.tuned.pools import Pool
from pbconv.tuned.product import Product

_LEAST_VALUES = 2**16
_MOST_EXACT_FLOAT = 2**24


def _is_large(shape: shapes.Shape) -> bool:
    size = shapes.size(shape)
    return size is None or size >= _LEAST_VALUES


@rule("MaxPool", "AvgPool")
def lower_pools(node: Node, editor: Editor) -> Node | None:
    """Assumes a window of several cells, within one channel."""
    shape = editor.fact(node.inputs[0]).shape
    if obstacle(node, editor) or not shape or not shape[-1] or not _is_large(shape):
        return None
    window = window_of(node.op, node.attrs)
    if window.depth > 1 or math.prod(window.size) == 1:
        return None
    pool = Pool(node.op == "AvgPool", window=window)
    return as_fused(node, Layer(node.op, pool), node.inputs[:1])


@rule("ResizeBilinear")
def lower_resizes(node: Node, editor: Editor) -> Node | None:
    """Assumes a constant size that has more rows than the images, whose own size is known."""
    given, size = editor.fact(node.inputs[0]), editor.fact(node.inputs[1]).value
    if obstacle(node, editor) or given.dtype is not dtypes.FLOAT32 or size is None:
        return None
    old, made = (given.shape or (None,))[1:], editor.fact(Ref(node.name)).shape
    if not shapes.is_static(old) or not old or size[0] <= old[0] or not _is_large(made):
        return None
    if math.prod(size.tolist()) > _MOST_EXACT_FLOAT:  # The run's limits come before its taps.
        return None
    from pbconv.ops.image.resizing import bilinear_taps
    from pbconv.tuned.resizing import Resize

    modes = node.attrs["align_corners"], node.attrs["half_pixel_centers"]
    rows, columns = (bilinear_taps(a, b, *modes) for a, b in zip(old, size.tolist()))
    return as_fused(node, Layer(node.op, Resize(rows, columns)), node.inputs[:1])


@rule("Softmax")
def lower_softmaxes(node: Node, editor: Editor) -> Node | None:
    """Assumes that the classes are not the first axis."""
    shape = editor.fact(node.inputs[0]).shape
    if obstacle(node, editor) or not shape or len(shape) < 2 or not _is_large(shape):
        return None
    from pbconv.tuned.classes import Softmax

    return as_fused(node, Layer(node.op, Softmax()), node.inputs[:1])


@rule("ArgMax")
def lower_arg_maxes(node: Node, editor: Editor) -> Node | None:
    """Assumes the last of several axes, so short that a float holds each index."""
    x, axis = editor.fact(node.inputs[0]), editor.fact(node.inputs[1]).value
    shape = x.shape or ()
    if x.dtype is not dtypes.FLOAT32 or axis is None or len(shape) < 2 or not _is_large(shape):
        return None
    if axis.item() not in (-1, len(shape) - 1) or not 0 < (shape[-1] or 0) <= _MOST_EXACT_FLOAT:
        return None
    if node.attrs["output_type"] not in (dtypes.INT32, dtypes.INT64):
        return None
    from pbconv.tuned.classes import ArgMax

    fused = as_fused(node, Layer(node.op, ArgMax()), node.inputs[:1])
    found = editor.add_node(fused, Fact(dtypes.FLOAT32, (*shape[:-1], 1)))
    flat = editor.add_node(editor.replacement(node, "Squeeze", found, squeeze_dims=(-1,)))
    return editor.replacement(node, "Cast", flat, DstT=node.attrs["output_type"])


def _is_depthwise(product: Product | None) -> bool:
    return isinstance(product, Convolution) and product.weights.ndim == 3


@rule(FUSED)
def chain_layers(node: Node, editor: Editor) -> Node | None:
    """A convolution with the pool or depthwise one after it, and that with a pointwise one.

    Assumes that the first layer has no other input and no reshape, and that nothing else uses it.
    """
    layer = layer_of(node)
    if not layer or not isinstance(second := layer.product, (Convolution, Pool)):
        return None
    between, found = editor.fact(node.inputs[0]).shape, layer_before(node.inputs[0], editor)
    if not found or not between or not _is_large(between):
        return None
    source, first = found
    if len(source.inputs) > 1 or first.item_shape is not None:
        return None
    if isinstance(second, Convolution) and second.is_pointwise:
        last = first.product.second if isinstance(first.product, Chain) else first.product
        gains = _is_depthwise(last)
    else:
        shared_rows = second.reach(1) - second.window.strides[0]
        gains = (
            (isinstance(second, Pool) or _is_depthwise(second))
            and isinstance(first.product, Convolution)
            and not _is_depthwise(first.product)
            and (between[1] or 2**5) >= 2 * ROWS_PER_SHARED_ROW * shared_rows
        )
    if not gains:
        return None
    layer = replace(layer, label=f"{first.label}+{layer.label}", product=Chain(first, second))
    return as_fused(node, layer, (*source.inputs, *node.inputs[1:]))


@rule(FUSED)
def chain_classes(node: Node, editor: Editor) -> Node | None:
    """A Softmax or an ArgMax, in the bands of the layer that makes the scores.

    Assumes that this has no other input, that nothing else uses it, that it keeps the last axis if
    it reshapes, and that its constants repeat with each pixel.
    """
    layer, found = layer_of(node), layer_before(node.inputs[0], editor)
    if not layer or not found or not (second := layer.product) or not second.is_over_classes:
        return None
    (source, first), between = found, editor.fact(node.inputs[0]).shape
    classes, given = between and between[-1], editor.fact(source.inputs[0]).shape
    if len(source.inputs) > 1 or not classes or classes % stages.period(first.stages):
        return None
    if not first.product or first.product.mixes_items or not given or len(given) != 4:
        return None
    item_shape = layer.item_shape
    if first.item_shape is not None:
        if not shapes.is_static(given) or first.product_shape(given)[-1] != classes:
            return None
        if item_shape is None:
            item_shape = second.result_shape((1, *first.item_shape))[1:]
    chain = Chain(replace(first, item_shape=None), second)
    label = f"{first.label}+{layer.label}"
    layer = replace(layer, label=label, product=chain, item_shape=item_shape)
    return as_fused(node, layer, (*source.inputs, *node.inputs[1:]))


LOWERING = (lower_pools, lower_resizes, lower_softmaxes, lower_arg_maxes)
CHAINING = (chain_layers, chain_classes)
