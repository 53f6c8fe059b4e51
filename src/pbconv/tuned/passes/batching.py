"""Cutting off the head of a function: all that can be done for a part of the batch at a time."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from pbconv.base import shapes
from pbconv.graph import Function, Node, Ref, Tensor
from pbconv.graph.order import MERGES, ancestors, unused_name
from pbconv.infer.forward import Inferred
from pbconv.kernel import registry
from pbconv.kernel.binding import is_pure
from pbconv.kernel.facts import Fact
from pbconv.rewrite.editor import FUSED, as_constant
from pbconv.tuned.passes.nodes import with_remark

LEAST_SPLIT_VALUES = 2**19
# The parts' results are copied together, so a head must make several times as much on its way.
_LEAST_WORK_PER_RESULT = 4


class Batch(NamedTuple):
    size: int
    args: Sequence[bool]
    """Which arguments are batched."""
    item_values: Mapping[str, int]
    """By batched node, how many values one item has in its outputs."""


class Head(NamedTuple):
    function: Function
    """It takes any run of the batch's items, and all its results are batched."""
    batch: Batch


def cut_off_head(function: Function, inferred: Inferred) -> tuple[Head | None, Function | None]:
    """The head, if one is worth splitting, and the rest, if there is any.

    The rest takes the function's arguments, and after them the head's results.
    """
    given = [inferred[Ref(name)].shape for name in function.args]
    size = next((shape[0] for shape in given if shape), None)
    if not size or size == 1:
        return None, function
    known = (shapes.size(fact.shape) or 0 for facts in inferred.facts.values() for fact in facts)
    if sum(known) < LEAST_SPLIT_VALUES:
        return None, function
    args = [shape is not None and shape[:1] == (size,) for shape in given]
    batched = {name for name, is_batched in zip(function.args, args) if is_batched}
    values, others = _sorted_out(function, inferred, batched, size)
    work = size * sum(values.values())
    if not values or work < LEAST_SPLIT_VALUES:
        return None, _with_nodes(function, {**function.body.nodes, **others})
    is_whole = not others and not function.control_results
    if is_whole and batched.issuperset(ref.node for ref in function.results):
        return Head(
            _head(function, function.results, batched, inferred), Batch(size, args, values)
        ), None
    used = [*(ref for node in others.values() for ref in node.inputs), *function.results]
    handed_over = [ref for ref in dict.fromkeys(used) if ref.node in values]
    results = sum(shapes.size(inferred[ref].shape) or 0 for ref in handed_over)
    if not handed_over or work < _LEAST_WORK_PER_RESULT * results:
        return None, _with_nodes(function, {**function.body.nodes, **others})
    head = Head(_head(function, handed_over, batched, inferred), Batch(size, args, values))
    return head, _rest(function, others, values, handed_over, inferred)


def _sorted_out(
    function: Function, inferred: Inferred, batched: set[str], size: int
) -> tuple[dict[str, int], dict[str, Node]]:
    """The batched nodes with their items' sizes, and the nodes that must see the whole batch.

    Those that are in neither depend on no item. `batched` is extended.
    """
    values: dict[str, int] = {}
    others: dict[str, Node] = {}
    awaited = {name for node in function.body.nodes.values() for name in node.controls}
    awaited.update(function.control_results)
    for name, node in function.body.nodes.items():
        if name in function.args:
            continue
        if node.op in MERGES or any(source in others for source in node.sources()):
            others[name] = node
            continue
        inputs = [inferred[ref] for ref in node.inputs]
        outputs = inferred.facts[name][: len(node.dtypes or ())]
        flags = [ref.node in batched for ref in node.inputs]
        is_free = (
            name not in inferred.problems and _is_repeatable(node, inputs) and not node.controls
        )
        if is_free and not any(flags):
            continue
        if (
            is_free
            and name not in awaited
            and _keeps_items_apart(node, inputs, outputs, flags, size)
        ):
            batched.add(name)
            values[name] = sum(shapes.size(fact.shape) or 0 for fact in outputs) // size
        elif any(flags):
            others[name] = with_remark(node, "not split: it needs the whole batch at once")
        else:
            others[name] = node
    return values, others


