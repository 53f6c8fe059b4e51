"""Floating-point operations and parameters of single nodes. A multiply-add counts as two."""

from __future__ import annotations

import math

from pbconv.base import shapes
from pbconv.base.dtypes import DType
from pbconv.graph import Node, ShapeAttr, Tensor
from pbconv.graph.subgraph import VARIABLES
from pbconv.kernel import registry
from pbconv.kernel.costs import Shapes

READS = frozenset({"Identity", "ReadVariableOp", "Enter", "Switch", "Dequantize", "Cast"})
"""Ops that stand between a weight and the node that uses it."""


def flops(node: Node, inputs: Shapes, outputs: Shapes) -> int | None:
    """For a sound node. None where the shapes do not tell, and 0 for an op that only moves data."""
    if count := getattr(node.attrs.get("kernel"), "flops", None):
        return int(count(inputs, outputs))
    op = registry.find(node.op)
    try:
        return op.cost(node, inputs, outputs) if op else 0
    except LookupError:  # The ranks are wrong, which inference reports.
        return None


def weights(node: Node) -> tuple[int, int]:
    """The parameters that a node holds, and their bytes. Scalars, indices and text are none."""
    value, shape = node.attrs.get("value"), node.attrs.get("shape")
    dtype = node.attrs.get("dtype")
    if node.op == "Const" and isinstance(value, Tensor) and value.shape:
        dtype, count = value.dtype, math.prod(value.shape[: shapes.MAX_RANK])
    elif node.op in VARIABLES and isinstance(shape, ShapeAttr):
        count = shapes.size(shape.dims) or 0
    else:
        return 0, 0
    if not isinstance(dtype, DType) or not 0 < count < 2**63:
        return 0, 0
    if dtype.kind in ("float", "complex", "quantized") or dtype.name in ("int8", "uint8"):
        return count, count * dtype.itemsize
    return 0, 0
