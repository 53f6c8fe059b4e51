"""Runs of ops that spell one thing, for which the runtime has a quicker way."""

from __future__ import annotations

import math

import numpy as np

from pbconv.graph import Node, Ref
from pbconv.passes.editor import Editor, rule
from pbconv.passes.simplify.cleanup import operand_pairs, scalar_of
from pbconv.tuned import stages
from pbconv.tuned.layer import Layer
from pbconv.tuned.passes import loops
from pbconv.tuned.passes.lowering import as_layer, is_tunable, repeating

_DEEPEST_PRODUCT = 3


@rule("Mul")
def recognize_swish(node: Node, editor: Editor) -> Node | None:
    """x * sigmoid(x)."""
    for x, gate in operand_pairs(node):
        sigmoid = editor.absorbable(gate, "Sigmoid")
        if sigmoid and sigmoid.inputs == (x,) and is_tunable(node, editor):
            return as_layer(node, Layer("Swish", stages=stages.swish()), [x])
    return None


@rule("Select", "SelectV2")
def recognize_prelu(node: Node, editor: Editor) -> Node | None:
    """where(x > 0, x, slopes * x)."""
    (condition, x, otherwise), shape = node.inputs, editor.fact(node.inputs[1]).shape
    test, product = editor.absorbable(condition, "Greater"), editor.absorbable(otherwise, "Mul")
    if not test or not product or not shape or not is_tunable(node, editor):
        return None
    if test.inputs[0] != x or _number(test.inputs[1], editor) != 0:
        return None
    for factor, other in operand_pairs(product):
        slopes = repeating(other, shape, editor) if factor == x else None
        if slopes is not None and np.isfinite(slopes).all():
            same_shape = editor.fact(Ref(node.name)).shape == shape
            layer = Layer("PRelu", stages=(stages.with_constant(stages.prelu, slopes),))
            return as_layer(node, layer, [x]) if same_shape else None
    return None


def _factors(node: Node, editor: Editor, depth: int = _DEEPEST_PRODUCT) -> tuple[float, list[Ref]]:
    """A product as a number and its other factors."""
    if node.op == "RealDiv":
        divisor = _number(node.inputs[1], editor)
        if not divisor:
            return 1, [Ref(node.name)]
        scale, operands = 1 / divisor, node.inputs[:1]
    else:
        scale, operands = -1 if node.op == "Neg" else 1, node.inputs
    factors = []
    for ref in operands:
        inner = editor.absorbable(ref, "Mul", "Neg", "RealDiv") if depth else None
        if (number := _number(ref, editor)) is not None:
            scale *= number
        elif inner:
            number, found = _factors(inner, editor, depth - 1)
            scale *= number
            factors += found
        else:
            factors.append(ref)
    return scale, factors


def _number(ref: Ref, editor: Editor) -> float | None:
    return scalar_of(ref, editor) if editor.fact(ref).shape == () else None


@rule("Mul")
def recognize_gelu(node: Node, editor: Editor) -> Node | None:
    """x / 2 * erfc(-x / √2), or the same with 1 + erf(x / √2)."""
    scale, factors = _factors(node, editor)
    if scale != 0.5 or len(factors) != 2 or not is_tunable(node, editor):
        return None
    for x, gate in (factors, factors[::-1]):
        error, sign = editor.absorbable(gate, "Erfc"), -1
        if plus := editor.absorbable(gate, "Add", "AddV2"):
            terms = [ref for ref, one in operand_pairs(plus) if _number(one, editor) == 1]
            error, sign = editor.absorbable(terms[0], "Erf") if terms else None, 1
        if error and (inner := editor.absorbable(error.inputs[0], "Mul", "RealDiv")):
            slope, found = _factors(inner, editor)
            if found == [x] and math.isclose(slope * sign, math.sqrt(0.5), rel_tol=1e-6):
                return as_layer(node, Layer("Gelu", stages=(stages.Stage(stages.gelu),)), [x])
    return None


@rule("BatchToSpaceND")
def recognize_dilation(node: Node, editor: Editor) -> Node | None:
    """A convolution between SpaceToBatchND and BatchToSpaceND is a dilated one."""
    conv = editor.absorbable(node.inputs[0], "Conv2D", "DepthwiseConv2dNative")
    spread = conv and editor.absorbable(conv.inputs[0], "SpaceToBatchND")
    if not conv or not spread or not is_tunable(conv, editor) or conv.attrs["padding"] != "VALID":
        return None
    values = [editor.fact(ref).value for ref in (*spread.inputs[1:], *node.inputs[1:])]
    block, pads, same_block, crops = (np.zeros(0) if value is None else value for value in values)
    if {*conv.attrs["strides"], *conv.attrs["dilations"]} != {1} or block.shape != (2,):
        return None
    if (
        not np.array_equal(block, same_block)
        or not pads.size
        or not crops.size
        or (crops > pads).any()
    ):
        return None
    attrs = {
        **conv.attrs,
        "dilations": (1, *block.tolist(), 1),
        "padding": "EXPLICIT",
        "explicit_paddings": (0, 0, *(pads - crops).ravel().tolist(), 0, 0),
    }
    return node.replace(op=conv.op, inputs=(spread.inputs[0], conv.inputs[1]), attrs=attrs)


@rule("Conv2D")
def narrow_before_pooling(node: Node, editor: Editor) -> Node | None:
    """An average and a 1x1 convolution commute, so pool on the side that has fewer channels."""
    pool, filters = editor.absorbable(node.inputs[0], "AvgPool"), editor.fact(node.inputs[1]).shape
    if not pool or not is_tunable(node, editor) or not is_tunable(pool, editor):
        return None
    if {*node.attrs["strides"], *pool.attrs["strides"]} != {1} or pool.attrs["padding"] != "SAME":
        return None
    if not filters or filters[:2] != (1, 1) or node.attrs["padding"] == "EXPLICIT":
        return None
    if (filters[3] or math.inf) >= (filters[2] or 0):
        return None
    product = editor.add_node(node.replace(inputs=(pool.inputs[0], node.inputs[1])))
    return pool.replace(inputs=(product,))


IDIOMS = (
    recognize_swish,
    recognize_prelu,
    recognize_gelu,
    recognize_dilation,
    narrow_before_pooling,
    loops.activate_before_splitting,
    loops.drop_applied_activations,
)
