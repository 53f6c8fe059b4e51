"""Convolutions and matrix products with constant weights, as layers."""

from __future__ import annotations

import math
import re
from dataclasses import replace

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.graph import Node, Ref
from pbconv.rewrite.editor import FUSED, Editor, rule
from pbconv.schema.twins import op_as_written
from pbconv.schema.window import window_of
from pbconv.tuned import stages, weights, winograd
from pbconv.tuned.convolution import Convolution
from pbconv.tuned.dense import Dense
from pbconv.tuned.layer import Layer
from pbconv.tuned.panels import PanelProduct, Panels
from pbconv.tuned.passes.nodes import as_fused, layer_of, lowering
from pbconv.tuned.product import WeightedProduct
from pbconv.tuned.weights import for_blas, is_by_columns

_LEAST_MULTIPLIER = 4
# A model of such matrices is little else, so a second copy of them would double its memory.
LEAST_LARGE_MATRIX = 2**19
_EQUATION = re.compile(r"((?:\.\.\.)?[a-zA-Z]+),([a-zA-Z]+)->((?:\.\.\.)?[a-zA-Z]+)")


def _weights(node: Node, editor: Editor, x: Ref, taken_axes: int = 1) -> Array | str:
    """The second input, if it is constant and has been checked against the channels of `x`."""
    shape = editor.fact(x).shape
    if not editor.fact(node.inputs[1]).constant:
        return "its weights are not constant"
    if not shape or not all(shape[-taken_axes:]):
        return "its input's channels are not known"
    values = editor.constant(node.inputs[1])
    return values if values is not None and values.size else "its weights are empty"


def _as_layer(node: Node, product: WeightedProduct, x: Ref) -> Node:
    if (factors := weights.faint_factors(product.weights)) is None:
        return as_fused(node, Layer(op_as_written(node), product), [x])
    product = replace(product, weights=weights.lifted(product.weights, factors))
    return as_fused(node, Layer(op_as_written(node), product, (stages.lowering(factors),)), [x])


def _with_panels(node: Node, editor: Editor, taken_axes: int, rank: int) -> Node | None:
    """A dense layer, if its weights are held as panels and its input is known to fit them."""
    given, held = editor.fact(node.inputs[0]).shape or (), editor.fact(node.inputs[1]).constant
    if not isinstance(held, Panels) or (held.taken_axes, len(held.shape)) != (taken_axes, rank):
        return None
    if given[-taken_axes:] != held.shape[:taken_axes]:
        return None
    return as_fused(node, Layer(op_as_written(node), PanelProduct(held)), node.inputs[:1])


@lowering("Conv2D", "DepthwiseConv2dNative")
def lower_convolutions(node: Node, editor: Editor) -> Node | str:
    x = node.inputs[0]
    if isinstance(filters := _weights(node, editor, x), str):
        return filters
    filters, channels = for_blas(filters), (editor.fact(x).shape or ())[-1]
    window = window_of(node.op, node.attrs)
    if filters.shape[2] == channels and (node.op == "Conv2D" or channels == 1):
        is_plain = filters.shape[:2] == (1, 1) or not winograd.suits(filters)
        return _as_layer(node, Convolution(filters, window=window, is_plain=is_plain), x)
    if sorted(filters.shape[2:]) == [1, channels]:
        return _as_layer(
            node, Convolution(filters.reshape(*filters.shape[:2], -1), window=window), x
        )
    if node.op != "Conv2D":
        filters = filters.reshape(*filters.shape[:2], 1, -1)
    groups = (channels or 0) // filters.shape[2]
    if filters.shape[2] == 1 and filters.shape[3] < _LEAST_MULTIPLIER * groups:
        return "its depth multiplier is too small to gain"
    from pbconv.tuned.grouped import GroupedConvolution

    return _as_layer(node, GroupedConvolution(filters, groups, window=window), x)


@lowering("Conv2DBackpropInput")
def lower_transposed_convolutions(node: Node, editor: Editor) -> Node | str:
    x, window = node.inputs[2], window_of(node.op, node.attrs)
    if isinstance(filters := _weights(node, editor, x), str):
        return filters
    result = editor.fact(Ref(node.name)).shape
    if not editor.fact(node.inputs[0]).constant or not shapes.is_static(editor.fact(x).shape):
        return "its sizes are not known"
    if not shapes.is_static(result) or result[3] != filters.shape[2] or window.dilations != (1, 1):
        return "it has groups, or is dilated"
    if 0 in editor.fact(x).shape:  # type: ignore[operator]
        return "its input is empty"
    from pbconv.tuned.transposed import TransposedConvolution

    product = TransposedConvolution(for_blas(filters.swapaxes(2, 3)), window, result[1:3])
    return _as_layer(node, product, x)


