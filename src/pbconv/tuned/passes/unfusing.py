"""Fused and retired ops taken apart, so that their pieces reach the tuned kernels."""

from __future__ import annotations

from collections.abc import Sequence

from pbconv.base import dtypes
from pbconv.graph import Node
from pbconv.kernel.facts import Fact
from pbconv.passes.standard import Rewriter

_FUSED_OPS = frozenset(
    {
        *("_FusedConv2D", "_FusedDepthwiseConv2dNative", "_FusedMatMul", "_MklSwish"),
        *("FusedPadConv2D", "FusedResizeAndPadConv2D", "BatchNormWithGlobalNormalization"),
    }
)


def _is_fused(node: Node) -> bool:
    return node.op in _FUSED_OPS and node.attrs["T"] is dtypes.FLOAT32


def _objection(node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> str | None:
    return "it has no tuned kernel" if _is_fused(node) else None


def unfuse(rewriter: Rewriter) -> None:
    """A node that cannot be taken apart keeps its plain kernel."""
    if any(map(_is_fused, rewriter.function.body.nodes.values())):
        from pbconv.passes.canonical.decomposing import decompose  # Few graphs need it.

        rewriter.function, _ = decompose(rewriter.function, rewriter.inferred, _objection)
