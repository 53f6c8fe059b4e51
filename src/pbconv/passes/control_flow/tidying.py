"""Removing the copies and control edges that only served to route values."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence

from pbconv.graph import Function, Node, Ref
from pbconv.graph.order import ancestors, reachable
from pbconv.rewrite.nodes import has_effect

_COPIES = frozenset({"Identity", "IdentityN", "NoOp"})
_MOST_SPLICED_CONTROLS = 8


def tidied(
    nodes: Mapping[str, Node],
    results: Sequence[Ref],
    targets: Sequence[str],
    library: Mapping[str, Function],
    keep: Container[str] = (),
) -> tuple[dict[str, Node], list[Ref]]:
    """What the results and targets need of the sorted `nodes`, and where the results now are.

    Sources that are not among `nodes` are taken to have run. No copy in `keep` is bypassed.
    """

    def data_sources(name: str) -> list[str]:
        return [ref.node for ref in nodes[name].inputs] if name in nodes else []

    computed_anyway = reachable([ref.node for ref in results], data_sources)
    after_effect: set[str] = set()
    moved: dict[Ref, Ref] = {}
    spliced: dict[str, Sequence[str]] = {}

    def worth_awaiting(names: Iterable[str]) -> tuple[str, ...]:
        found = dict.fromkeys(source for name in names for source in spliced.get(name, [name]))
        # A node that is there only to be waited for may be a check, such as EnsureShape.
        return tuple(
            name
            for name in found
            if name in after_effect
            or (name in nodes and nodes[name].inputs and name not in computed_anyway)
        )

    tidy = {}
    for name, node in nodes.items():
        inputs = tuple(moved.get(ref, ref) for ref in node.inputs)
        feeding = dict.fromkeys(ref.node for ref in inputs)
        controls = tuple(name for name in worth_awaiting(node.controls) if name not in feeding)
        tidy[name] = node = node.replace(inputs=inputs, controls=controls)
        if has_effect(node, library) or not after_effect.isdisjoint(node.sources()):
            after_effect.add(name)
        if node.op not in _COPIES or (name in keep and name in after_effect):
            continue
        if len(awaited := worth_awaiting([*feeding, *controls])) <= _MOST_SPLICED_CONTROLS:
            spliced[name] = awaited
        joins_effects = len(feeding) > 1 and name in after_effect
        if name not in keep and not controls and not joins_effects:
            moved.update((Ref(name, port), ref) for port, ref in enumerate(inputs))

    new_results = [moved.get(ref, ref) for ref in results]
    needed = ancestors(tidy, [*targets, *(ref.node for ref in new_results)])
    return {name: node for name, node in tidy.items() if name in needed}, new_results
