"""Replacing the ops that TensorFlow no longer runs on a CPU by ones that it does."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence

from pbconv.base import dtypes
from pbconv.decompose.driver import decompose
from pbconv.graph import Function, Node, Ref
from pbconv.infer.forward import Inferred
from pbconv.kernel.facts import Fact
from pbconv.passes.every_function import rewrite_every_function
from pbconv.rewrite.nodes import make
from pbconv.rewrite.passes import Rewriter, graph_pass
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance
from pbconv.schema.internal_ops import INTERNAL_OPS
from pbconv.schema.legacy import REFUSED_BY_TENSORFLOW, is_outdated

NAME = "upgrade_ops"
# TensorFlow gathers the nodes that have these into a TPU computation.
_TPU_ATTRS = frozenset(
    {
        *("_tpu_replicate", "_tpu_compilation_status", "_pivot_for_cluster", "_replication_info"),
        *("_xla_compile_device_type", "_xla_outside_compilation"),
    }
)
_ARRAY_ACTIONS = (
    "",
    "Close",
    "Concat",
    "Gather",
    "Grad",
    "Read",
    "Scatter",
    "Size",
    "Split",
    "Write",
)
_NEWEST_ARRAY_OPS = {
    f"TensorArray{action}{version}": f"TensorArray{action}V3"
    for action in _ARRAY_ACTIONS
    for version in ("", "V2")
}
_HANDLE_FORWARDERS = ("Identity", "Enter", "Switch", "RefIdentity", "RefEnter", "RefSwitch")


@graph_pass
def upgrade_ops(rewriter: Rewriter) -> None:
    rewriter.replace(upgraded(rewriter.function, rewriter.applied))


def upgraded(main: Function, applied: Counter[str]) -> Function:
    """Of `main` and what it calls; `added_functions` has the new forms of those.

    A node that has no standard form stays, as do those of a function with attr parameters.
    """
    if not any(
        map(_needs_work, Functions(main.body.functions).reachable(Instance(main, [], set())))
    ):
        return main

    def rewrite(instance: Instance, old: Function, inferred: Inferred) -> Function:
        if not _needs_work(instance):
            return old
        new = decompose(old, inferred, _objection)[0]
        nodes = _with_newest_arrays(new.body.nodes, new.results)
        nodes = {name: _without_tpu_attrs(node) for name, node in nodes.items()}
        new = dataclasses.replace(new, body=new.body.with_nodes(nodes))
        applied[NAME] += _count_outdated(old) - _count_outdated(new)
        return new

    return rewrite_every_function(main, rewrite)


def _count_outdated(function: Function) -> int:
    return sum(is_outdated(node.op) for node in function.body.nodes.values())


def _needs_work(instance: Instance) -> bool:
    """What the normalizer has restated must be written out too."""
    if any(found.code in {*REFUSED_BY_TENSORFLOW, "not-on-cpu"} for found in instance.problems):
        return True
    nodes = instance.function.body.nodes.values()
    return any(is_outdated(node.op) or not _TPU_ATTRS.isdisjoint(node.attrs) for node in nodes)


def _objection(node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> str | None:
    return "it is outdated" if is_outdated(node.op) or node.op in INTERNAL_OPS else None


def _without_tpu_attrs(node: Node) -> Node:
    return node.replace(attrs={k: v for k, v in node.attrs.items() if k not in _TPU_ATTRS})


def _with_newest_arrays(nodes: Mapping[str, Node], results: Sequence[Ref]) -> Mapping[str, Node]:
    """Older TensorArrays have strings for handles. All change, or none, if a handle strays."""
    new: dict[str, Node] = {}
    handles: set[str] = set()
    for name, node in nodes.items():
        takes = [ref.node in handles for ref in node.inputs]
        op = _NEWEST_ARRAY_OPS.get(node.op)
        if op and (op == "TensorArrayV3" or takes[0]):
            if op in ("TensorArrayV3", "TensorArrayGradV3"):
                handles.add(name)
            attrs = {k: v for k, v in node.attrs.items() if k in opdefs.get(op).attrs}
            node = make(name, op, node.inputs, node.controls, **attrs)
        elif node.op in _HANDLE_FORWARDERS and takes[0]:
            node = node.replace(
                op=node.op.removeprefix("Ref"),
                attrs={**node.attrs, "T": dtypes.RESOURCE},
                dtypes=(dtypes.RESOURCE,) * len(node.dtypes or ()),
            )
            handles.add(name)
        elif any(takes):
            return nodes
        new[name] = node
    return nodes if any(ref.node in handles for ref in results) else new
