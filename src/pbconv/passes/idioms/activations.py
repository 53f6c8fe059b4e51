"""Groups of ops that compute one activation, replaced by one op. `ops.nn.idioms` defines those.

The rules expect `SIMPLIFYING` in the same sweep or an earlier one. Each assumes real floats, that
nothing else uses the tensors inside the group, and that the new op may round differently.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pbconv.graph import Node, Ref
from pbconv.passes.idioms import layer_norm
from pbconv.passes.idioms.dilation import recognize_dilation
from pbconv.rewrite.editor import Editor, rule
from pbconv.rewrite.matcher import OneOf, Op, Product, matches
from pbconv.schema.internal_ops import GELU_CUBIC, GELU_SLOPE


def _follows(node: Node, editor: Editor, ops: Sequence[str], depth: int) -> bool:
    """A quick look for a pattern's rarest op, which spares most nodes the matcher."""
    for ref in node.inputs:
        source = editor.producer(ref, *ops, "Mul", "RealDiv", "AddV2")
        if source and (source.op in ops or (depth and _follows(source, editor, ops, depth - 1))):
            return bool(node.attrs["T"].kind == "float")
    return False


_SWISH = Op("Mul", Op("Sigmoid", "x"), "x")


@rule("Mul", after=["Sigmoid"])
def recognize_swish(node: Node, editor: Editor) -> Node | None:
    """x * sigmoid(x)."""
    if _follows(node, editor, ["Sigmoid"], 0):
        for match in matches(_SWISH, node, editor):
            return editor.replacement(node, "_Swish", match["x"])
    return None


_EXACT_GATE = OneOf(
    Op("Erfc", Product(-math.sqrt(0.5), "x")),
    Op("AddV2", 1, Op("Erf", Product(math.sqrt(0.5), "x"))),
)
_CUBIC_TERM = OneOf(Product(GELU_CUBIC, Op("Pow", "x", 3)), Product(GELU_CUBIC, "x", "x", "x"))
_SQUARE_TERM = OneOf(Product(GELU_CUBIC, Op("Square", "x")), Product(GELU_CUBIC, "x", "x"))
_POLYNOMIAL = OneOf(
    Product(GELU_SLOPE, Op("AddV2", "x", _CUBIC_TERM)),
    Product(GELU_SLOPE, "x", Op("AddV2", 1, _SQUARE_TERM)),
)
_APPROXIMATE_GATE = Op("AddV2", 1, Op("Tanh", _POLYNOMIAL, name="tanh"))
_GELU = Product(0.5, "x", OneOf(_EXACT_GATE, _APPROXIMATE_GATE))


@rule("Mul", "RealDiv", after=["Erf", "Erfc", "Tanh"])
def recognize_gelu(node: Node, editor: Editor) -> Node | None:
    """x / 2 * (1 + erf(x / √2)), the same by erfc, or its approximation by tanh."""
    if _follows(node, editor, ["Erf", "Erfc", "Tanh"], 2):
        for match in matches(_GELU, node, editor):
            return editor.replacement(node, "_Gelu", match["x"], approximate="tanh" in match.refs)
    return None


_POSITIVE_PART = OneOf(Op("Relu", "x"), Op("Maximum", "x", 0))
_NEGATIVE_PART = OneOf(
    Op("Minimum", "x", 0),
    Op("Relu", OneOf(Op("Neg", "x"), Op("Mul", -1, "x")), name="negated"),
    Op("Sub", "x", Op("Abs", "x"), name="doubled"),
)
_LEAK = OneOf(Product("number", "alpha", _NEGATIVE_PART), Product("number", _NEGATIVE_PART))
_SCALED = OneOf(Product("number", "alpha", "x"), Product("number", "x"))
_PRELU = OneOf(
    Op("AddV2 Sub", _POSITIVE_PART, _LEAK),
    Op("SelectV2", Op("Greater GreaterEqual", "x", 0), "x", _SCALED),
    Op("SelectV2", Op("Less LessEqual", "x", 0), _SCALED, "x"),
)
_SIGN_TESTS = ("Relu", "Maximum", "Greater", "GreaterEqual", "Less", "LessEqual")


@rule("AddV2", "Sub", "SelectV2", after=_SIGN_TESTS)
def recognize_prelu(node: Node, editor: Editor) -> Node | None:
    """where(x > 0, x, alpha * x), or relu(x) plus a multiple of the negative part of x.

    Assumes a constant alpha that is finite, since 0 * inf is NaN, and that does not broadcast x.
    An x of +inf stays so, where the spelling by x - |x| gives NaN.
    """
    if node.op != "SelectV2" and not _follows(node, editor, ["Relu", "Maximum"], 0):
        return None
    dtype = node.attrs["T"]
    for match in matches(_PRELU, node, editor) if dtype.kind == "float" else ():
        x, number = match["x"], match.numbers["number"]
        alpha = editor.constant(match["alpha"]) if "alpha" in match.refs else np.ones(())
        if alpha is None or not _spreads_over(alpha.shape, x, editor):
            continue
        if (node.op == "Sub") != ("negated" in match.refs):
            number = -number
        if "doubled" in match.refs:
            number *= 2
        alpha = np.asarray(alpha.astype(np.float64) * number).astype(dtype.numpy)
        if np.isfinite(alpha).all():
            like = match.refs.get("alpha", x)  # Waiting for x would keep it from being fused.
            return editor.replacement(node, "_PRelu", x, editor.add_constant(alpha, like, dtype))
    return None


def _spreads_over(sizes: tuple[int, ...], x: Ref, editor: Editor) -> bool:
    shape = editor.fact(x).shape or ()
    pairs = zip(reversed(sizes), reversed(shape))
    return len(sizes) <= len(shape) and all(size in (1, known) for size, known in pairs)


IDIOMS = (recognize_swish, recognize_gelu, recognize_prelu, *layer_norm.RULES, recognize_dilation)
