"""Branches whose condition is a constant.

The condition must be a scalar that is the same in every run, which an optional input is not. A
loop's own Switch, a Switch of a reference and a Switch that is fetched are left alone.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator

import numpy as np

from pbconv.base import dtypes
from pbconv.graph import Function, Node, Ref, Tensor
from pbconv.graph.order import MERGES, SWITCHES, ancestors, forward_sources, unused_name
from pbconv.infer.calls import CASES, IFS, branches
from pbconv.infer.forward import Inferred
from pbconv.rewrite.editor import as_constant, as_identity
from pbconv.schema import opdefs


class _Tangled(Exception):
    """What is dead cannot be cut off cleanly, so it is left for the run to skip."""


def drop_dead_branches(
    function: Function, inferred: Inferred, keep: Collection[str] = ()
) -> tuple[Function, int]:
    """Put the taken branch in the place of each such choice; also give how many there were."""
    nodes = function.body.nodes
    fetched = {ref.node for ref in function.results}
    choices = {
        name: choice
        for name, node in nodes.items()
        if node.op in _CHOOSERS
        and not (node.op in SWITCHES and name in fetched)
        and (choice := _choice(node, nodes, inferred)) is not None
    }
    if not choices:
        return function, 0
    try:
        return _Pruner(function, choices).pruned(keep), len(choices)
    except _Tangled:
        return function, 0


_CHOOSERS = SWITCHES | IFS | CASES


def _choice(node: Node, nodes: dict[str, Node], inferred: Inferred) -> int | None:
    selector = node.inputs[node.op in SWITCHES]
    value = inferred[selector].value
    if value is None or value.ndim or node.name in inferred.problems:
        return None
    if node.op in SWITCHES:
        if nodes[selector.node].op == "LoopCond" or inferred[node.inputs[0]].is_ref:
            return None
        count = len(node.dtypes or ())
    else:
        count = len(branches(node))
    index = int(bool(value.item()) if node.op in IFS else value.item())
    return index if 0 <= index < count else count - 1


class _Pruner:
    def __init__(self, function: Function, choices: dict[str, int]) -> None:
        self._function = function
        self._old = function.body.nodes
        self._choices = choices
        self._nodes: dict[str, Node] = {}
        self._dead: set[str] = set()
        self._moved: dict[Ref, Ref] = {}
        self._used = {ref for node in self._old.values() for ref in node.inputs}
        self._used.update(function.results)

    def pruned(self, keep: Collection[str]) -> Function:
        function = self._function
        for node in self._old.values():
            for new in self._rewritten(node):
                self._nodes[new.name] = new
        results = tuple(self._moved.get(ref, ref) for ref in function.results)
        targets = tuple(name for name in function.control_results if name not in self._dead)
        waited_for = (source for node in self._nodes.values() for source in node.sources())
        if not self._dead.isdisjoint([*waited_for, *(ref.node for ref in results)]):
            raise _Tangled
        needed = ancestors(
            self._nodes, [*function.args, *keep, *targets, *(r.node for r in results)]
        )
        body = function.body.with_nodes({k: v for k, v in self._nodes.items() if k in needed})
        return dataclasses.replace(function, body=body, results=results, control_results=targets)

    def _is_dead(self, ref: Ref) -> bool:
        if ref.node in self._choices and self._old[ref.node].op in SWITCHES:
            return ref.node in self._dead or ref.port != self._choices[ref.node]
        return ref.node in self._dead

    def _rewritten(self, node: Node) -> Iterator[Node]:
        alive = [index for index, ref in enumerate(node.inputs) if not self._is_dead(ref)]
        controls = tuple(name for name in node.controls if name not in self._dead)
        if node.op in MERGES:
            entering = set(forward_sources(node, self._old))
            is_dead = not any(node.inputs[index].node in entering for index in alive)
        else:
            is_cut = len(alive) < len(node.inputs) or controls != node.controls
            is_dead = is_cut and node.op != "ControlTrigger"
        if is_dead:
            self._dead.add(node.name)
            return
        inputs = tuple(self._moved.get(node.inputs[i], node.inputs[i]) for i in alive)
        new = node.replace(inputs=inputs, controls=controls)
        if len(alive) < len(node.inputs):
            yield from self._merged(new, alive)
        elif node.name in self._choices:
            yield from self._chosen(new, self._choices[node.name])
        else:
            yield new

    def _merged(self, node: Node, alive: list[int]) -> Iterator[Node]:
        index = Ref(node.name, 1)
        if len(alive) > 1:
            if index in self._used:
                raise _Tangled
            yield node.replace(attrs={**node.attrs, "N": len(alive)})
            return
        copy = as_identity(node.replace(dtypes=(node.attrs["T"],)), node.inputs)
        if index not in self._used:
            yield copy.replace(op="RefIdentity") if node.op == "RefMerge" else copy
            return
        if node.op == "RefMerge":
            raise _Tangled
        value, chosen = (
            unused_name(f"{node.name}/{part}", self._old) for part in ("value", "index")
        )
        yield copy.replace(name=value)
        holder = Node(chosen, "", controls=(value,))
        yield as_constant(holder, Tensor(np.array(alive[0], np.int32), dtypes.INT32))
        yield as_identity(node, [Ref(value), Ref(chosen)])

    def _chosen(self, node: Node, choice: int) -> Iterator[Node]:
        # The result is still alive only when, and in the loop where, the selector is.
        is_switch = node.op in SWITCHES
        selector = node.inputs[is_switch]
        dtype = (self._nodes[selector.node].dtypes or ())[selector.port]
        anchor = Node(unused_name(f"{node.name}/selector", self._old), "", dtypes=(dtype,))
        yield as_identity(anchor, [selector])
        node = node.replace(controls=(*node.controls, anchor.name))
        if is_switch:
            self._moved[Ref(node.name, choice)] = Ref(node.name)
            yield as_identity(node.replace(dtypes=(node.attrs["T"],)), node.inputs[:1])
            return
        op = "StatefulPartitionedCall" if opdefs.get(node.op).stateful else "PartitionedCall"
        types = {name: node.attrs[name] for name in ("Tin", "Tout")}
        attrs = {**opdefs.get(op).defaults, **types, "f": branches(node)[choice]}
        yield node.replace(op=op, inputs=node.inputs[1:], attrs=attrs)
