"""Replacing the ops that an older TensorFlow lacks by ones that it has."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pbconv.decompose.driver import Decomposition, decompose, decompositions_of
from pbconv.decompose.older import OLDER
from pbconv.graph import Function, Node
from pbconv.infer.forward import Inferred
from pbconv.kernel.facts import Fact
from pbconv.passes.every_function import rewrite_every_function
from pbconv.rewrite.passes import Pass, Rewriter
from pbconv.schema import opdefs
from pbconv.schema.functions import Instance
from pbconv.schema.releases import Release

_WIRING = ("_Arg", "_Retval")


def downgrade_ops(release: Release) -> Pass:
    """A node that has no form in `release` stays."""

    def run(rewriter: Rewriter) -> None:
        def rewrite(_: Instance, function: Function, inferred: Inferred) -> Function:
            old = function.body.nodes
            function = decompose(function, inferred, partial(_objection, release), _ways)[0]
            nodes = function.body.nodes
            changed = sum(name in nodes and nodes[name] is not old[name] for name in old)
            rewriter.applied["downgrade_ops"] += changed
            return function

        rewriter.replace(rewrite_every_function(rewriter.function, rewrite))

    return Pass("downgrade_ops", run)


def has_newer_lists(rewriter: Rewriter, release: Release) -> bool:
    """Whether it uses TensorLists in a way that `release` lacks. No decomposition mends that."""
    return any(
        opdefs.find(node.op)
        and any(arg.name in ("input_handle", "output_handle") for arg in _args(node))
        and _objection(release, node, [Fact()] * len(node.inputs), ())
        for found in rewriter.functions.reachable(Instance(rewriter.function, [], set()))
        for node in found.function.body.nodes.values()
    )


def _args(node: Node) -> Sequence[opdefs.Arg]:
    return (*opdefs.get(node.op).inputs, *opdefs.get(node.op).outputs)


def _ways(op: str) -> list[Decomposition]:
    return [*OLDER.get(op, ()), *decompositions_of(op)]


def _objection(
    release: Release, node: Node, inputs: Sequence[Fact], _: Sequence[Fact]
) -> str | None:
    if node.op in _WIRING or not opdefs.find(node.op):
        return None
    if node.op.startswith("_"):
        return "each release has its own fused ops"
    lacks = release.lacks(node, [fact.shape for fact in inputs], ())
    return next((lack.message for lack in lacks if lack.kind != "spelling"), None)
