"""Renaming each twin, such as Add, to its canonical op, such as AddV2, and back.

A run and a written GraphDef get the original ops back after the rewrites. So a run refuses what
the user's op refuses, and a GraphDef still loads in the TensorFlow that read the original.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

from pbconv.graph import Node
from pbconv.infer.forward import Inferred
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact
from pbconv.rewrite.passes import Rewriter, graph_pass
from pbconv.schema import opdefs
from pbconv.schema.twins import TWINS, canonical_op, op_as_written

# Nodes that share their attrs share a kernel too, so renaming keeps them shared.
_SharedAttrs = dict[Hashable, Mapping[str, Any]]


@graph_pass
def rename_twins(rewriter: Rewriter) -> None:
    renamed: dict[str, Node] = {}
    shared: _SharedAttrs = {}
    for name, node in rewriter.function.body.nodes.items():
        if node.op not in TWINS or not _is_only_a_name(node, inferred := rewriter.inferred):
            continue
        op, types = canonical_op(node), node.dtypes or ()
        if op == "FusedBatchNormV3":
            inferred.facts[name] += (Fact(types[-1]),)
            types += types[-1:]
        attrs = _attrs_for(op, node, {}, shared)
        renamed[name] = Node(name, op, node.inputs, attrs, node.controls, node.device, types, node)
    _put(renamed, rewriter)


@graph_pass
def restore_twins(rewriter: Rewriter) -> None:
    restored: dict[str, Node] = {}
    shared: _SharedAttrs = {}
    for name, node in rewriter.function.body.nodes.items():
        if not (origin := node.origin) or origin.op not in TWINS:
            continue
        count = len(origin.dtypes or ())
        types = (node.dtypes or ())[:count]
        if node.op == "IdentityN":  # It may pass on the output that only the canonical op has.
            new = node.replace(inputs=node.inputs[:count], attrs={"T": types})
        elif op_as_written(node) == origin.op and _fits(origin, node):
            new = node.replace(
                op=origin.op, attrs=_attrs_for(origin.op, node, origin.attrs, shared)
            )
        else:
            continue
        new.dtypes, new.origin = types, None
        restored[name] = new
        rewriter.inferred.facts[name] = rewriter.inferred.facts[name][:count]
    _put(restored, rewriter)


def _is_only_a_name(node: Node, inferred: Inferred) -> bool:
    op = canonical_op(node)
    if node.name in inferred.problems or registry.USER_OPS.keys() & (node.op, op):
        return False
    if node.op == "Select":
        condition, x, y = (inferred[ref].shape for ref in node.inputs)
        return condition is not None and (len(condition) != 1 or 1 in (len(x or ()), len(y or ())))
    if node.op == "BatchMatMulV3" and len({node.attrs[t] for t in ("Ta", "Tb", "Tout")}) > 1:
        return False
    allowed = opdefs.get(op).attrs["T"].allowed
    return not allowed or (node.dtypes or (None,))[0] in allowed


def _fits(twin: Node, node: Node) -> bool:
    """Whether the twin can do without the attrs that it lacks, and its own still hold."""
    if "shape" in twin.attrs and node.name != twin.name:  # A copy may work in another layout.
        return False
    declared, defaults = opdefs.get(twin.op).attrs, opdefs.get(node.op).defaults
    return all(name in declared or node.attrs[name] == value for name, value in defaults.items())


def _attrs_for(
    op: str, node: Node, original: Mapping[str, Any], shared: _SharedAttrs
) -> Mapping[str, Any]:
    """The node's attrs as `op` declares them. A type that it lacks is that of its output."""
    key = op, id(node.attrs), id(original or None)
    if key not in shared:
        old, new = opdefs.get(node.op).attrs, opdefs.get(op).attrs
        attrs = {name: v for name, v in node.attrs.items() if name in new or name not in old}
        for name in new.keys() - old.keys():
            is_type = new[name].type == "type"
            attrs[name] = (
                (node.dtypes or ())[0] if is_type else original.get(name, new[name].default)
            )
        shared[key] = attrs
    return shared[key]


def _put(nodes: dict[str, Node], rewriter: Rewriter) -> None:
    if nodes:
        body = rewriter.function.body.with_nodes(rewriter.function.body.nodes | nodes)
        rewriter.function = dataclasses.replace(rewriter.function, body=body)
