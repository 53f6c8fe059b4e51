"""Fused ops and older forms of ops, decomposed early so that the rules see canonical ops."""

from __future__ import annotations

from collections.abc import Callable

from pbconv.graph import Node
from pbconv.rewrite.passes import Rewriter, graph_pass

_FUSED_OPS = frozenset(
    {
        *("_FusedConv2D", "_FusedDepthwiseConv2dNative", "_FusedMatMul", "_MklSwish"),
        *("FusedPadConv2D", "FusedResizeAndPadConv2D", "BatchNormWithGlobalNormalization"),
    }
)


@graph_pass
def unfuse(rewriter: Rewriter) -> None:
    """With narrow floats a fused op stays: it rounds once, and its pieces would each round."""
    _decompose(rewriter, lambda node: node.op in _FUSED_OPS and not node.attrs["T"].is_narrow_float)


@graph_pass
def replace_superseded_ops(rewriter: Rewriter) -> None:
    """Concat becomes ConcatV2, TopK becomes TopKV2, and so on. It includes `unfuse`."""
    from pbconv.decompose.driver import superseded_ops

    ops = superseded_ops() | _FUSED_OPS
    _decompose(rewriter, lambda node: node.op in ops)


def _decompose(rewriter: Rewriter, is_replaced: Callable[[Node], bool]) -> None:
    """A node that no decomposition covers stays."""
    if any(map(is_replaced, rewriter.function.body.nodes.values())):
        from pbconv.decompose.driver import decompose  # Few runs need it.

        rewriter.function, _ = decompose(
            rewriter.function,
            rewriter.inferred,
            lambda node, *_: "it is not canonical" if is_replaced(node) else None,
        )
