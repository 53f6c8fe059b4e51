"""When each tensor of a graph with Switch and Merge, but no loops, is alive."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from pbconv.graph import Node, Ref
from pbconv.graph.order import MERGES, SWITCHES
from pbconv.rewrite.nodes import refusal

TRIGGER = "ControlTrigger"
DEMAND = "<demand>"
"""The op of a node that is always alive: it gives its input, and fails if that is dead."""


class Selector(NamedTuple):
    """What a Switch decides by."""

    ref: Ref
    sides: int


Guard = Mapping[Selector, int]
"""The side that each selector must pick. A selector comes after those that it is guarded by."""


class Guards:
    """A guard of None says that the tensor is never alive. Those from outside always are."""

    def __init__(self, nodes: Mapping[str, Node], spend: Callable[[int], None]) -> None:
        self._spend = spend
        self._of_nodes: dict[str, Guard | None] = {}
        self._selectors: dict[str, Selector] = {}
        self._origins: dict[Ref, Ref] = {}
        for name, node in nodes.items():
            if node.op == "Identity" or node.op in SWITCHES:
                origin = self._origins.get(node.inputs[0], node.inputs[0])
                for port in range(len(node.dtypes or ())):
                    self._origins[Ref(name, port)] = origin
            if node.op in SWITCHES:
                origin = self._origins.get(node.inputs[1], node.inputs[1])
                self._selectors[name] = Selector(origin, len(node.dtypes or ()))
            self._of_nodes[name] = self._guard(node)

    def of_node(self, name: str) -> Guard | None:
        return self._of_nodes.get(name, {})

    def of(self, ref: Ref) -> Guard | None:
        guard = self.of_node(ref.node)
        if selector := self._selectors.get(ref.node):
            return _all_of([guard, {selector: ref.port}])
        return guard

    def _guard(self, node: Node) -> Guard | None:
        if node.op in (TRIGGER, DEMAND):
            return {}
        if node.op not in MERGES:
            guard = _all_of([*map(self.of, node.inputs), *map(self.of_node, node.controls)])
            self._spend(len(guard or ()) // 8)
            return guard
        options = [guard for guard in map(self.of, node.inputs) if guard is not None]
        if not options:
            return None
        shared = {
            selector: side
            for selector, side in options[0].items()
            if all(option.get(selector) == side for option in options)
        }
        if not self._one_holds(options, shared):
            raise refusal(node, "its inputs do not come from opposite sides of one condition")
        return shared

    def _one_holds(self, options: Sequence[Guard], known: Guard) -> bool:
        pending = [known]
        while pending:
            known = pending.pop()
            self._spend(len(options))
            possible = [option for option in options if may_hold(option, known)]
            if not possible:
                return False
            if selector := first_open(possible[0], known):
                pending += [{**known, selector: side} for side in range(selector.sides)]
        return True


def may_hold(guard: Guard | None, known: Guard) -> bool:
    return guard is not None and all(known.get(key, side) == side for key, side in guard.items())


def first_open(guard: Guard | None, known: Guard) -> Selector | None:
    """The outermost selector of `guard` that is yet to be decided."""
    return next((selector for selector in guard or () if selector not in known), None)


def _all_of(guards: Iterable[Guard | None]) -> Guard | None:
    joint: Guard = {}
    for guard in guards:
        if guard is None or not may_hold(guard, joint):
            return None
        if not guard.keys() <= joint.keys():
            joint = {**joint, **guard} if joint else guard
    return joint
