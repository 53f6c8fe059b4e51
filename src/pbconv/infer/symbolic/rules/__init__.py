"""How each op maps its inputs' axes to its outputs'. `pbconv.infer.symbolic.site` has the terms."""

from __future__ import annotations

from pbconv.infer.symbolic.rules import arrays, layers, lists, slices, sparse
from pbconv.infer.symbolic.site import RULES, AxisRule
from pbconv.kernel.registry import Op
from pbconv.kernel.rules import same

__all__ = ["arrays", "layers", "lists", "rule_of", "slices", "sparse"]


def rule_of(op: Op) -> AxisRule | None:
    """By the op's name, or else by its traits."""
    if op.name in RULES:
        return RULES[op.name]
    if op.elementwise:
        return arrays.elementwise
    if op.rule is same:
        return arrays.same_shape
    return slices.pad if op.pads else None
