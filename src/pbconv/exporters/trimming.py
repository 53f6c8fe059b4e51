"""Taking from loops and branches what they need not carry: constants, and what nothing reads."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence

from pbconv.exporters.program import Body
from pbconv.graph import Node, Ref
from pbconv.graph.order import ancestors
from pbconv.infer.calls import CASES, IFS, WHILES
from pbconv.rewrite.editor import as_constant


def trimmed(body: Body) -> Body:
    """Assumes that nothing has a side effect. A trimmed node's function attrs are stale."""
    if not body.callees:
        return body
    function, inferred = body.function, body.inferred
    used = set(function.results)
    live = {*function.args, *function.control_results, *(ref.node for ref in used)}
    kept: list[Node] = []
    moved: dict[Ref, Ref] = {}
    for name, node in reversed(function.body.nodes.items()):
        if name not in live:
            body.callees.pop(name, None)
            continue
        if node.op in WHILES | IFS | CASES:
            facts = inferred.facts[name]
            wanted = {port for port in range(len(facts)) if Ref(name, port) in used}
            for port in sorted(wanted):
                if value := facts[port].constant:
                    kept.append(as_constant(Node(f"{name}:{port}", ""), value))
                    inferred.facts[kept[-1].name] = (facts[port],)
                    moved[Ref(name, port)] = Ref(kept[-1].name)
                    wanted.remove(port)
            if not wanted:
                del body.callees[name]
                continue
            node, ports = (_loop if node.op in WHILES else _branch)(body, node, wanted)
            inferred.facts[name] = tuple(facts[port] for port in ports)
            moved |= {Ref(name, old): Ref(name, new) for new, old in enumerate(ports)}
        kept.append(node)
        used.update(node.inputs)
        live.update(ref.node for ref in node.inputs)
    nodes = {
        node.name: node.replace(inputs=tuple(moved.get(ref, ref) for ref in node.inputs))
        for node in reversed(kept)
    }
    results = tuple(moved.get(ref, ref) for ref in function.results)
    function = dataclasses.replace(function, body=function.body.with_nodes(nodes), results=results)
    return Body(function, inferred, body.callees)


def _loop(body: Body, node: Node, wanted: set[int]) -> tuple[Node, list[int]]:
    cond, step = body.callees[node.name]
    carried = wanted | _read(cond, [0])
    while more := _read(step, carried) - carried:
        carried |= more
    ports = sorted(carried)
    body.callees[node.name] = [_narrowed(cond, ports, [0]), _narrowed(step, ports, ports)]
    inputs = tuple(node.inputs[port] for port in ports)
    types = tuple((node.dtypes or ())[port] for port in ports)
    return node.replace(inputs=inputs, dtypes=types, attrs={**node.attrs, "T": types}), ports


def _branch(body: Body, node: Node, wanted: set[int]) -> tuple[Node, list[int]]:
    ports, callees = sorted(wanted), body.callees[node.name]
    args = sorted(set().union(*(_read(callee, ports) for callee in callees)))
    body.callees[node.name] = [_narrowed(callee, args, ports) for callee in callees]
    inputs = (node.inputs[0], *(node.inputs[1 + arg] for arg in args))
    types = tuple((node.dtypes or ())[port] for port in ports)
    attrs = {**node.attrs, "Tin": tuple(node.attrs["Tin"][arg] for arg in args), "Tout": types}
    return node.replace(inputs=inputs, dtypes=types, attrs=attrs), ports


def _read(body: Body, results: Collection[int]) -> set[int]:
    """The arguments, other than constants, that these results depend on."""
    function = body.function
    roots = [*function.control_results, *(function.results[port].node for port in results)]
    needed = ancestors(function.body.nodes, roots)
    return {
        place
        for place, (name, fact) in enumerate(zip(function.args, body.args))
        if name in needed and not fact.constant
    }


def _narrowed(body: Body, args: Sequence[int], results: Sequence[int]) -> Body:
    function = body.function
    names = tuple(function.args[place] for place in args)
    refs = tuple(function.results[port] for port in results)
    nodes = dict(function.body.nodes)
    for name, fact in zip(function.args, body.args):
        if name not in names and fact.constant:
            nodes[name] = as_constant(nodes[name], fact.constant)
    needed = ancestors(nodes, [*names, *function.control_results, *(ref.node for ref in refs)])
    graph = function.body.with_nodes({name: nodes[name] for name in nodes if name in needed})
    function = dataclasses.replace(function, body=graph, args=names, results=refs)
    callees = {name: found for name, found in body.callees.items() if name in needed}
    return Body(function, body.inferred, callees)
