"""Replacing the ops that an older TensorFlow lacks by ones that it has."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial

from pbconv.decompose.driver import Decomposition, decompose, decompositions_of
from pbconv.decompose.older import OLDER
from pbconv.graph import Function, Node, Ref
from pbconv.graph.fresh_names import Names
from pbconv.infer.forward import Inferred
from pbconv.infer.symbolic.dims import infer_dims
from pbconv.kernel.facts import Fact
from pbconv.kernel.registry import USER_OPS
from pbconv.passes.every_function import rewrite_every_function
from pbconv.rewrite.nodes import copy_of
from pbconv.rewrite.passes import Pass, Rewriter
from pbconv.schema import opdefs
from pbconv.schema.functions import Functions, Instance
from pbconv.schema.releases import Release

_WIRING = ("_Arg", "_Retval")
# The older op, and where the dimensions end that it needs to be equal.
_NOT_BROADCASTING = {"SelectV2": ("Select", None), "BatchMatMulV2": ("BatchMatMul", -2)}


def downgrade_ops(release: Release) -> Pass:
    """A node that has no form in `release` stays."""

    def run(rewriter: Rewriter) -> None:
        def rewrite(_: Instance, function: Function, inferred: Inferred) -> Function:
            old = function.body.nodes
            if release.recorded < (1, 15):
                function = _without_idle_broadcasts(function, inferred)
            function = decompose(function, inferred, partial(_objection, release), _ways)[0]
            nodes = function.body.nodes
            changed = sum(name in nodes and nodes[name] is not old[name] for name in old)
            rewriter.applied["downgrade_ops"] += changed
            has_control_outputs = release.recorded >= (1, 15)
            return function if has_control_outputs else _with_waiting_results(function)

        rewriter.replace(rewrite_every_function(rewriter.function, rewrite))

    return Pass("downgrade_ops", run)


def _without_idle_broadcasts(function: Function, inferred: Inferred) -> Function:
    """Use the op that cannot broadcast where the symbolic dimensions are equal."""
    body = function.body
    candidates = [node for node in body.nodes.values() if node.op in _NOT_BROADCASTING]
    if not candidates:
        return function
    args = [inferred[Ref(name)] for name in function.args]
    dims, renamed = infer_dims(function, Functions(body.functions), args), {}
    for node in candidates:
        op, end = _NOT_BROADCASTING[node.op]
        first, *others = (shape and shape[:end] for shape in map(dims.shape, node.inputs))
        is_equal = first is not None and all(shape == first for shape in others)
        if is_equal and USER_OPS.keys().isdisjoint((node.op, op)):
            renamed[node.name] = node.replace(op=op)
    return dataclasses.replace(function, body=body.with_nodes(body.nodes | renamed))


def _with_waiting_results(function: Function) -> Function:
    """A function whose results wait for its side effects, in place of control outputs."""
    if not function.name or not function.control_results or not function.results:
        return function
    names = Names(function.body.nodes)
    copies = [
        copy_of(names.new("result"), [ref], [dtype], function.control_results)
        for ref, dtype in zip(function.results, function.result_dtypes)
    ]
    body = function.body.with_nodes(function.body.nodes | {node.name: node for node in copies})
    results = tuple(Ref(node.name) for node in copies)
    return dataclasses.replace(function, body=body, results=results, control_results=())


def has_newer_lists(rewriter: Rewriter, release: Release) -> bool:
    """Whether it uses TensorLists in a way that `release` lacks. No decomposition fixes that."""
    return any(
        opdefs.find(node.op)
        and any(arg.name in ("input_handle", "output_handle") for arg in _args(node))
        and _objection(release, node, [Fact()] * len(node.inputs), [Fact()])
        for found in rewriter.functions.reachable(Instance(rewriter.function, [], set()))
        for node in found.function.body.nodes.values()
    )


def _args(node: Node) -> Sequence[opdefs.Arg]:
    return (*opdefs.get(node.op).inputs, *opdefs.get(node.op).outputs)


def _ways(op: str) -> list[Decomposition]:
    return [*OLDER.get(op, ()), *decompositions_of(op)]


def _objection(
    release: Release, node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact]
) -> str | None:
    if node.op in _WIRING or not opdefs.find(node.op):
        return None
    if node.op.startswith("_"):
        return "each release has its own fused ops"
    lacks = release.lacks(node, [x.shape for x in inputs], [x.shape for x in outputs], ())
    return next((lack.message for lack in lacks if lack.kind != "spelling"), None)
