"""Nodes that TensorFlow's kernels run, but that its `tf` dialect refuses or takes otherwise."""

from __future__ import annotations

from collections.abc import Sequence

from pbconv.base import dtypes
from pbconv.graph import Node
from pbconv.infer.calls import IFS
from pbconv.kernel.facts import Fact

# Which of its inputs each op takes as an axis, or as a shape.
_AXES = {"Split": 0, "SplitV": 2}
_SHAPES = {"Fill": 0, "Reshape": 1}


def objection(node: Node, inputs: Sequence[Fact]) -> str | None:
    """What the dialect does or needs, if that rules the node out."""
    ranks = [None if fact.shape is None else len(fact.shape) for fact in inputs]
    # Any tensor with elements is true, but the compiler folds [False] to false.
    if node.op in IFS and ranks[0] and inputs[0].dtype is dtypes.BOOL:
        return "needs a scalar for a boolean condition"
    if node.op == "DataFormatVecPermute" and len(node.attrs["src_format"]) != 4:
        return "permutes only layouts of four dimensions"
    if node.op in _SHAPES and ranks[_SHAPES[node.op]] not in (None, 1):
        return "needs a vector for the shape"
    if node.op in _AXES and ranks[_AXES[node.op]]:
        return "needs a scalar for the axis"
    if node.op == "FakeQuantWithMinMaxVarsPerChannel" and ranks[0]:
        sizes = {fact.shape[-1] for fact in inputs if fact.shape}
        return (
            "needs the number of channels known in all inputs or none" if len(sizes) > 1 else None
        )
    if node.op in ("BiasAdd", "BiasAddGrad") and node.attrs["data_format"] == "NCHW":
        return "needs three dimensions or more for NCHW" if ranks[0] == 2 else None
    return None
