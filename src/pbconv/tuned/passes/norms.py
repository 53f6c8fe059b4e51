"""Means, batch norms and layer norms, as layers."""

from __future__ import annotations

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.graph import Node, Ref
from pbconv.rewrite.editor import Editor, rule
from pbconv.schema.twins import op_as_written
from pbconv.tuned import stages
from pbconv.tuned.layer import Layer
from pbconv.tuned.passes.nodes import as_fused, lowering, obstacle

# Past this, x * scale - mean * scale would lose what (x - mean) * scale keeps.
_MOST_SCALED_MEAN = 32


@rule("Mean")
def lower_means(node: Node, editor: Editor) -> Node | None:
    """Over neighbouring axes after the first, none of them empty."""
    shape, given = editor.fact(node.inputs[0]).shape, editor.fact(node.inputs[1]).value
    if obstacle(node, editor) or not shape or given is None or not given.size:
        return None
    axes = set((given % len(shape)).ravel().tolist())
    span = slice(min(axes), max(axes) + 1)
    if not span.start or len(shape[span]) != len(axes) or not shapes.size(shape[span]):
        return None
    from pbconv.tuned.moments import Average

    return as_fused(node, Layer(node.op, Average(span, node.attrs["keep_dims"])), node.inputs[:1])


def _vectors(node: Node, editor: Editor, count: int) -> list[Array] | None:
    """That many inputs after the first, if they are constants with a value for each channel."""
    shape = editor.fact(node.inputs[0]).shape
    found = [editor.constant(ref) for ref in node.inputs[1 : count + 1]]
    if not shape or not shape[-1]:
        return None
    vectors = [value for value in found if value is not None and value.shape == shape[-1:]]
    return vectors if len(vectors) == count else None


@lowering("_LayerNorm")
def lower_layer_norms(node: Node, editor: Editor) -> Node | str:
    if not (vectors := _vectors(node, editor, 2)):
        return "its scale and offset are not constant"
    steps = (stages.scale(vectors[0]), stages.shift(vectors[1]))
    from pbconv.tuned.moments import StandardRows

    layer = Layer("LayerNorm", StandardRows(node.attrs["epsilon"]), steps)
    return as_fused(node, layer, node.inputs[:1])


@lowering("FusedBatchNormV3")
def lower_batch_norms(node: Node, editor: Editor) -> Node | str:
    if any(editor.uses(Ref(node.name, port)) for port in range(1, len(node.dtypes or ()))):
        return "its statistics are used"
    epsilon, is_training = node.attrs["epsilon"], node.attrs["is_training"]
    if not (vectors := _vectors(node, editor, 2 if is_training else 4)):
        return "its terms are not constant"
    if is_training:
        from pbconv.tuned.moments import StandardChannels

        layer = Layer(
            op_as_written(node), StandardChannels(epsilon, vectors[0]), (stages.shift(vectors[1]),)
        )
        return as_fused(node, layer, node.inputs[:1])
    gamma, beta, mean, variance = vectors
    with np.errstate(all="ignore"):
        factors = gamma / np.sqrt(variance + np.float32(epsilon))
        if (np.abs(mean * factors) <= _MOST_SCALED_MEAN).all():
            steps = [stages.scale(factors), stages.shift(beta - mean * factors)]
        else:
            steps = [stages.shift(-mean), stages.scale(factors), stages.shift(beta)]
    return as_fused(node, Layer(op_as_written(node), stages=tuple(steps)), node.inputs[:1])


RULES = (lower_means, lower_layer_norms, lower_batch_norms)
