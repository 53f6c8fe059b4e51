"""Cutting a function into segments for ONNX Runtime, with NumPy's nodes between them."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Container, Mapping, Sequence
from typing import Any, NamedTuple

from pbconv.graph import Function, Node, Ref, ShapeAttr
from pbconv.graph.order import TF1_CONTROL_FLOW, ancestors, forward_sources, sort_nodes, unused_name
from pbconv.infer.forward import Inferred
from pbconv.kernel import registry
from pbconv.kernel.binding import is_pure
from pbconv.kernel.facts import Fact
from pbconv.rewrite.editor import FUSED, as_constant

_CHECKS = ("Assert", "CheckNumerics", "NoOp", "Const", "_Arg")
_RANKING = ("ArgMax", "ArgMin", "TopK", "TopKV2")


class Segment(NamedTuple):
    members: Sequence[str]
    function: Function
    """The members alone, with copies of the constants that they read."""
    inputs: Sequence[Ref]
    """The outer tensor for each of its arguments."""
    facts: Sequence[Fact]
    controls: Sequence[str]
    computed_on: Sequence[bool]
    """For each result, whether a node outside does more with it than rank its values."""


def with_checks_as_targets(function: Function, inferred: Inferred) -> Function:
    """A control edge from an Assert or a pure node orders nothing, and would only cut a segment.

    Such a node still runs, as a target, and before the NumPy nodes that waited for it.
    """
    nodes = function.body.nodes
    if any(node.op in TF1_CONTROL_FLOW for node in nodes.values()):
        return function
    harmless: set[str] = set()
    targets = dict.fromkeys(function.control_results)
    freed = {}
    for name, node in nodes.items():
        op = registry.find(node.op)
        has_no_effect = node.op in _CHECKS or (op and is_pure(op, inferred.inputs_of(node)))
        if has_no_effect and harmless.issuperset(node.sources()):
            harmless.add(name)
        if moved := [control for control in node.controls if control in harmless]:
            targets |= dict.fromkeys(moved)
            freed[name] = node.replace(controls=tuple(x for x in node.controls if x not in moved))
    if not freed:
        return function
    body = function.body.with_nodes(nodes | freed)
    return dataclasses.replace(function, body=body, control_results=tuple(targets))


def groups(function: Function, exportable: Container[str]) -> list[list[str]]:
    """Each exportable node joins the earliest group that can run once its sources have."""
    nodes = function.body.nodes
    ready: dict[str, int] = {}
    found = defaultdict(list)
    for name, node in nodes.items():
        ready[name] = max(
            (
                ready[source] + (source in exportable and name not in exportable)
                for source in forward_sources(node, nodes)
            ),
            default=0,
        )
        if name in exportable:
            found[ready[name]].append(name)
    return list(found.values())


def segment_of(function: Function, inferred: Inferred, members: Sequence[str]) -> Segment:
    outer, inside = function.body.nodes, set(members)
    nodes: dict[str, Node] = {}
    stand_ins: dict[Ref, Ref] = {}
    inputs: list[Ref] = []
    controls = [name for member in members for name in outer[member].controls]
    for member in members:
        for ref in outer[member].inputs:
            if ref.node in inside or ref in stand_ins:
                continue
            name, fact = unused_name(f"{ref.node}:{ref.port}", outer), inferred[ref]
            stand_ins[ref] = Ref(name)
            if fact.constant:
                nodes[name] = as_constant(Node(name, ""), fact.constant)
                controls += [ref.node] if outer[ref.node].sources() else []
            else:
                attrs = {"T": fact.dtype, "index": len(inputs)}
                nodes[name] = Node(name, "_Arg", (), attrs, dtypes=(fact.dtype,))
                inputs.append(ref)
        reads = tuple(stand_ins.get(ref, ref) for ref in outer[member].inputs)
        nodes[member] = outer[member].reading(reads, ())
    outside = [node for name, node in outer.items() if name not in inside]
    read = [ref for node in outside for ref in node.inputs]
    results = [ref for ref in dict.fromkeys((*read, *function.results)) if ref.node in inside]
    alone = dataclasses.replace(
        Function.of(function.body.with_nodes(nodes), results),
        args=tuple(stand_ins[ref].node for ref in inputs),
    )
    facts = [Fact(inferred[ref].dtype, inferred[ref].shape) for ref in inputs]
    waited = [name for name in dict.fromkeys(controls) if name not in inside]
    operands = {ref for node in outside if node.op not in _RANKING for ref in node.inputs}
    operands.update(function.results if function.name else ())
    return Segment(members, alone, inputs, facts, waited, [ref in operands for ref in results])


def with_kernels(
    function: Function, inferred: Inferred, kernels: Collection[tuple[Segment, Any]]
) -> Function:
    """One node in the place of each segment. An EnsureShape tells each result's shape again."""
    nodes = dict(function.body.nodes)
    moved: dict[Ref, Ref] = {}
    owners: dict[str, str] = {}
    for segment, kernel in kernels:
        members, results = segment.members, segment.function.results
        title = members[0] if len(members) == 1 else f"{members[0]} ... {members[-1]}"
        name = unused_name(title, nodes if len(members) > 1 else ())
        for member in members:
            del nodes[member]
            owners[member] = name
        types = tuple(inferred[ref].dtype for ref in results)
        nodes[name] = Node(
            name, FUSED, (*segment.inputs,), {"kernel": kernel}, (*segment.controls,), dtypes=types
        )
        nodes[name].origin = Node(name, "ONNX Runtime")  # For error messages.
        for port, (ref, dtype) in enumerate(zip(results, types)):
            own = unused_name(f"{ref.node}:{ref.port}", nodes)
            attrs = {"T": dtype, "shape": ShapeAttr(inferred[ref].shape)}
            nodes[own] = Node(own, "EnsureShape", (Ref(name, port),), attrs, dtypes=(dtype,))
            moved[ref] = Ref(own)
    added = {ref.node for ref in moved.values()}
    for name, node in nodes.items():
        if name not in added:
            nodes[name] = node.reading(
                _renamed(node.inputs, moved), _renamed(node.controls, owners)
            )
    results, targets = _renamed(function.results, moved), _renamed(function.control_results, owners)
    needed = ancestors(nodes, [*function.args, *targets, *(ref.node for ref in results)])
    nodes, _ = sort_nodes({name: node for name, node in nodes.items() if name in needed})
    body = function.body.with_nodes(nodes)
    return dataclasses.replace(function, body=body, results=results, control_results=targets)


def _renamed(items: Sequence[Any], names: Mapping[Any, Any]) -> tuple[Any, ...]:
    return tuple(names.get(item, item) for item in items)
