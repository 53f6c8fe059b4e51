"""Activations and arithmetic, as layers without a product. `fusion` then joins them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pbconv.base import shapes
from pbconv.base.dtypes import Array
from pbconv.graph import Node, Ref
from pbconv.rewrite.editor import Editor, rule
from pbconv.schema.twins import op_as_written
from pbconv.tuned import activations, stages
from pbconv.tuned.layer import Layer
from pbconv.tuned.passes.nodes import as_fused, layer_before, obstacle, repeating
from pbconv.tuned.stages import Role, Stage, with_constant

_UNARY: dict[str, tuple[Stage, ...]] = {
    "Relu": (stages.RELU,),
    "Relu6": (stages.clamp(0, 6),),
    "Sigmoid": activations.SIGMOID,
    "_Swish": activations.SWISH,
    "Elu": activations.ELU,
    "Selu": activations.SELU,
    "Softplus": activations.SOFTPLUS,
    "Tanh": (Stage(np.tanh),),
    "Neg": (stages.scale(-1),),
    "Abs": (Stage(np.absolute),),
    "Square": (Stage(np.square),),
    "Sqrt": (Stage(np.sqrt),),
    "Exp": (Stage(np.exp),),
    "Floor": (Stage(np.floor),),
}
_ADDS = ("AddV2", "BiasAdd")
# How to compute the op from its first operand, and from its second.
_BINARY: dict[str, tuple[Callable[..., Any], Callable[..., Any] | None]] = {
    **dict.fromkeys(_ADDS, (np.add, np.add)),
    "Sub": (np.subtract, stages.subtract_from),
    "Mul": (np.multiply, np.multiply),
    "RealDiv": (np.divide, None),
    "Maximum": (np.maximum, np.maximum),
    "Minimum": (np.minimum, np.minimum),
}
_LEAST_VALUES = 2**12


def _is_worth_it(x: Ref, editor: Editor) -> bool:
    """On a small tensor, NumPy's own call is quicker than a layer of its own."""
    size = shapes.size(editor.fact(x).shape)
    return size is None or size >= _LEAST_VALUES or bool(layer_before(x, editor))


def _as_layer(node: Node, *found: Stage) -> Node:
    return as_fused(node, Layer(node.op.lstrip("_"), stages=found), node.inputs[:1])


@rule(*_UNARY)
def lower_activations(node: Node, editor: Editor) -> Node | None:
    if obstacle(node, editor) or not _is_worth_it(node.inputs[0], editor):
        return None
    return _as_layer(node, *_UNARY[node.op])


@rule("_Gelu")
def lower_gelus(node: Node, editor: Editor) -> Node | None:
    if obstacle(node, editor):
        return None
    return _as_layer(node, activations.TANH_GELU if node.attrs["approximate"] else activations.GELU)


@rule("LeakyRelu", "_PRelu")
def lower_leaky_relus(node: Node, editor: Editor) -> Node | None:
    """Assumes finite slopes, which repeat along the input and do not broadcast it."""
    slopes = node.attrs.get("alpha")
    if obstacle(node, editor):
        return None
    if node.op == "_PRelu":
        slopes = repeating(node.inputs[1], editor.fact(node.inputs[0]).shape or (), editor)
    stage = None if slopes is None else activations.prelu(slopes)
    return _as_layer(node, stage) if stage else None


@rule("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def lower_fake_quantization(node: Node, editor: Editor) -> Node | None:
    """Assumes constant ranges that are valid and not empty. The plain kernel takes the others."""
    shape, attrs = editor.fact(node.inputs[0]).shape, node.attrs
    if obstacle(node, editor) or not shape or not shape[-1]:
        return None
    ends = [editor.constant(ref) for ref in node.inputs[1:]] or [attrs["min"], attrs["max"]]
    if any(end is None for end in ends):
        return None
    low, high = (np.asarray(end, np.float32) for end in ends)
    if not low.size or not (low < high).all() or not 2 <= attrs["num_bits"] <= 16:
        return None
    divides = node.op == "FakeQuantWithMinMaxVars"
    from pbconv.tuned.quantizing import snapping

    found = snapping(low, high, attrs["num_bits"], attrs["narrow_range"], divides)
    return _as_layer(node, *found) if found else None


@rule(*_BINARY)
def lower_arithmetic(node: Node, editor: Editor) -> Node | None:
    """One operand must have the result's shape. The other is a constant that repeats along it, or
    has a shape that is known in full.
    """
    result = editor.fact(Ref(node.name)).shape
    if obstacle(node, editor) or not result:
        return None
    options = []
    for place, function in enumerate(_BINARY[node.op]):
        x, other = node.inputs[place], node.inputs[1 - place]
        if function is None or editor.fact(x).shape != result or not _is_worth_it(x, editor):
            continue
        if (values := repeating(other, result, editor)) is not None:
            stage = _constant_stage(node.op, place, values) or with_constant(function, values)
            return as_fused(node, Layer(op_as_written(node), stages=(stage,)), [x])
        if shapes.is_static(result) and shapes.is_static(editor.fact(other).shape):
            role = Role.SUM if node.op in _ADDS else Role.OTHER
            layer = Layer(
                op_as_written(node), stages=(Stage(function, takes_input=True, role=role),)
            )
            options.append(as_fused(node, layer, [x, other]))
    return max(options, key=lambda found: bool(layer_before(found.inputs[0], editor)), default=None)


def _constant_stage(op: str, place: int, values: Array) -> Stage | None:
    """A stage that says what it means, for the op with the tensor at that place."""
    if op in _ADDS:
        return stages.shift(values)
    if op == "Sub" and place == 0:
        return stages.shift(-values)
    if op == "Mul":
        return stages.scale(values)
    if op in ("Maximum", "Minimum") and values.size == 1 and math.isfinite(values.item()):
        bound = values.item()
        return stages.clamp(bound, math.inf) if op == "Maximum" else stages.clamp(-math.inf, bound)
    return None


RULES = (
    lower_activations,
    lower_gelus,
    lower_leaky_relus,
    lower_fake_quantization,
    lower_arithmetic,
)
