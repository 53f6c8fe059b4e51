"""TF1 control flow as If and While, and TensorArrays as lists."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pbconv.graph import Function, Graph, Node, Ref
from pbconv.graph.frames import Frame, find_frames
from pbconv.graph.order import TF1_CONTROL_FLOW, ancestors, sort_nodes
from pbconv.graph.subgraph import FEEDABLE, PLACEHOLDERS
from pbconv.passes.control_flow.conditionals import without_switches
from pbconv.passes.control_flow.loops import without_frame
from pbconv.passes.control_flow.outlining import Outliner
from pbconv.passes.control_flow.references import CHANGES_A_VARIABLE, find_assignments
from pbconv.passes.control_flow.tensor_arrays import arrays_to_lists
from pbconv.passes.control_flow.tidying import tidied
from pbconv.rewrite.library import GrowingLibrary
from pbconv.rewrite.nodes import copy_of, refusal
from pbconv.schema.functions import Functions, Instance

ROUTING = TF1_CONTROL_FLOW | {"LoopCond", "ControlTrigger"}


def to_functional(function: Function) -> Function:
    """A sound, normalized function, and those that it calls, without TF1 control flow.

    Its arguments, placeholders and results keep their names, and `body.functions` has the new
    functions too. If there is nothing to do, the same function comes back. An UnsupportedError
    names a node that has no such form.
    """
    library = GrowingLibrary(function.body.functions, function.body.producer)
    root = Instance(function, [], set())
    for instance in list(Functions(function.body.functions).reachable(root))[1:]:
        called = instance.function
        if instance.broken or not (old := _first_old_node(called)):
            continue
        if called.parameters:
            raise refusal(old, f"its function {called.name} takes attrs")
        library.added[called.name] = _converted(called, library)
    if _first_old_node(function):
        return _converted(function, library)
    if not library.added:
        return function
    body = Graph(function.body.nodes, library, function.body.producer)
    return dataclasses.replace(function, body=body)


def _first_old_node(function: Function) -> Node | None:
    nodes = function.body.nodes.values()
    return next((node for node in nodes if node.op in ROUTING or node.op == "TensorArrayV3"), None)


def _converted(function: Function, library: GrowingLibrary) -> Function:
    old = function.body.nodes
    inputs = [*function.args, *(name for name, node in old.items() if node.op in FEEDABLE)]
    needed = ancestors(old, [*inputs, *function.control_results, *_nodes_of(function.results)])
    # Feeding a placeholder cuts its control edges.
    nodes = {
        name: node.replace(controls=()) if node.op in PLACEHOLDERS else node
        for name, node in old.items()
        if name in needed
    }
    nodes, assignments = find_assignments(nodes)
    keep = {name for name, node in nodes.items() if node.op not in ROUTING}
    keep.update(function.control_results, _nodes_of(function.results))
    nodes = arrays_to_lists(nodes, function.results)
    outliner = Outliner(nodes, library)
    nodes, targets = _without_frames(nodes, function, outliner)
    nodes, results, targets = without_switches(nodes, function.results, targets, outliner)
    for name in inputs:
        if name not in nodes:
            raise refusal(old[name], "it is an input, but lies within a branch or a loop")
    for name in assignments:
        if name not in nodes:
            raise refusal(old[name], CHANGES_A_VARIABLE)
    nodes, results = tidied(nodes, results, [*inputs, *targets], library, keep)
    results = _restore_names(nodes, function.results, results, outliner)
    return dataclasses.replace(
        function,
        body=Graph(nodes, library, function.body.producer),
        results=tuple(results),
        control_results=tuple(dict.fromkeys(targets)),
    )


def _nodes_of(refs: Sequence[Ref]) -> list[str]:
    return [ref.node for ref in refs]


def _without_frames(
    nodes: Mapping[str, Node], function: Function, outliner: Outliner
) -> tuple[dict[str, Node], list[str]]:
    """Replace the loops from the inside out; also give the nodes that must run."""
    frames = find_frames(nodes)
    for ref in function.results:
        if ref.node in frames.visible_in:
            raise refusal(nodes[ref.node], "it is a result, but lies within a loop")
    members: dict[Frame | None, dict[str, Node]] = defaultdict(dict)
    targets: dict[Frame | None, list[str]] = defaultdict(list)
    for name, node in nodes.items():
        members[frames.running_in.get(name)][name] = node
    for name in function.control_results:
        targets[frames.visible_in.get(name)].append(name)
    for frame in reversed(dict.fromkeys(frames.running_in.values())):
        made, awaited = without_frame(frame.name, _sorted(members[frame]), targets[frame], outliner)
        members[frame.parent].update((node.name, node) for node in made)
        targets[frame.parent] += awaited
    outermost = {
        name: copy_of(name, node.inputs, node.dtypes or (), node.controls)
        if node.op == "LoopCond"
        else node
        for name, node in members[None].items()
    }
    return _sorted(outermost), targets[None]


def _sorted(nodes: Mapping[str, Node]) -> dict[str, Node]:
    ordered, cycles = sort_nodes(nodes)
    if cycles:
        raise refusal(nodes[cycles[0][0]], "a loop's input depends on its own result")
    return ordered


def _restore_names(
    nodes: dict[str, Node], old: Sequence[Ref], new: Sequence[Ref], outliner: Outliner
) -> list[Ref]:
    """Add copies under the names of the results that have moved into a branch."""
    moved: dict[str, dict[int, Ref]] = defaultdict(dict)
    for before, after in zip(old, new):
        if before.node not in nodes:
            moved[before.node][before.port] = after
    for name, ports in moved.items():
        filler = next(iter(ports.values()))
        sources = [ports.get(port, filler) for port in range(max(ports) + 1)]
        nodes[name] = copy_of(name, sources, list(map(outliner.dtype, sources)))
    return [before if before.node in moved else after for before, after in zip(old, new)]
