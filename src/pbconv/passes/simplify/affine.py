"""Batch norms, and other scaling and shifting by channel, folded into weights and biases."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array
from pbconv.graph import Node, Ref
from pbconv.passes.editor import Editor, as_identity, rule

BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
_LINEAR_OPS = ("Conv2D", "DepthwiseConv2dNative", "MatMul")
# Narrower floats would round differently enough to matter.
_FOLDED_TYPES = (dtypes.FLOAT32, dtypes.FLOAT64)


class _Layer(NamedTuple):
    """A convolution or matrix product with constant weights, and perhaps its bias."""

    linear: Node
    bias: Array | None
    channels: int
    rank: int
    data_format: str


def _layer(ref: Ref, editor: Editor) -> _Layer | None:
    bias = None
    if bias_add := editor.absorbable(ref, "BiasAdd"):
        ref, bias = bias_add.inputs[0], editor.constant(bias_add.inputs[1])
    linear = editor.absorbable(ref, *_LINEAR_OPS)
    if not linear or linear.attrs["T"] not in _FOLDED_TYPES or (bias_add and bias is None):
        return None
    data_format = linear.attrs.get("data_format", "NHWC")
    shape = editor.fact(ref).shape
    if shape is None or not editor.fact(linear.inputs[1]).constant:
        return None
    if bias_add and len(shape) > 2 and bias_add.attrs["data_format"] != data_format:
        return None
    channels = shape[1 if data_format == "NCHW" else -1]
    return _Layer(linear, bias, channels, len(shape), data_format) if channels else None


def _layer_and_operand(node: Node, editor: Editor) -> tuple[_Layer, Ref, Array] | None:
    """Match `layer op constant`, where the constant has one value or one for each channel."""
    commutes = node.op in ("Mul", "Add", "AddV2")
    for source, operand in (node.inputs, node.inputs[::-1])[: 1 + commutes]:
        tensor = editor.fact(operand).constant
        if tensor is None or not (layer := _layer(source, editor)):
            continue
        by_channel = [1] * layer.rank
        by_channel[1 if layer.data_format == "NCHW" else -1] = layer.channels
        shape = [1] * (layer.rank - len(tensor.shape)) + list(tensor.shape)
        if node.op == "BiasAdd":
            fits = layer.rank == 2 or node.attrs["data_format"] == layer.data_format
        else:
            fits = shape in (by_channel, [1] * layer.rank)
        if fits and np.isfinite(values := tensor.array()).all():
            return layer, operand, np.broadcast_to(values.reshape(-1), layer.channels)
    return None


def _rebuilt(
    node: Node, layer: _Layer, like: Ref, editor: Editor, scale: Array | None, shift: Array | None
) -> Node | None:
    """`node` as `layer * scale + shift`."""
    linear, bias = layer.linear, layer.bias
    dtype = linear.attrs["T"]
    result = Ref(linear.name)
    if scale is not None:
        weights = editor.constant(linear.inputs[1])
        # Shared weights would be copied for each user.
        if weights is None or editor.uses(linear.inputs[1]) > 1 or not np.isfinite(scale).all():
            return None
        if linear.op == "DepthwiseConv2dNative":
            factors = scale.reshape(weights.shape[2:])
        else:
            factors = scale[:, None] if linear.attrs.get("transpose_b") else scale
        scaled = editor.add_constant(weights * factors, linear.inputs[1])
        result = editor.add_node(
            linear.replace(inputs=(linear.inputs[0], scaled)), editor.fact(result)
        )
        bias = None if bias is None else bias * scale
    if shift is not None:
        bias = shift.copy() if bias is None else bias + shift
    node = node.replace(dtypes=(dtype,))
    if bias is None:
        return as_identity(node, [result])
    inputs = (result, editor.add_constant(bias, like))
    attrs = {"T": dtype, "data_format": layer.data_format}
    return node.replace(op="BiasAdd", inputs=inputs, attrs=attrs)


@rule("Mul", "RealDiv")
def fold_scales(node: Node, editor: Editor) -> Node | None:
    """Move a constant factor into the weights before it."""
    if not (found := _layer_and_operand(node, editor)):
        return None
    layer, like, values = found
    with np.errstate(all="ignore"):
        scale = values if node.op == "Mul" else 1 / values
        return _rebuilt(node, layer, like, editor, scale, None)


@rule("Add", "AddV2", "Sub", "BiasAdd")
def fold_shifts(node: Node, editor: Editor) -> Node | None:
    """Make a constant addend the bias of the layer before it, or part of that bias."""
    found = _layer_and_operand(node, editor)
    if not found or (node.op == "BiasAdd" and found[0].bias is None):
        return None
    layer, like, values = found
    return _rebuilt(node, layer, like, editor, None, -values if node.op == "Sub" else values)


@rule(*BATCH_NORMS)
def fold_batch_norms(node: Node, editor: Editor) -> Node | None:
    """Fold a batch norm with fixed statistics into the convolution before it."""
    layer = _layer(node.inputs[0], editor)
    if not layer or layer.data_format != node.attrs["data_format"]:
        return None
    found = batch_norm_terms(node, editor)
    return found and _rebuilt(node, layer, node.inputs[1], editor, *found)


def batch_norm_terms(node: Node, editor: Editor) -> tuple[Array, Array] | None:
    """The scale and shift that a batch norm comes to, if nothing more of it is used."""
    if node.attrs["is_training"] or node.attrs["T"] is not dtypes.FLOAT32:
        return None
    if any(editor.uses(Ref(node.name, port)) for port in range(1, len(node.dtypes or ()))):
        return None
    values = [value for ref in node.inputs[1:] if (value := editor.constant(ref)) is not None]
    if len(values) < 4 or len({value.shape for value in values}) > 1:
        return None
    gamma, beta, mean, variance = values
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + np.float32(node.attrs["epsilon"]))
        return scale, beta - mean * scale
