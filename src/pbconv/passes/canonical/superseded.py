"""Fused and retired ops taken apart early, so that the other rules see their pieces."""

from __future__ import annotations

from collections.abc import Sequence

from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.passes.pipelines import Rewriter

_FUSED_OPS = frozenset(
    {
        *("_FusedConv2D", "_FusedDepthwiseConv2dNative", "_FusedMatMul", "_MklSwish"),
        *("FusedPadConv2D", "FusedResizeAndPadConv2D", "BatchNormWithGlobalNormalization"),
    }
)


def _is_fused(node: Node) -> bool:
    # With narrow floats, the fused op rounds once and its pieces would each round.
    return node.op in _FUSED_OPS and not node.attrs["T"].is_narrow_float


def _objection(node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> str | None:
    return "it is fused" if _is_fused(node) else None


def unfuse(rewriter: Rewriter) -> None:
    """A node that cannot be taken apart stays."""
    if any(map(_is_fused, rewriter.function.body.nodes.values())):
        from pbconv.decompose.driver import decompose  # Few graphs need it.

        rewriter.function, _ = decompose(rewriter.function, rewriter.inferred, _objection)
