"""Pools as layers, and chains of the layers whose time goes to moving values."""

from __future__ import annotations

import math
from dataclasses import replace

from pbconv.base import shapes
from pbconv.graph import Node
from pbconv.rewrite.editor import FUSED, Editor, rule
from pbconv.schema.window import window_of
from pbconv.tuned.chains import ROWS_PER_SHARED_ROW, Chain
from pbconv.tuned.convolution import Convolution
from pbconv.tuned.layer import Layer
from pbconv.tuned.passes.nodes import as_fused, layer_before, layer_of, obstacle
from pbconv.tuned.pools import Pool
from pbconv.tuned.product import Product

_LEAST_VALUES = 2**16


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
