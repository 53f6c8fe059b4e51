"""Walks over a graph. None of them recurses."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

from pbconv.graph.nodes import Graph, Node

Key = TypeVar("Key", bound=Hashable)

MERGES = frozenset({"Merge", "RefMerge"})
SWITCHES = frozenset({"Switch", "RefSwitch", "_SwitchN"})
ENTERS = frozenset({"Enter", "RefEnter"})
EXITS = frozenset({"Exit", "RefExit"})
NEXT_ITERATIONS = frozenset({"NextIteration", "RefNextIteration"})
TF1_CONTROL_FLOW = MERGES | SWITCHES | ENTERS | EXITS | NEXT_ITERATIONS
MEASURES = frozenset({"Shape", "ShapeN", "Size", "Rank", "TensorArraySizeV3"})
"""Ops that read only the size of their input."""


def forward_sources(node: Node, nodes: Mapping[str, Node]) -> list[str]:
    """The sources of `node`, less the edge that closes a TF1 loop."""
    sources = node.sources()
    if node.op not in MERGES:
        return sources
    return [name for name in sources if name not in nodes or nodes[name].op not in NEXT_ITERATIONS]


def reachable(roots: Iterable[Key], following: Callable[[Key], Iterable[Key]]) -> set[Key]:
    """`roots`, and all that `following` leads to from them in any number of steps."""
    found: set[Key] = set()
    pending = list(roots)
    while pending:
        if (key := pending.pop()) not in found:
            found.add(key)
            pending += following(key)
    return found


def ancestors(nodes: Mapping[str, Node], roots: Iterable[str]) -> set[str]:
    """`roots` and all that they need, as far as it exists."""
    found: set[str] = set()
    pending = list(roots)
    while pending:
        name = pending.pop()
        if name not in found and (node := nodes.get(name)):
            found.add(name)
            for ref in node.inputs:
                pending.append(ref.node)
            pending += node.controls
    return found


def called_functions(graph: Graph, nodes: Iterable[Node]) -> list[str]:
    """The library functions that these nodes may run, directly or through others."""
    library = graph.functions

    def callees(callers: Iterable[Node]) -> list[str]:
        return [name for node in callers for name in node.may_call() if name in library]

    return sorted(reachable(callees(nodes), lambda f: callees(library[f].body.nodes.values())))


def reached_nodes(graph: Graph, roots: Iterable[str]) -> Iterator[tuple[str | None, Node]]:
    """What `roots` need, and all of each function that this may call, with the function's name."""
    needed = [graph.nodes[name] for name in ancestors(graph.nodes, roots)]
    yield from ((None, node) for node in needed)
    for name in called_functions(graph, needed):
        yield from ((name, node) for node in graph.functions[name].body.nodes.values())


def depth_first(sources: Mapping[Key, Iterable[Key]]) -> tuple[list[Key], list[tuple[Key, Key]]]:
    """Order the keys so that each follows its sources; also give the edges that close cycles.

    Keys that are already in such an order keep it.
    """
    order: list[Key] = []
    cycles: list[tuple[Key, Key]] = []
    done: dict[Key, bool] = {}
    for root in sources:
        if root in done:
            continue
        done[root] = False
        path = [(root, iter(sources[root]))]
        while path:
            name, remaining = path[-1]
            for source in remaining:
                if source not in done:
                    if source in sources:
                        done[source] = False
                        path.append((source, iter(sources[source])))
                        break
                elif not done[source]:
                    cycles.append((name, source))
            else:
                done[name] = True
                order.append(name)
                path.pop()
    return order, cycles


def sort_nodes(nodes: Mapping[str, Node]) -> tuple[dict[str, Node], list[tuple[str, str]]]:
    """The nodes in an order in which they can run, and the edges that close illegal cycles."""
    if _is_sorted(nodes):
        return dict(nodes), []
    order, cycles = depth_first({name: forward_sources(n, nodes) for name, n in nodes.items()})
    return {name: nodes[name] for name in order}, cycles


def _is_sorted(nodes: Mapping[str, Node]) -> bool:
    earlier: set[str] = set()
    for name, node in nodes.items():
        for ref in node.inputs:
            if ref.node not in earlier:
                return False
        if node.controls and not earlier.issuperset(node.controls):
            return False
        earlier.add(name)
    return True


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 0
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