@lowering("MatMul", "BatchMatMulV2")
def lower_matrix_products(node: Node, editor: Editor) -> Node | str:
    x, attrs = node.inputs[0], node.attrs
    flips = ("transpose_a", "transpose_b") if node.op == "MatMul" else ("adj_x", "adj_y")
    if not (attrs[flips[0]] or attrs[flips[1]]) and (found := _with_panels(node, editor, 1, 2)):
        return found
    if isinstance(matrix := _weights(node, editor, x), str):
        return matrix
    if attrs[flips[0]] or matrix.ndim != 2:
        return "its input is transposed, or its weights are a stack"
    is_large = matrix.size >= LEAST_LARGE_MATRIX
    if not attrs[flips[1]]:
        matrix = matrix if is_large and is_by_columns(matrix) else for_blas(matrix)
    elif editor.uses(node.inputs[1]) == 1 and not is_large:
        matrix = for_blas(matrix.T)
    else:  # Such as an embedding's table, which is not to be held twice.
        matrix = for_blas(matrix).T
    return _as_layer(node, Dense(matrix, may_copy=not is_large), x)


def einsum_labels(node: Node) -> tuple[str, str, str] | None:
    """The weights' labels, those summed over and the new ones, if the Einsum is a dense layer.

    That is one that sums over the last axes of its input, and puts the weights' other axes there.
    """
    if not (found := _EQUATION.fullmatch(node.attrs["equation"])):
        return None
    given, held, made = found.groups()
    kept = "".join(label for label in given if label not in held)
    summed, new = given[len(kept) :], made[len(kept) :]
    letters = given.lstrip(".") + new
    if not (summed and new and given.startswith(kept) and made.startswith(kept)):
        return None
    if len(set(letters)) < len(letters) or sorted(held) != sorted(summed + new):
        return None
    return held, summed, new


@lowering("Einsum")
def lower_einsums(node: Node, editor: Editor) -> Node | str:
    if not (labels := einsum_labels(node)):
        return "its equation is not that of a dense layer"
    held, summed, new = labels
    if held == summed + new and (found := _with_panels(node, editor, len(summed), len(held))):
        return found
    if isinstance(values := _weights(node, editor, node.inputs[0], len(summed)), str):
        return values
    values = values.transpose([held.index(label) for label in summed + new])
    sizes, is_large = values.shape[len(summed) :], values.size >= LEAST_LARGE_MATRIX
    if not (is_large and is_by_columns(values, len(summed))):
        values = for_blas(values)
    product = Dense(values.reshape(-1, math.prod(sizes)), len(summed), sizes, not is_large)
    return _as_layer(node, product, node.inputs[0])


@lowering("Conv3D", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")
def remark_on_other_convolutions(node: Node, editor: Editor) -> Node | str:
    return "there is no tuned kernel for this op"


@rule(FUSED)
def join_pads(node: Node, editor: Editor) -> Node | None:
    """Make a Pad of the height and width part of the convolution after it, which pads anyway.

    Assumes that the convolution's own padding does not depend on its input's size.
    """
    layer, pad = layer_of(node), editor.producer(node.inputs[0], "Pad")
    if not layer or not pad or editor.fact(pad.inputs[0]).is_ref:
        return None
    if not isinstance(product := layer.product, Convolution) or product.before:
        return None
    cells, own = editor.fact(pad.inputs[1]).value, product.window.explicit_pads
    if cells is None or own is None or cells[[0, 3]].any():
        return None
    pads = tuple((before, after) for before, after in (cells[1:3] + own).tolist())
    product = replace(product, window=replace(product.window, explicit_pads=pads))
    layer = replace(layer, label=f"Pad+{layer.label}", product=product)
    return as_fused(node, layer, (pad.inputs[0], *node.inputs[1:]))


RULES = (
    lower_convolutions,
    lower_transposed_convolutions,
    lower_matrix_products,
    lower_einsums,
    remark_on_other_convolutions,
    join_pads,
)
