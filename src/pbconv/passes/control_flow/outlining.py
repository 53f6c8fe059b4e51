"""Moving parts of a graph into functions of their own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pbconv.base import limits, shapes
from pbconv.base.dtypes import DType
from pbconv.graph import FuncRef, Node, Ref
from pbconv.graph.fresh_names import Names
from pbconv.graph.order import ENTERS, SWITCHES, ancestors
from pbconv.passes.control_flow.tidying import tidied
from pbconv.rewrite.library import GrowingLibrary
from pbconv.rewrite.nodes import argument, has_effect, refusal

_LARGEST_COPIED_CONSTANT = 64
_PASSING = ENTERS | SWITCHES | {"Identity"}


@dataclass
class Part:
    """Sorted nodes, which still name what they read from outside by its name there."""

    nodes: dict[str, Node]
    results: list[Ref]
    reads: list[Ref]
    awaits: list[str]
    """The nodes outside that must have run before the part does."""


class Outliner:
    """Takes parts out of one graph, in which every name stands for one thing throughout."""

    def __init__(self, nodes: Mapping[str, Node], library: GrowingLibrary) -> None:
        self.library = library
        self.names = Names(nodes)
        self._known = dict(nodes)
        self._constants = _small_constants(nodes)
        self._work_left = limits.current().inlined_nodes + 10 * len(nodes)

    def added(self, node: Node) -> Node:
        """Take note of a node with a new name."""
        self._known[node.name] = node
        return node

    def dtype(self, ref: Ref) -> DType:
        node = self._known[ref.node]
        if not node.dtypes or not (dtype := node.dtypes[ref.port]):
            raise refusal(node, "the type of its output is not known")
        return dtype

    def effects(self, nodes: Iterable[Node]) -> set[str]:
        return {node.name for node in nodes if has_effect(node, self.library)}

    def spend(self, work: int) -> None:
        """Branches that share nodes get copies of them, and nesting can multiply those."""
        self._work_left -= work
        if self._work_left < 0:
            what = "the graph's branches share too many nodes to be written with If"
            raise limits.current().exceeded("inlined_nodes", what)

    def part(self, nodes: Mapping[str, Node], results: Sequence[Ref], ends: Sequence[str]) -> Part:
        """What it takes to compute `results`, and to run the nodes named in `ends`."""
        needed = ancestors(nodes, [*ends, *(ref.node for ref in results)])
        nodes = {name: node for name, node in nodes.items() if name in needed}
        sources = [source for node in nodes.values() for source in node.sources()]
        sources += [*ends, *(ref.node for ref in results)]
        awaits = [name for name in dict.fromkeys(sources) if name not in nodes]
        effects = list(self.effects(nodes.values()))
        nodes, results = tidied(nodes, results, effects, self.library)
        reads = [ref for ref in _outside(nodes, results) if ref not in self._constants]
        return Part(nodes, results, reads, awaits)

    def define(self, stem: str, part: Part, args: Sequence[Ref]) -> FuncRef:
        """Make a function of `part`. It gets its own copies of small constants."""
        names = Names(part.nodes)
        inside: dict[Ref, Ref] = {}
        nodes: dict[str, Node] = {}
        for index, ref in enumerate(args):
            name, dtype = names.new(f"arg{index}"), self.dtype(ref)
            nodes[name] = argument(name, dtype, index)
            inside[ref] = Ref(name)
        arg_names = list(nodes)
        for ref in _outside(part.nodes, part.results):
            if ref not in inside:
                name = names.new(ref.node)
                nodes[name] = self._constants[ref].replace(name=name, controls=())
                inside[ref] = Ref(name)
        for name, node in part.nodes.items():
            nodes[name] = node.replace(inputs=tuple(inside.get(ref, ref) for ref in node.inputs))
        results = [inside.get(ref, ref) for ref in part.results]
        return self.library.define(stem, nodes, arg_names, results)


def _outside(nodes: Mapping[str, Node], results: Sequence[Ref]) -> list[Ref]:
    refs = [ref for node in nodes.values() for ref in node.inputs] + list(results)
    return [ref for ref in dict.fromkeys(refs) if ref.node not in nodes]


def _small_constants(nodes: Mapping[str, Node]) -> dict[Ref, Node]:
    """The Const behind each tensor that is a small constant whenever it is alive."""
    found: dict[Ref, Node] = {}
    for name, node in nodes.items():
        if node.op == "Const":
            if (shapes.size(node.attrs["value"].shape) or 0) <= _LARGEST_COPIED_CONSTANT:
                found[Ref(name)] = node
        elif node.op in _PASSING and (source := found.get(node.inputs[0])):
            found.update((Ref(name, port), source) for port in range(len(node.dtypes or ())))
    return found