def _is_repeatable(node: Node, inputs: Sequence[Fact]) -> bool:
    op = registry.find(node.op) if node.op != FUSED else None
    return node.op in (FUSED, "_Arg") or (op is not None and is_pure(op, inputs))


def _keeps_items_apart(
    node: Node, inputs: list[Fact], outputs: Sequence[Fact], flags: list[bool], items: int
) -> bool:
    """`flags` marks the batched inputs: those whose first axis has as many rows for each item."""
    for fact in (*outputs, *compress(inputs, flags)):
        if not fact.shape or not shapes.size(fact.shape) or (fact.shape[0] or 0) % items:
            return False
    if not outputs or not registry.USER_OPS.keys().isdisjoint((node.op, "Reshape")):
        return False
    if node.op == FUSED:
        made, size = outputs[0].shape or (), shapes.size(outputs[0].shape) or 0
        for fact, is_batched in zip(inputs[1:], flags[1:]):
            # An operand as large as the result may still have the shape from before a Reshape.
            shape = made if shapes.size(fact.shape) == size else fact.shape
            rows = None if shape is None else shape[0] if len(shape) == len(made) else 1
            if rows != (made[0] if is_batched else 1):
                return False
        return flags[0] and bool(node.attrs["kernel"].keeps_apart(size // items))
    if (op := registry.find(node.op)) and op.reshapes:  # It will be given -1 for the batch.
        return all(fact.constant for fact in inputs[1:])
    from pbconv.infer.symbolic.parts import keeps_first_axis

    return keeps_first_axis(node, inputs, outputs, flags, items)


def _with_nodes(function: Function, nodes: dict[str, Node]) -> Function:
    return dataclasses.replace(function, body=function.body.with_nodes(nodes))


def _head(
    function: Function, results: Sequence[Ref], batched: set[str], inferred: Inferred
) -> Function:
    needed = ancestors(function.body.nodes, [*function.args, *(ref.node for ref in results)])
    nodes = {name: node for name, node in function.body.nodes.items() if name in needed}
    body = function.body.with_nodes(_with_open_reshapes(nodes, batched, inferred))
    return dataclasses.replace(Function.of(body, results), args=function.args)


def _rest(
    function: Function,
    others: Mapping[str, Node],
    head: Mapping[str, int],
    handed_over: Sequence[Ref],
    inferred: Inferred,
) -> Function:
    nodes, renamed = {}, {}
    for index, ref in enumerate(handed_over, len(function.args)):
        name, fact = unused_name(f"{ref.node}/whole_{ref.port}", inferred.facts), inferred[ref]
        nodes[name] = Node(
            name, "_Arg", attrs={"T": fact.dtype, "index": index}, dtypes=(fact.dtype,)
        )
        inferred.facts[name], renamed[ref] = (fact,), Ref(name)
    args = (*function.args, *nodes)
    for name, node in function.body.nodes.items():
        if name not in head:
            inputs = tuple(renamed.get(ref, ref) for ref in node.inputs)
            nodes[name] = others.get(name, node).replace(inputs=inputs)
    results = tuple(renamed.get(ref, ref) for ref in function.results)
    needed = ancestors(
        nodes, [*args, *others, *function.control_results, *(r.node for r in results)]
    )
    nodes = {name: node for name, node in nodes.items() if name in needed}
    return dataclasses.replace(_with_nodes(function, nodes), args=args, results=results)


def _with_open_reshapes(
    nodes: dict[str, Node], batched: set[str], inferred: Inferred
) -> dict[str, Node]:
    opened = {}
    for name, node in nodes.items():
        op = registry.find(node.op)
        if name in batched and op and op.reshapes:
            sizes = Tensor(np.array([-1, *(inferred[Ref(name)].shape or ())[1:]], np.int64))
            holder = as_constant(Node(unused_name(f"{name}/open", inferred.facts), ""), sizes)
            opened[holder.name] = holder
            inferred.facts[holder.name] = (Fact(sizes.dtype, sizes.shape, sizes),)
            attrs = {"T": node.attrs["T"], "Tshape": sizes.dtype}
            node = node.replace(
                op="Reshape", inputs=(node.inputs[0], Ref(holder.name)), attrs=attrs
            )
        opened[name] = node
    return opened
