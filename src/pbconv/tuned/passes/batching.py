"""Finding out whether a function treats each item of a batch apart, so that it can be split.

A tensor is batched if its first dimension lists the items in order, each taking as many rows.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pbconv.base import shapes
from pbconv.graph import Function, Node, Ref, Tensor
from pbconv.graph.order import unused_name
from pbconv.infer.forward import Inferred
from pbconv.kernel import registry
from pbconv.kernel.binding import is_pure
from pbconv.kernel.facts import Fact
from pbconv.passes.editor import FUSED, as_constant


class Batch(NamedTuple):
    size: int
    args: Sequence[bool]
    """Which arguments are batched."""
    item_values: Mapping[str, int]
    """By batched node, how many values one item has in its outputs."""


def for_any_part(function: Function, inferred: Inferred) -> tuple[Function, Batch] | None:
    """The function in a form that takes any run of the batch's items, if there is one."""
    given = [inferred[Ref(name)].shape for name in function.args]
    size = next((shape[0] for shape in given if shape), None)
    if not size or size == 1 or function.control_results:
        return None
    args = [bool(shape) and (shape or ())[0] == size for shape in given]
    batched = {name for name, is_batched in zip(function.args, args) if is_batched}
    nodes, values = {}, {}
    for name, node in function.body.nodes.items():
        inputs, outputs = [inferred[ref] for ref in node.inputs], inferred.facts[name]
        flags = [ref.node in batched for ref in node.inputs]
        if name in inferred.problems or not _is_repeatable(node, inputs):
            return None
        if any(flags):
            counts = [shapes.size(fact.shape) if fact.shape else None for fact in outputs]
            if not all(counts) or any(((fact.shape or ())[0] or 0) % size for fact in outputs):
                return None
            if not outputs or not _keeps_items_apart(node, inputs, outputs[0], flags):
                return None
            batched.add(name)
            values[name] = sum(count or 0 for count in counts) // size
        nodes[name] = node
    if not values or not batched.issuperset(ref.node for ref in function.results):
        return None
    body = function.body.with_nodes(_with_open_reshapes(nodes, batched, inferred))
    return dataclasses.replace(function, body=body), Batch(size, args, values)


def _is_repeatable(node: Node, inputs: Sequence[Fact]) -> bool:
    op = registry.find(node.op) if node.op != FUSED else None
    return node.op in (FUSED, "_Arg") or (op is not None and is_pure(op, inputs))


def _keeps_items_apart(node: Node, inputs: list[Fact], output: Fact, flags: list[bool]) -> bool:
    name, rank = node.op, len(inputs[0].shape or ())
    only_first = not any(flags[1:])
    if name == FUSED:
        # An operand as large as the result may still have the shape from before a joined Reshape.
        size = shapes.size(output.shape)
        others = [output if shapes.size(fact.shape) == size else fact for fact in inputs[1:]]
        return flags[0] and _broadcast_by_item(others, output, flags[1:])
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
        return made[0] != "." and places == [0 if flag else -1 for flag in flags]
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
    return op.reshapes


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


def _with_open_reshapes(
    nodes: dict[str, Node], batched: set[str], inferred: Inferred
) -> dict[str, Node]:
    opened = {}
    for name, node in nodes.items():
        op = registry.find(node.op)
        if name in batched and op and op.reshapes:
            sizes = Tensor(np.array([-1, *(inferred[Ref(name)].shape or ())[1:]], np.int64))
            holder = as_constant(Node(unused_name(f"{name}/open", nodes), ""), sizes)
            opened[holder.name] = holder
            inferred.facts[holder.name] = (Fact(sizes.dtype, sizes.shape, sizes),)
            attrs = {"T": node.attrs["T"], "Tshape": sizes.dtype}
            node = node.replace(
                op="Reshape", inputs=(node.inputs[0], Ref(holder.name)), attrs=attrs
            )
        opened[name] = node
    return opened
