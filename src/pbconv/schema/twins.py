"""Ops that are only another name for a canonical op: the same inputs give the same outputs.

A twin may refuse inputs that its canonical op takes, as BatchMatMul does not broadcast.
"""

from __future__ import annotations

from pbconv.graph import Node

TWINS = {
    "AccumulateNV2": "AddN",
    "Add": "AddV2",  # But for strings, which AddV2 does not take.
    "BatchMatMul": "BatchMatMulV2",
    "BatchMatMulV3": "BatchMatMulV2",  # If it converts no type.
    "BiasAddV1": "BiasAdd",
    "CheckNumericsV2": "CheckNumerics",
    "Div": "RealDiv",  # TruncateDiv for integers.
    "FusedBatchNorm": "FusedBatchNormV3",  # Which adds an output that holds nothing.
    "FusedBatchNormV2": "FusedBatchNormV3",
    "Mod": "TruncateMod",
    "ParallelDynamicStitch": "DynamicStitch",
    "QuantizeAndDequantizeV4": "QuantizeAndDequantizeV2",
    "ScatterNdNonAliasingAdd": "TensorScatterAdd",
    "Select": "SelectV2",  # Unless a vector chooses whole rows.
}


def canonical_op(twin: Node) -> str:
    is_truncating = twin.op == "Div" and twin.attrs["T"].is_integer
    return "TruncateDiv" if is_truncating else TWINS[twin.op]


def op_as_written(node: Node) -> str:
    """The node's op, or the twin of it that the user's graph has."""
    origin = node.origin
    is_renamed = origin and origin.op in TWINS and canonical_op(origin) == node.op
    return origin.op if origin and is_renamed else node.op
