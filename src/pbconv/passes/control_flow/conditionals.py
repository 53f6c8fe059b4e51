"""Switch and Merge, in a graph without loops, as If and Case.

A *join* is a node that may be alive while a source is dead: a Merge, a ControlTrigger or a demand.
Where the choices made so far settle a join, it is a mere copy. Where they do not, it becomes a
result of an If, and is met again in each branch, with one more choice made.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from pbconv.base import dtypes, limits
from pbconv.base.errors import printable
from pbconv.graph import Node, Ref, ShapeAttr
from pbconv.graph.attrs import to_bytes
from pbconv.graph.order import MERGES, SWITCHES, reachable
from pbconv.passes.control_flow.guards import (
    DEMAND,
    TRIGGER,
    Guard,
    Guards,
    Selector,
    first_open,
    may_hold,
)
from pbconv.passes.control_flow.outlining import Outliner, Part
from pbconv.rewrite.nodes import constant, copy_of, make, opened_switch, refusal

_JOINS = MERGES | {TRIGGER, DEMAND}
_DEEPEST = 200


def without_switches(
    nodes: Mapping[str, Node], results: Sequence[Ref], targets: Sequence[str], outliner: Outliner
) -> tuple[dict[str, Node], list[Ref], list[str]]:
    """The new nodes, results and targets. A result that turns out dead fails the run."""
    guards = Guards(nodes, outliner.spend)
    joined: dict[str, Node] = {}

    def add_join(stem: str, op: str, inputs: Sequence[Ref], controls: Sequence[str]) -> str:
        name, types = outliner.names.new(stem), tuple(map(outliner.dtype, inputs))
        node = Node(name, op, tuple(inputs), controls=tuple(controls), dtypes=types)
        joined[name] = outliner.added(node)
        return name

    for name, node in nodes.items():
        if node.op in MERGES and any(guards.of_node(control) != {} for control in node.controls):
            # A Merge waits for its control inputs, but does not mind if they are dead.
            node = node.replace(controls=(add_join(f"{name}/after", TRIGGER, (), node.controls),))
        joined[name] = node
    demands = {
        ref: Ref(add_join(f"{ref.node}/alive", DEMAND, [ref], ()))
        for ref in dict.fromkeys(results)
        if guards.of(ref) != {}
    }
    results = [demands.get(ref, ref) for ref in results]
    targets = [
        name if guards.of_node(name) == {} else add_join(f"{name}/done", TRIGGER, (), [name])
        for name in targets
    ]
    return _Nester(joined, results, guards, outliner).level(joined, {}), results, targets


class _Nester:
    def __init__(
        self, nodes: Mapping[str, Node], results: Sequence[Ref], guards: Guards, outliner: Outliner
    ) -> None:
        self._nodes = nodes
        self._guards = guards
        self._outliner = outliner
        self._positions = {name: position for position, name in enumerate(nodes)}
        self._used = {ref for node in nodes.values() for ref in node.inputs}.union(results)

    def level(self, names: Collection[str], known: Guard) -> dict[str, Node]:
        """Those of the sorted `names` that are alive given `known`, with Ifs for the others.

        Joins are put off for as long as can be, so that all those of one `cond` share an If.
        """
        self._outliner.spend(len(names))
        users, waiting = defaultdict(list), {}
        for name in names:
            sources = {source for source in self._sources(name, known) if source in names}
            waiting[name] = len(sources)
            for source in sources:
                users[source].append(name)
        ready = [name for name in names if not waiting[name]]
        made: dict[str, Node] = {}
        unplaced: set[str] = set()
        taken_effects: set[str] = set()
        open_joins: dict[Selector, list[str]] = {}

        def release(name: str) -> None:
            for user in users[name]:
                waiting[user] -= 1
                if not waiting[user]:
                    ready.append(user)

        while ready or open_joins:
            for name in ready:  # It grows meanwhile.
                node, guard = self._nodes[name], self._guards.of_node(name)
                if guard is None or first_open(guard, known):
                    unplaced.add(name)
                elif selector := self._open_selector(node, known):
                    open_joins.setdefault(selector, []).append(name)
                    continue
                else:
                    made.update((new.name, new) for new in self._settled(node, known))
                    if node.op in SWITCHES:  # A branch takes the data itself, not a copy of it.
                        unplaced.add(name)
                release(name)
            ready.clear()
            if open_joins:
                selector = min(open_joins, key=lambda key: self._positions[open_joins[key][0]])
                joins = sorted(open_joins.pop(selector), key=self._positions.__getitem__)
                new_nodes = self._choice(selector, joins, unplaced, taken_effects, known)
                made.update((new.name, new) for new in new_nodes)
                for name in joins:
                    release(name)
        return made

    def _sources(self, name: str, known: Guard) -> list[str]:
        node, guards = self._nodes[name], self._guards
        if node.op not in _JOINS:
            return node.sources()
        sources = [ref.node for ref in node.inputs if may_hold(guards.of(ref), known)]
        return sources + [name for name in node.controls if may_hold(guards.of_node(name), known)]

    def _first_option(self, node: Node, known: Guard) -> Ref | None:
        return next((ref for ref in node.inputs if may_hold(self._guards.of(ref), known)), None)

    def _open_selector(self, node: Node, known: Guard) -> Selector | None:
        """The next choice that it takes to settle a join."""
        if node.op == TRIGGER:
            guards = map(self._guards.of_node, self._sources(node.name, known))
            return next(filter(None, (first_open(guard, known) for guard in guards)), None)
        if node.op in _JOINS and (option := self._first_option(node, known)):
            return first_open(self._guards.of(option), known)
        return None

    def _ports(self, join: Node) -> list[Ref]:
        if join.op == TRIGGER:
            return []
        index = Ref(join.name, 1)
        return [Ref(join.name), index] if index in self._used else [Ref(join.name)]

    def _settled(self, node: Node, known: Guard) -> Iterator[Node]:
        new_name, types = self._outliner.names.new, node.dtypes or ()
        if node.op in SWITCHES:
            yield opened_switch(node, [node.inputs[1].node])
        elif node.op not in _JOINS:
            yield node
        elif node.op == TRIGGER:
            yield copy_of(node.name, (), (), self._sources(node.name, known))
        elif (option := self._first_option(node, known)) is None:
            yield from self._failure(node)
        elif len(self._ports(node)) == 1:
            yield copy_of(node.name, [option], types[:1], node.controls)
        else:
            yield (index := constant(new_name(f"{node.name}/index"), node.inputs.index(option)))
            yield copy_of(node.name, [option, Ref(index.name)], types, node.controls)

    def _failure(self, demand: Node) -> Iterator[Node]:
        false, text, check = (self._outliner.names.new(f"{demand.name}/check") for _ in range(3))
        message = f"{demand.inputs[0]} has no value: it is on a branch that was not taken"
        yield constant(false, False, dtypes.BOOL)
        yield constant(text, to_bytes(message), dtypes.STRING)
        yield make(check, "Assert", [Ref(false), Ref(text)], T=(dtypes.STRING,))
        dtype = self._outliner.dtype(demand.inputs[0])
        yield make(demand.name, "FakeParam", (), [check], dtype=dtype, shape=ShapeAttr(()))

    def _choice(
        self,
        selector: Selector,
        joins: Sequence[str],
        unplaced: set[str],
        taken_effects: set[str],
        known: Guard,
    ) -> Iterator[Node]:
        """An If or a Case, and the joins as copies of its results."""
        outliner = self._outliner
        if len(known) >= min(limits.current().call_depth, _DEEPEST):
            what = printable(f"the branches at {joins[0]} are nested {len(known)} deep")
            raise limits.current().exceeded("call_depth", what)
        results = [ref for name in joins for ref in self._ports(self._nodes[name])]
        parts = [
            self._branch(joins, results, unplaced, {**known, selector: side})
            for side in range(selector.sides)
        ]
        effects = outliner.effects(node for part in parts for node in part.nodes.values())
        for name in effects & taken_effects:
            raise refusal(self._nodes[name], "it has side effects, and two conditionals need it")
        taken_effects.update(effects & self._nodes.keys())
        call = outliner.added(self._call(selector, joins[0], parts, results))
        yield call
        outputs = (Ref(call.name, port) for port in range(len(results)))
        for name in joins:
            ports = self._ports(self._nodes[name])
            types = list(map(outliner.dtype, ports))
            yield copy_of(name, [next(outputs) for _ in ports], types, [] if ports else [call.name])

    def _branch(
        self, joins: Sequence[str], results: Sequence[Ref], unplaced: set[str], known: Guard
    ) -> Part:
        def unplaced_sources(name: str) -> list[str]:
            return [source for source in self._sources(name, known) if source in unplaced]

        names = sorted(reachable(joins, unplaced_sources), key=self._positions.__getitem__)
        return self._outliner.part(self.level(dict.fromkeys(names), known), results, joins)

    def _call(
        self, selector: Selector, near: str, parts: Sequence[Part], results: Sequence[Ref]
    ) -> Node:
        outliner = self._outliner
        stem = near.rpartition("/")[0] or near
        args = list(dict.fromkeys(ref for part in parts for ref in part.reads))
        is_if = outliner.dtype(selector.ref) is dtypes.BOOL
        labels = ["else", "then"] if is_if else [f"case{side}" for side in range(len(parts))]
        branches = [
            outliner.define(f"{stem}_{label}", part, args) for label, part in zip(labels, parts)
        ]
        op = "Case"
        chosen: dict[str, Any] = {"branches": tuple(branches)}
        if is_if:
            op = "If"
            chosen = {"Tcond": dtypes.BOOL, "else_branch": branches[0], "then_branch": branches[1]}
        return make(
            outliner.names.new(f"{stem}/{op}"),
            outliner.library.op_for(op, branches),
            [selector.ref, *args],
            [name for part in parts for name in part.awaits],
            Tin=tuple(map(outliner.dtype, args)),
            Tout=tuple(map(outliner.dtype, results)),
            **chosen,
        )
