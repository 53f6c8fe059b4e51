"""Batch norms, and other scaling and shifting by channel, folded into weights and biases.

These rules reorder float arithmetic. So they assume float32 or float64, finite constants, and
that the new weights and bias are far from the ends of that type's range.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.graph import Node, Ref
from pbconv.rewrite.editor import Editor, as_identity, rule
from pbconv.rewrite.matcher import operand_pairs
from pbconv.schema.op_sets import TRANSPOSED_CONVOLUTIONS

_LINEAR_OPS = (
    *("Conv2D", "Conv3D", "DepthwiseConv2dNative", *TRANSPOSED_CONVOLUTIONS),
    *("MatMul", "BatchMatMulV2"),
)
_VIEWS = ("Squeeze", "Reshape", "BatchToSpaceND")
_FOLDED_TYPES = (dtypes.FLOAT32, dtypes.FLOAT64)
_MOST_CANCELLING = 2**10


class _Product(NamedTuple):
    """A convolution or matrix product with constant weights, and what may follow it."""

    linear: Node
    view: Node | None
    """Rearranges the product, but leaves its channels last."""
    bias: Array | None
    channels: int
    rank: int
    data_format: str


def _layout(node: Node) -> str:
    return "NCHW" if node.attrs.get("data_format", "NHWC")[1] == "C" else "NHWC"


def _product(ref: Ref, editor: Editor) -> _Product | None:
    bias = None
    if bias_add := editor.absorbable(ref, "BiasAdd"):
        ref, bias = bias_add.inputs[0], editor.constant(bias_add.inputs[1])
    view = editor.absorbable(ref, *_VIEWS)
    linear = editor.absorbable(view.inputs[0] if view else ref, *_LINEAR_OPS)
    if not linear or linear.attrs["T"] not in _FOLDED_TYPES or (bias_add and bias is None):
        return None
    data_format, shape = _layout(linear), editor.fact(ref).shape
    if shape is None or len(shape) < 2 or not editor.fact(linear.inputs[1]).constant:
        return None
    if bias_add and len(shape) > 2 and _layout(bias_add) != data_format:
        return None
    if view and (data_format == "NCHW" or not _keeps_channels(view, editor)):
        return None
    channels = shape[1 if data_format == "NCHW" else -1]
    return _Product(linear, view, bias, channels, len(shape), data_format) if channels else None


def _keeps_channels(view: Node, editor: Editor) -> bool:
    before, after = editor.fact(view.inputs[0]).shape, editor.fact(Ref(view.name)).shape
    if not before or not after or before[-1] != after[-1]:
        return False
    return view.op != "BatchToSpaceND" or editor.fact(view.inputs[1]).shape == (len(after) - 2,)


def _product_and_operand(node: Node, editor: Editor) -> tuple[_Product, Ref, Array] | None:
    """Match `product op constant`, where the constant has one value or one for each channel."""
    for source, operand in operand_pairs(node):
        tensor = editor.fact(operand).constant
        if tensor is None or not (product := _product(source, editor)):
            continue
        by_channel = [1] * product.rank
        by_channel[1 if product.data_format == "NCHW" else -1] = product.channels
        shape = [1] * (product.rank - len(tensor.shape)) + list(tensor.shape)
        if node.op == "BiasAdd":
            fits = product.rank == 2 or _layout(node) == product.data_format
        else:
            fits = shape in (by_channel, [1] * product.rank)
        if fits and (values := editor.constant(operand)) is not None:
            return product, operand, np.broadcast_to(values.reshape(-1), product.channels)
    return None


def _rebuilt(
    node: Node,
    product: _Product,
    like: Ref,
    editor: Editor,
    scale: Array | None,
    shift: Array | None,
) -> Node | None:
    """`node` as `product * scale + shift`."""
    linear, view, bias = product.linear, product.view, product.bias
    if scale is not None and bias is not None:
        bias = bias * scale
    if shift is not None:
        bias = shift.copy() if bias is None else bias + shift
    if bias is not None and not np.isfinite(bias).all():
        return None
    if bias is not None and not editor.affords(bias.nbytes, node.inputs[1:]):
        return None
    result = Ref((view or linear).name)
    if scale is not None:
        if (weights := _scaled_weights(linear, scale, editor)) is None:
            return None
        first, old, *others = linear.inputs
        inputs = (first, editor.add_constant(weights, old), *others)
        result = editor.add_node(linear.replace(inputs=inputs), editor.fact(Ref(linear.name)))
        if view:
            inputs = (result, *view.inputs[1:])
            result = editor.add_node(view.replace(inputs=inputs), editor.fact(Ref(view.name)))
    if bias is None:
        return as_identity(node.replace(dtypes=linear.dtypes), [result])
    vector = editor.add_constant(bias, like)
    return editor.replacement(node, "BiasAdd", result, vector, data_format=product.data_format)


def _scaled_weights(linear: Node, scale: Array, editor: Editor) -> Array | None:
    ref = linear.inputs[1]
    # Shared weights would be copied for each user.
    weights = editor.constant(ref) if editor.uses(ref) == 1 else None
    if weights is None or not weights.size:
        return None
    is_transposed = linear.attrs.get("transpose_b") or linear.attrs.get("adj_y")
    if linear.op == "DepthwiseConv2dNative":
        factors = scale.reshape(weights.shape[2:])
    elif is_transposed or linear.op in TRANSPOSED_CONVOLUTIONS:
        factors = scale[:, None]
        if len(scale) != weights.shape[-2]:  # It has groups.
            return None
    else:
        factors = scale
    scaled: Array = weights * factors
    return (
        scaled if _is_in_range(scaled, factors) and editor.affords(scaled.nbytes, [ref]) else None
    )


def _is_in_range(scaled: Array, factors: Array) -> bool:
    """Whether sums of products with these weights neither overflow nor lose their digits.

    A channel that training has left all but dead may underflow, but no tiny factor may make it so.
    """
    limits = np.finfo(scaled.dtype)
    least = limits.tiny / limits.eps
    if not least <= max(scaled.max(), -scaled.min()) <= np.sqrt(limits.max):
        return False
    shrunk = (factors != 0) & (np.abs(factors) < limits.eps)
    if not shrunk.any():
        return True
    axes = [
        axis for axis in range(-scaled.ndim, 0) if -axis > factors.ndim or factors.shape[axis] == 1
    ]
    largest = np.abs(scaled).max(tuple(axes), keepdims=True)
    return not (shrunk & ((largest < least) | (np.abs(factors) < limits.tiny))).any()


@rule("Mul", "RealDiv")
def fold_scales(node: Node, editor: Editor) -> Node | None:
    """Move a constant factor into the weights before it."""
    if not (found := _product_and_operand(node, editor)):
        return None
    product, like, values = found
    scale = values if node.op == "Mul" else 1 / values
    return _rebuilt(node, product, like, editor, scale, None)


@rule("AddV2", "Sub", "BiasAdd")
def fold_shifts(node: Node, editor: Editor) -> Node | None:
    """Make a constant addend the bias of the layer before it, or part of that bias."""
    if not (found := _product_and_operand(node, editor)):
        return None
    product, like, values = found
    shift = -values if node.op == "Sub" else values
    if product.bias is None and node.op == "BiasAdd":
        return None
    if product.bias is not None and _cancels(product.bias, shift):
        return None
    return _rebuilt(node, product, like, editor, None, shift)


def _cancels(bias: Array, shift: Array) -> bool:
    """Adding a large number and taking it away again is a way to round."""
    return bool((np.abs(bias) > _MOST_CANCELLING * np.maximum(np.abs(bias + shift), 1)).any())


@rule("FusedBatchNormV3")
def fold_batch_norms(node: Node, editor: Editor) -> Node | None:
    """Fold a batch norm with fixed statistics into the convolution before it."""
    product = _product(node.inputs[0], editor)
    if not product or product.data_format != _layout(node):
        return None
    found = batch_norm_terms(node, editor)
    return found and _rebuilt(node, product, node.inputs[1], editor, *found)


def batch_norm_terms(node: Node, editor: Editor) -> tuple[Array, Array] | None:
    """The finite scale and shift that a batch norm comes to, if nothing more of it is used."""
    if node.attrs["T"] not in _FOLDED_TYPES or node.attrs["is_training"]:
        return None
    if any(editor.uses(Ref(node.name, port)) for port in range(1, len(node.dtypes or ()))):
        return None
    values = [value for ref in node.inputs[1:] if (value := editor.constant(ref)) is not None]
    if len(values) < 4 or len({value.shape for value in values}) > 1:
        return None
    gamma, beta, mean, variance = values
    scale = gamma / np.sqrt(variance + node.attrs["epsilon"])
    shift = beta - mean * scale
    return (scale, shift) if np.isfinite(scale).all() and np.isfinite(shift).all() else None
