"""Inlining calls and dropping dead branches, each of which uncovers more of the other."""

from __future__ import annotations

from collections.abc import Callable

from pbconv.graph import Function
from pbconv.passes.simplify.branches import drop_dead_branches
from pbconv.passes.simplify.inline import inline_calls
from pbconv.rewrite.passes import Pass, Rewriter

_MOST_ROUNDS = 8


def flatten(settle: Callable[[Function], Function] = lambda same: same) -> Pass:
    """`settle` is called after each inlining, and may put constants in the place of nodes."""

    def run(rewriter: Rewriter) -> None:
        for _ in range(_MOST_ROUNDS):
            function, functions = rewriter.function, rewriter.functions
            if "inline_calls" not in rewriter.skip:
                nodes = function.body.nodes.values()
                if (function := inline_calls(function, functions)) is not rewriter.function:
                    rewriter.applied["inline_calls"] += sum(1 for n in nodes if functions.callee(n))
            rewriter.replace(settle(function))
            if "drop_dead_branches" in rewriter.skip:
                return
            pruned, count = drop_dead_branches(rewriter.function, rewriter.inferred, rewriter.keep)
            if not count:
                return
            rewriter.applied["drop_dead_branches"] += count
            rewriter.replace(pruned)

    return Pass("flatten", run)
