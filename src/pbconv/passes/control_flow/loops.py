"""A TF1 frame as a While."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pbconv.graph import Node, Ref, ShapeAttr
from pbconv.graph.order import (
    ENTERS,
    EXITS,
    MERGES,
    NEXT_ITERATIONS,
    SWITCHES,
    ancestors,
    reachable,
)
from pbconv.passes.control_flow.conditionals import without_switches
from pbconv.passes.control_flow.outlining import Outliner, Part
from pbconv.rewrite.nodes import copy_of, make, opened_switch, refusal

_LEAVING, _STAYING = 0, 1


def without_frame(
    name: str, nodes: Mapping[str, Node], targets: Sequence[str], outliner: Outliner
) -> tuple[list[Node], list[str]]:
    """What takes the place of a frame that has no others in it, and of the targets in it.

    `nodes` are sorted, and include its Enters and Exits, which live on as copies.
    """
    if not any(node.op in NEXT_ITERATIONS for node in nodes.values()):
        return [_as_copy(node) for node in nodes.values()], list(targets)
    loop = _Loop(nodes, outliner)
    call = loop.call(name, targets)
    return [*map(_as_copy, loop.enters), call, *loop.after(call)], [call.name] if targets else []


def _as_copy(node: Node) -> Node:
    if node.op in ENTERS or node.op in EXITS or node.op == "LoopCond":
        return copy_of(node.name, node.inputs, node.dtypes or (), node.controls)
    return node


class _Loop:
    """A frame's nodes fall into its condition, its body, and what leads to the Exits."""

    def __init__(self, nodes: Mapping[str, Node], outliner: Outliner) -> None:
        self._nodes = nodes
        self._outliner = outliner
        self.enters = [node for node in nodes.values() if node.op in ENTERS]
        self._variables = {
            name: self._ends(node)
            for name, node in nodes.items()
            if node.op in MERGES and any(nodes[r.node].op in NEXT_ITERATIONS for r in node.inputs)
        }
        """For each Merge: its Enter and its NextIteration."""
        self._inner = {
            name: node
            for name, node in nodes.items()
            if node.op not in ENTERS and name not in self._variables
        }
        self._test = self._only_test()
        self._switches = {
            name
            for name, node in nodes.items()
            if node.op in SWITCHES and node.inputs[1] == self._test
        }
        self._check_edges()
        self._inner.update((name, opened_switch(nodes[name])) for name in self._switches)
        self._effects: set[str] = set()

    def _ends(self, merge: Node) -> tuple[Node, Node]:
        sources = [self._nodes[ref.node] for ref in merge.inputs]
        enters = [node for node in sources if node.op in ENTERS and not node.attrs["is_constant"]]
        if len(sources) != 2 or not enters or merge.controls:
            raise refusal(merge, "a loop variable must merge just an Enter and a NextIteration")
        return enters[0], sources[1 - sources.index(enters[0])]

    def _only_test(self) -> Ref:
        """The LoopCond or, in a loop made by hand, what decides on its Exits."""
        nodes = self._nodes
        tests = {Ref(name) for name, node in nodes.items() if node.op == "LoopCond"}
        if not tests:
            left = [nodes[node.inputs[0].node] for node in nodes.values() if node.op in EXITS]
            tests = {node.inputs[1] for node in left if node.op == "Switch"}
        if len(tests) != 1:
            raise refusal(self.enters[0], f"its loop needs one condition, but has {len(tests)}")
        return tests.pop()

    def _check_edges(self) -> None:
        users = defaultdict(list)
        leaving = []
        for name, node in self._inner.items():
            for source in map(self._nodes.__getitem__, node.sources()):
                users[source.name].append(name)
                is_passing = source.op in ENTERS and not source.attrs["is_constant"]
                if is_passing or source.op in NEXT_ITERATIONS:
                    raise refusal(node, f"its input {source.name} is alive in only some iterations")
            for ref in node.inputs:
                if ref.node in self._variables and ref.port:
                    raise refusal(node, f"it asks which input {ref.node} has taken")
                if ref.node in self._switches and ref.port == _LEAVING:
                    leaving.append(name)
        self._at_the_end = reachable(leaving, users.__getitem__)
        for name, node in self._inner.items():
            if node.op in EXITS and name not in self._at_the_end:
                raise refusal(node, "it does not wait for its loop's condition to be false")

    def _needed(self, roots: Sequence[str], side: int | None) -> dict[str, Node]:
        """What `roots` need, given which side the loop's Switches take."""
        needed = ancestors(self._inner, roots)
        nodes = {name: node for name, node in self._inner.items() if name in needed}
        for node in nodes.values():
            if any(ref.node in self._switches and ref.port != side for ref in node.inputs):
                raise refusal(node, "it is needed both within its loop and at the end of it")
        effects = self._outliner.effects(nodes.values())
        for name in effects & self._effects:
            raise refusal(nodes[name], "it has side effects, and not only the condition needs it")
        self._effects |= effects
        return {
            name: copy_of(name, node.inputs, node.dtypes or (), node.controls)
            if node.op in NEXT_ITERATIONS
            else _as_copy(node)
            for name, node in nodes.items()
        }

    def _part(self, results: Sequence[Ref], targets: Sequence[str], side: int | None) -> Part:
        nodes = self._needed([*targets, *(ref.node for ref in results)], side)
        return self._outliner.part(*without_switches(nodes, results, targets, self._outliner))

    def call(self, stem: str, targets: Sequence[str]) -> Node:
        outliner = self._outliner
        tested = ancestors(self._inner, [self._test.node])
        targets = [name for name in targets if name not in tested and name not in self._at_the_end]
        cond = self._part([self._test], (), None)
        steps = [Ref(step.name) for _, step in self._variables.values()]
        body = self._part(steps, targets, _STAYING)
        reads = dict.fromkeys([*cond.reads, *body.reads])
        invariants = [ref for ref in reads if ref.node not in self._variables]
        body.results += invariants
        args = [*map(Ref, self._variables), *invariants]
        stem = stem.removesuffix("/while_context").rstrip("/")
        functions = [outliner.define(f"{stem}_cond", cond, args)]
        functions.append(outliner.define(f"{stem}_body", body, args))
        types = tuple(map(outliner.dtype, args))
        first = next(iter(self._variables), self._test.node)
        node = make(
            outliner.names.new(f"{first.rpartition('/')[0] or first}/While"),
            outliner.library.op_for("While", functions),
            [*(Ref(enter.name) for enter, _ in self._variables.values()), *invariants],
            [enter.name for enter in self.enters],
            T=types,
            cond=functions[0],
            body=functions[1],
            # Without these, TensorFlow takes it that no variable changes its shape.
            output_shapes=(ShapeAttr(None),) * len(types),
            parallel_iterations=self.enters[0].attrs["parallel_iterations"],
            # As on TensorFlow's own loops; without it, folding a long one overflows its stack.
            _lower_using_switch_merge=True,
        )
        return outliner.added(node)

    def after(self, call: Node) -> Iterator[Node]:
        """The way from the variables' last values to the Exits."""
        for port, name in enumerate(self._variables):
            yield copy_of(name, [Ref(call.name, port)], [self._outliner.dtype(Ref(name))])
        exits = [name for name, node in self._inner.items() if node.op in EXITS]
        for node in self._needed(exits, _LEAVING).values():
            yield node.replace(controls=(*node.controls, call.name))
