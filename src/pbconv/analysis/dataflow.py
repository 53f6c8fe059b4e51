"""The nodes that are worth drawing: those that the data flows through."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass

from pbconv.analysis.costs import READS, weights
from pbconv.analysis.dimensions import Dimensions
from pbconv.analysis.survey import Survey
from pbconv.graph import Node, Ref
from pbconv.graph.order import MEASURES, SWITCHES, reachable
from pbconv.graph.subgraph import FEEDABLE, VARIABLES
from pbconv.infer.forward import Inferred

Users = Mapping[str, list[tuple[Node, int]]]

_COPIES = frozenset({"Identity", "IdentityN", "Enter"})
_BLIND_TO_VALUES = MEASURES | {"ZerosLike"}
_MOST_AROUND = 20


@dataclass
class Dataflow:
    nodes: dict[str, Node]
    """In order of execution. Some of their inputs are not among them."""
    inferred: Inferred
    dimensions: Dimensions
    held: dict[str, list[Node]]
    """The constants and variables that are folded into each node."""
    inputs: dict[str, str]
    """What users call each input node."""
    outputs: dict[str, Ref]
    marked: str | None = None


def dataflow(survey: Survey, around: str | None = None) -> Dataflow:
    """From the inputs to the outputs, or else the neighbourhood of one node."""
    outputs = {name: ref for name in survey.outputs if (ref := survey.find(name, is_output=True))}
    inputs = {ref.node: name for name in survey.inputs if (ref := survey.find(name))}
    center = survey.ref(around) if around is not None else None
    if center and center.node in survey.graph.nodes:
        nodes = survey.main.instance.function.body.nodes
    else:
        survey = survey.expanded
        nodes = {node.name: node for body, node in survey.needed if body is survey.main}
    if center:
        around = center.node
        if around not in nodes:
            nodes = survey.main.instance.function.body.nodes
    if around is None:
        nodes, outputs = _without_copies(nodes, outputs, inputs)
    users = defaultdict(list)
    for node in nodes.values():
        for position, ref in enumerate(node.inputs):
            users[ref.node].append((node, position))

    ends = {ref.node for ref in outputs.values()}
    shown = _computed(nodes, ends | {around or ""})
    if around is not None:
        held = _folded(nodes, shown)
        shown = _neighbours(around, nodes, users, shown)
    else:
        fed = {name for name, node in nodes.items() if node.op in FEEDABLE or name in inputs}
        carrying = _carrying(fed, users)
        shown = carrying if ends and carrying >= ends else shown
        held = _folded(nodes, shown)
    return Dataflow(
        {name: node for name, node in nodes.items() if name in shown},
        survey.main.inferred,
        Dimensions.of_model(survey, [name for name in nodes if name in shown]),
        held,
        inputs,
        {name: ref for name, ref in outputs.items() if ref.node in shown},
        around,
    )


def _without_copies(
    nodes: Mapping[str, Node], outputs: Mapping[str, Ref], inputs: Container[str]
) -> tuple[dict[str, Node], dict[str, Ref]]:
    sources: dict[Ref, Ref] = {}
    kept = {}
    for name, node in nodes.items():
        if node.op in _COPIES and name not in inputs and node.inputs:
            for port, ref in enumerate(node.inputs):
                sources[Ref(name, port)] = sources.get(ref, ref)
        else:
            kept[name] = node
    for name, node in kept.items():
        kept[name] = node.replace(inputs=tuple(sources.get(ref, ref) for ref in node.inputs))
    return kept, {name: sources.get(ref, ref) for name, ref in outputs.items()}


def _computed(nodes: Mapping[str, Node], kept: set[str]) -> set[str]:
    """All but the constants, the variables, and the reading of them."""
    stored: set[str] = set()
    for name, node in nodes.items():
        is_read = node.op in READS and node.inputs and node.inputs[0].node in stored
        if name not in kept and (is_read or node.op == "Const" or node.op in VARIABLES):
            stored.add(name)
    return nodes.keys() - stored


def _carrying(sources: Iterable[str], users: Users) -> set[str]:
    """What depends on the values of `sources`, and not only on a shape or a predicate."""

    def takers(name: str) -> Iterator[str]:
        for user, position in users.get(name, ()):
            if user.op not in _BLIND_TO_VALUES and not (position and user.op in SWITCHES):
                yield user.name

    return reachable(sources, takers)


def _neighbours(center: str, nodes: Mapping[str, Node], users: Users, among: set[str]) -> set[str]:
    found, queue = {center}, [center]
    for name in queue:  # It grows, nearest first.
        inputs = nodes[name].inputs[: 1 if nodes[name].op in SWITCHES and name != center else None]
        near = [ref.node for ref in inputs] + [user.name for user, _ in users.get(name, ())]
        for other in near:
            if other in among and other not in found and len(found) < _MOST_AROUND:
                found.add(other)
                queue.append(other)
    return found


def _folded(nodes: Mapping[str, Node], shown: set[str]) -> dict[str, list[Node]]:
    """Each weight goes to the first node that needs it."""
    held = defaultdict(list)
    seen = set(shown)
    for name in (name for name in nodes if name in shown):
        pending = [ref.node for ref in nodes[name].inputs]
        while pending:
            if (source := pending.pop()) not in seen and source in nodes:
                seen.add(source)
                pending += [ref.node for ref in nodes[source].inputs]
                if weights(nodes[source])[0]:
                    held[name].append(nodes[source])
    return held
