"""Telling a user what a target cannot express, and how to export the rest."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

from pbconv.base import shapes
from pbconv.base.errors import UnsupportedError, printable
from pbconv.base.phrases import counted
from pbconv.exporters.program import Refusal
from pbconv.graph import Function, Node, Ref, Tensor
from pbconv.graph.order import MEASURES, TF1_CONTROL_FLOW, ancestors, called_functions, reachable
from pbconv.kernel import costs, registry

_COSTS_OF_LAYERS = (
    costs.convolution,
    costs.depthwise,
    costs.transposed_convolution,
    costs.matmul,
    costs.einsum,
    costs.lstm,
)


def explained(
    target: str, refusals: Sequence[Refusal], frozen: Function, names: Mapping[Ref, str]
) -> UnsupportedError:
    """`names` has what the user calls the inputs and outputs of `frozen`."""
    alike: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for node, reason, *_ in [found for found in refusals if found.is_cause] or refusals:
        op = "input" if node.op == "_Arg" else node.op
        alike[op, reason][node.name] = None
    lines = [f"{target} cannot express {counted(sum(map(len, alike.values())), 'node')}:"]
    lines += [f"  {', '.join(nodes)} ({op}): {why}" for (op, why), nodes in alike.items()]
    if ends := _rest(frozen, {found.outermost for found in refusals}, names):
        flags = [
            f"{flag} {shlex.quote(names.get(ref, str(ref)))}"
            for flag, refs in zip(("-i", "-o"), ends)
            for ref in refs
        ]
        lines.append(
            f"They are all pre- or postprocessing. To export the rest, add: {' '.join(flags)}"
        )
    return UnsupportedError("\n".join(map(printable, lines)))


def _rest(
    function: Function, refused: Collection[str], names: Mapping[Ref, str]
) -> tuple[list[Ref], list[Ref]] | None:
    """The inputs and outputs of the part between the refused nodes, if that is the network.

    It is if it has all the layers, and most of the weights.
    """
    nodes = function.body.nodes
    users: dict[str, list[str]] = defaultdict(list)
    for node in nodes.values():
        for ref in node.inputs:
            users[ref.node].append(node.name)
    fed = [ref.node for ref in names if not nodes[ref.node].inputs]
    varying = reachable(fed, users.__getitem__)
    refused = {name for outermost in refused for name in _sources_of(outermost, nodes)}
    weights = {
        name: _weight(node, nodes, varying) for name, node in nodes.items() if name in varying
    }
    heaviest = max(
        (name for name in weights if name not in refused), key=weights.__getitem__, default=None
    )
    if heaviest is None:
        return None
    after = reachable([heaviest], users.__getitem__)
    back = reachable(after.intersection(refused), users.__getitem__)
    front = ancestors(nodes, [name for name in refused if name not in after])
    middle = varying - front - back
    # A tensor that is only measured is no use to anyone.
    edges = [
        (ref, node)
        for node in nodes.values()
        for ref in node.inputs
        if nodes[ref.node].op not in MEASURES
    ]
    outputs = [ref for ref in function.results if ref.node in middle]
    outputs += [ref for ref, user in edges if ref.node in middle and user.name in back]
    outputs = [ref for ref in dict.fromkeys(outputs) if nodes[ref.node].inputs]
    middle &= ancestors(nodes, [ref.node for ref in outputs])
    if 2 * sum(weights[name] for name in middle) <= sum(weights.values()):
        return None
    left_out = [nodes[name] for name in varying - middle]
    called = [function.body.functions[name] for name in called_functions(function.body, left_out)]
    if any(map(_is_layer, chain(left_out, *(f.body.nodes.values() for f in called)))):
        return None
    cut = front & (varying | reachable(refused, users.__getitem__))
    inputs = [
        ref
        for name in nodes
        if name in middle
        for ref in nodes[name].inputs
        if ref.node in cut and not (ref.node in fed and ref.node not in refused)
    ]
    if not outputs or any(nodes[ref.node].op in TF1_CONTROL_FLOW for ref in inputs):
        return None
    return list(dict.fromkeys(inputs)), outputs


def _sources_of(name: str, nodes: Mapping[str, Node]) -> list[str]:
    """A node that a pass made is named after one of the graph's, or a loop after its scope."""
    while name and name not in nodes:
        if inside := [other for other in nodes if other.startswith(f"{name}/")]:
            return inside
        name = name.rpartition("/")[0]
    return [name] if name else []


def _is_layer(node: Node) -> bool:
    op = registry.find(node.op)
    return op is not None and op.cost in _COSTS_OF_LAYERS


def _weight(node: Node, nodes: Mapping[str, Node], varying: Collection[str]) -> int:
    """One, and the size of each float constant that the node reads."""
    total = 1
    for ref in node.inputs:
        source = nodes[ref.node]
        while source.name not in varying and source.inputs:
            source = nodes[source.inputs[0].node]
        value = source.attrs.get("value") if source.op == "Const" else None
        if isinstance(value, Tensor) and value.dtype.kind in ("float", "quantized"):
            total += shapes.size(value.shape) or 0
    return total
