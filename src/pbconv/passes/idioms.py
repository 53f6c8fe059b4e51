"""Runs of ops that spell one thing, for which the runtime has a quicker way."""

from __future__ import annotations

import math

import numpy as np

from pbconv.graph import Node, Ref
from pbconv.passes import loops
from pbconv.passes.cleanup import operand_pairs, scalar_of
from pbconv.passes.editor import Editor, rule
from pbconv.passes.lowering import as_layer, is_tunable
from pbconv.tuned import stages
from pbconv.tuned.layer import Layer

_DEEPEST_PRODUCT = 3


@rule("Mul")
def recognize_swish(node: Node, editor: Editor) -> Node | None:
    """x * sigmoid(x)."""
    for x, gate in operand_pairs(node):
        sigmoid = editor.absorbable(gate, "Sigmoid")
        if sigmoid and sigmoid.inputs == (x,) and is_tunable(node, editor):
            return as_layer(node, Layer("Swish", stages=stages.SWISH), [x])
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


IDIOMS = (
    recognize_swish,
    recognize_gelu,
    recognize_dilation,
    loops.activate_before_splitting,
    loops.drop_applied_activations,
)
