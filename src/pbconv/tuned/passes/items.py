"""Whether a node treats each item of a batch apart.

A tensor is batched if its first dimension lists the items in order, each taking as many rows.
"""

from __future__ import annotations

from collections.abc import Sequence

from pbconv.base import shapes
from pbconv.graph import Node
from pbconv.kernel import registry
from pbconv.kernel.binding import is_pure
from pbconv.kernel.facts import Fact
from pbconv.rewrite.editor import FUSED


def is_repeatable(node: Node, inputs: Sequence[Fact]) -> bool:
    op = registry.find(node.op) if node.op != FUSED else None
    return node.op in (FUSED, "_Arg") or (op is not None and is_pure(op, inputs))


def keeps_items_apart(
    node: Node, inputs: list[Fact], outputs: Sequence[Fact], flags: list[bool], items: int
) -> bool:
    """`flags` tells which of the inputs are batched."""
    for fact in outputs:
        if not fact.shape or not shapes.size(fact.shape) or (fact.shape[0] or 0) % items:
            return False
    if not outputs:
        return False
    if node.op != FUSED:
        return _op_keeps_items_apart(node, inputs, outputs[0], flags)
    # An operand as large as the result may still have the shape from before a joined Reshape.
    size = shapes.size(outputs[0].shape) or 0
    others = [outputs[0] if shapes.size(fact.shape) == size else fact for fact in inputs[1:]]
    if not flags[0] or not node.attrs["kernel"].keeps_apart(size // items):
        return False
    return _broadcast_by_item(others, outputs[0], flags[1:])


def _op_keeps_items_apart(node: Node, inputs: list[Fact], output: Fact, flags: list[bool]) -> bool:
    name, rank = node.op, len(inputs[0].shape or ())
    only_first = not any(flags[1:])
    if not (op := registry.find(name)):
        return False
    if op.elementwise:
        return _broadcast_by_item(inputs, output, flags)
    if op.by_item:
        return only_first and rank >= op.by_item and "Add" not in node.attrs.get("fused_ops", ())
    if op.by_matrix:
        return len(output.shape or ()) > 2 and _broadcast_by_item(inputs, output, flags)
    if name == "Einsum":
        given, _, made = node.attrs["equation"].replace(" ", "").partition("->")
        places = [term.rfind(made[0]) for term in given.split(",")]
        is_once = made[0] != "." and made.count(made[0]) == 1
        return is_once and places == [0 if flag else -1 for flag in flags]
    if name == "Split":
        return flags == [False, True] and _spares_first_axis(inputs[0], len(output.shape or ()))
    if name == "ConcatV2":
        return all(flags[:-1]) and _spares_first_axis(inputs[-1], rank)
    if name == "GatherV2":
        axis = inputs[2].value
        return (
            flags == [False, True, False]
            and not node.attrs["batch_dims"]
            and axis is not None
            and not axis
        )
    if not only_first or not all(fact.constant for fact in inputs[1:]):
        return False
    if op.over_axes:
        return _spares_first_axis(inputs[-1], rank)
    if op.pads or name == "Transpose":
        return (setting := inputs[1].value) is not None and not setting[0].any()
    if name == "StridedSlice":
        return _takes_first_axis_whole(node, inputs[3])
    return op.reshapes


def _takes_first_axis_whole(node: Node, strides: Fact) -> bool:
    """As in x[:, ...]."""
    masks = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    is_open = [node.attrs[f"{mask}_mask"] & 1 for mask in masks] == [1, 1, 0, 0, 0]
    return is_open and strides.value is not None and strides.value[:1].tolist() == [1]


def _broadcast_by_item(inputs: Sequence[Fact], output: Fact, flags: Sequence[bool]) -> bool:
    made = output.shape or ()
    for fact, is_batched in zip(inputs, flags):
        if fact.shape is None:
            return False
        first = fact.shape[0] if len(fact.shape) == len(made) else 1
        if first != (made[0] if is_batched else 1):
            return False
    return True


def _spares_first_axis(axes: Fact, rank: int) -> bool:
    return axes.value is not None and bool((axes.value % rank).all())
