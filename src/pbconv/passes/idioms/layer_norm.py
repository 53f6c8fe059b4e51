"""Normalization over the last axis, whose length must be known, recognized as `_LayerNorm`."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.graph import Node, Ref
from pbconv.rewrite.editor import Editor, rule
from pbconv.rewrite.matcher import Match, OneOf, Op, Product, matches, number_of, operand_pairs

_MEAN = Op("Mean", "x")
_CENTRED = Op("Sub", "x", _MEAN)
_SQUARES = OneOf(
    Op("SquaredDifference", "x", _MEAN),
    Op("Square", _CENTRED),
    Op("Pow", _CENTRED, 2),
    Op("Mul", _CENTRED, _CENTRED),
)
_VARIANCE = Op("AddV2", Op("Mean", _SQUARES), "epsilon")
_INVERSE = Op("Rsqrt", _VARIANCE)
_GAIN = OneOf(Op("Mul", _INVERSE, "scale", name="gain"), Op("Rsqrt", _VARIANCE, name="gain"))
_NEGATED_SHIFT = Op("Mul", Op("Neg", _MEAN), "gain")
_SHIFT = OneOf(
    Op("Sub", "offset", Op("Mul", _MEAN, "gain")),
    Op("AddV2", _NEGATED_SHIFT, "offset"),
    _NEGATED_SHIFT,
)
_BY_MOMENTS = OneOf(
    Op("AddV2", Op("Mul", _GAIN, "x"), _SHIFT),
    Op("Mul", _GAIN, _CENTRED),
    Op("Mul", _INVERSE, Product(1, "scale", _CENTRED)),
    Op("RealDiv", OneOf(_CENTRED, Op("Mul", "scale", _CENTRED)), Op("Sqrt", _VARIANCE)),
)


@rule("AddV2", "Mul", "RealDiv", after=["Mean"])
def recognize_layer_norm(node: Node, editor: Editor) -> Node | None:
    """(x - mean) / sqrt(variance + epsilon), or tf.nn.batch_normalization with those moments."""
    if not _follows_root(node, editor, 2):
        return None
    for match in matches(_BY_MOMENTS, node, editor):
        x, epsilon = match["x"], number_of(match["epsilon"], editor)
        means = [inner for inner in match.nodes if inner.op == "Mean"]
        if epsilon is None or not all(_is_over_last_axis(mean, editor) for mean in means):
            continue
        scale, offset = match.refs.get("scale"), match.refs.get("offset")
        if found := _layer_norm(node, x, scale, offset, epsilon, editor):
            return found
    return None


def _follows_root(node: Node, editor: Editor, depth: int) -> bool:
    """A quick look, which spares most nodes the matcher."""
    for ref in node.inputs:
        source = editor.producer(ref, "Rsqrt", "Sqrt", "Mul")
        if source and (source.op != "Mul" or (depth and _follows_root(source, editor, depth - 1))):
            return True
    return False


def _is_over_last_axis(mean: Node, editor: Editor) -> bool:
    shape, axes = editor.fact(mean.inputs[0]).shape, editor.fact(mean.inputs[1]).value
    if not shape or axes is None or not mean.attrs["keep_dims"]:
        return False
    return axes.size == 1 and axes.item() in (-1, len(shape) - 1)


_NORM = "FusedBatchNormV3"
_ROWS = Op("Reshape", "x", name="rows")
_BY_BATCH_NORM = Op(
    "Reshape",
    OneOf(
        Op(_NORM, _ROWS, name="norm"),
        # As `turn_channels_last` leaves it.
        Op("Transpose", Op(_NORM, Op("Transpose", _ROWS, "to"), name="norm"), "back"),
    ),
)


@rule("Reshape")
def recognize_fused_layer_norm(node: Node, editor: Editor) -> Node | None:
    """Keras 2 makes each row a channel of a batch norm that is training."""
    for match in matches(_BY_BATCH_NORM, node, editor):
        x, norm = match["x"], match.node("norm")
        shape = editor.fact(x).shape
        if not shape or not norm.attrs["is_training"] or not _takes_rows(match, editor):
            continue
        rows = editor.fact(match["rows"]).shape or ()
        if rows[:1] + rows[2:] != (1, shape[-1], 1) or not _keeps_shape(node, x, editor):
            continue
        if _is_filled(norm.inputs[1], 1, editor) and _is_filled(norm.inputs[2], 0, editor):
            return _layer_norm(node, x, None, None, norm.attrs["epsilon"], editor)
    return None


def _takes_rows(match: Match, editor: Editor) -> bool:
    layout = match.node("norm").attrs["data_format"]
    if "to" not in match.refs:
        return bool(layout == "NCHW")
    orders = [editor.fact(match[name]).value for name in ("to", "back")]
    listed = [order.tolist() for order in orders if order is not None]
    return layout == "NHWC" and listed == [[0, 2, 3, 1], [0, 3, 1, 2]]


def _keeps_shape(reshape: Node, x: Ref, editor: Editor) -> bool:
    measured, shape = editor.producer(reshape.inputs[1], "Shape"), editor.fact(x).shape
    if measured and measured.inputs[0] == x:
        return True
    return shapes.is_static(shape) and editor.fact(Ref(reshape.name)).shape == shape


def _is_filled(ref: Ref, number: float, editor: Editor) -> bool:
    fill = editor.producer(ref, "Fill")
    value = editor.constant(fill.inputs[1] if fill else ref)
    return value is not None and bool((value == number).all())


@rule("Mul", "AddV2", "BiasAdd", after=["_LayerNorm"])
def extend_layer_norm(node: Node, editor: Editor) -> Node | None:
    """Make the scale or offset that follows a layer norm without one part of it."""
    if node.attrs.get("data_format") == "NCHW":
        return None
    for normal, operand in operand_pairs(node):
        norm = editor.absorbable(normal, "_LayerNorm")
        if not norm or not _is_filled(norm.inputs[2], 0, editor):
            continue
        x, scale, _ = norm.inputs
        if node.op != "Mul":
            return _layer_norm(node, x, scale, operand, norm.attrs["epsilon"], editor)
        if _is_filled(scale, 1, editor):
            return _layer_norm(node, x, operand, None, norm.attrs["epsilon"], editor)
    return None


def _layer_norm(
    node: Node, x: Ref, scale: Ref | None, offset: Ref | None, epsilon: float, editor: Editor
) -> Node | None:
    """`node` as a layer norm, if the scale and offset have a value for each place in a row."""
    dtype, shape = node.attrs["T"], editor.fact(x).shape
    if dtype.kind != "float" or not shape or not shape[-1]:
        return None
    if not all(ref is None or _fits_rows(ref, shape, editor) for ref in (scale, offset)):
        return None
    inputs = [x]
    for ref, neutral in ((scale, 1), (offset, 0)):
        if ref is None or editor.fact(ref).shape != shape[-1:]:
            value = editor.constant(ref) if ref else neutral
            vector = np.full(shape[-1], np.ravel(np.asarray(value)), dtype.numpy)
            ref = editor.add_constant(vector, ref or scale or offset or x, dtype)
        inputs.append(ref)
    return editor.replacement(node, "_LayerNorm", *inputs, epsilon=epsilon)


def _fits_rows(ref: Ref, shape: shapes.Ranked, editor: Editor) -> bool:
    fact = editor.fact(ref)
    if fact.shape is None or not fact.constant:
        return fact.shape == shape[-1:]
    is_row = all(size == 1 for size in fact.shape[:-1]) and len(fact.shape) <= len(shape)
    return is_row and fact.shape[-1:] in ((), (1,), shape[-1:])


RULES = (recognize_layer_norm, recognize_fused_layer_norm, extend_layer_norm)
