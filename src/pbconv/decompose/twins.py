"""Older and newer forms of an op, decomposed into the form that the canonical graph has."""

from __future__ import annotations

from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.dtypes import Array, DType
from pbconv.decompose.driver import superseded
from pbconv.graph import Node
from pbconv.rewrite.builder import Builder, Value, require
from pbconv.schema import opdefs
from pbconv.schema.twins import TWINS

_ONCE_PREFIXED = """
    Cholesky MatrixDeterminant MatrixInverse MatrixSolve MatrixSolveLs MatrixTriangularSolve
    SelfAdjointEig SelfAdjointEigV2 Svd
"""
# These take the same inputs, and mean the same by the attrs that they share.
_RENAMED = {
    **{twin: op for twin, op in TWINS.items() if twin not in ("BatchMatMulV3", "Div", "Select")},
    "Inv": "Reciprocal",
    **{f"Segment{how}V2": f"UnsortedSegment{how}" for how in ("Sum", "Prod", "Max", "Min")},
    **{f"Batch{name}": name for name in _ONCE_PREFIXED.split()},
}


def restated(b: Builder, op: str, node: Node, *inputs: Any, **attrs: Any) -> Any:
    """`op` of `inputs`, with those of the node's attrs that it has too, but for types."""
    declared = opdefs.get(op)
    implied = {arg.type_attr for arg in declared.inputs}
    shared = (declared.attrs.keys() & opdefs.get(node.op).attrs.keys()) - implied
    return b.op(op, *inputs, **{name: node.attrs[name] for name in shared} | attrs)


@superseded(*_RENAMED)
def renamed(b: Builder, *inputs: Value, node: Node) -> Any:
    require(node.op != "Add" or node.attrs["T"] is not dtypes.STRING, "it joins strings")
    return restated(b, _RENAMED[node.op], node, *inputs)


@superseded("Snapshot", "StopGradient", "PreventGradient", "DebugGradientIdentity")
@superseded("GuaranteeConst", "DeepCopy", "RefIdentity")
def copy(b: Builder, x: Value) -> Value:
    return x


@superseded("Div")
def divide(b: Builder, x: Value, y: Value) -> Any:
    return b.TruncateDiv(x, y) if x.dtype.is_integer else x / y


@superseded("BatchMatMulV3")
def mixed_product(b: Builder, x: Value, y: Value, *, Tout: DType, node: Node) -> Any:
    return restated(b, "BatchMatMulV2", node, x.astype(Tout), y.astype(Tout))


@superseded("SparseMatMul")
def sparse_product(b: Builder, x: Value, y: Value, *, node: Node) -> Any:
    return restated(b, "MatMul", node, x.astype(dtypes.FLOAT32), y.astype(dtypes.FLOAT32))


@superseded("Select")
def select(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    """A vector chooses whole rows."""
    if condition.rank == 1 and x.rank > 1:
        condition = condition.reshape([condition.size(0)] + [1] * (x.rank - 1))
    return b.where(condition, x, y)


@superseded("Concat")
def concat(b: Builder, axis: Value, values: list[Value]) -> Any:
    return b.ConcatV2(values, axis)


@superseded("ParallelConcat")
def parallel_concat(b: Builder, values: list[Value]) -> Value:
    return b.concat(values, 0)


@superseded("Gather")
def gather(b: Builder, params: Value, indices: Value) -> Value:
    return params.take(indices)


@superseded("Reverse")
def reverse(b: Builder, x: Value, dims: Array) -> Any:
    return b.ReverseV2(x, np.flatnonzero(dims).tolist()) if dims.any() else x


@superseded("SpaceToBatch", "BatchToSpace")
def square_blocks(b: Builder, x: Value, margins: Value, *, block_size: int, node: Node) -> Any:
    return b.op(f"{node.op}ND", x, [block_size, block_size], margins)


@superseded("TopK", "InTopK")
def top(b: Builder, *inputs: Value, k: int, node: Node) -> Any:
    return restated(b, f"{node.op}V2", node, *inputs, k)


@superseded("UniqueV2", "UniqueWithCountsV2")
def unique(b: Builder, x: Value, *, node: Node) -> Any:
    require(x.rank == 1, "it is not of a vector")
    return restated(b, node.op.removesuffix("V2"), node, x)


@superseded("MaxPoolV2", "MaxPoolGradV2")
def pool(b: Builder, *inputs: Value, node: Node) -> Any:
    *images, ksize, strides = inputs
    window = {}
    for name, vector in (("ksize", ksize.constant), ("strides", strides.constant)):
        require(vector is not None, f"its input {name} must be a constant")
        window[name] = np.ravel(np.asarray(vector)).tolist()
    return restated(b, node.op.removesuffix("V2"), node, *images, **window)


@superseded("MatrixDiag")
def diagonal_matrix(b: Builder, diagonal: Value) -> Any:
    return b.MatrixDiagV3(diagonal, 0, -1, -1, 0)


@superseded("MatrixDiagPart")
def diagonal_part(b: Builder, x: Value) -> Any:
    return b.MatrixDiagPartV3(x, 0, 0)


@superseded("MatrixSetDiag")
def set_diagonal(b: Builder, x: Value, diagonal: Value) -> Any:
    return b.MatrixSetDiagV3(x, diagonal, 0)


@superseded("MatrixDiagV2", "MatrixDiagPartV2", "MatrixSetDiagV2")
def left_aligned(b: Builder, *inputs: Value, node: Node) -> Any:
    return b.op(node.op.replace("V2", "V3"), *inputs, align="LEFT_LEFT")


@superseded("QuantizeAndDequantize")
def quantize_by_attrs(
    b: Builder, x: Value, *, input_min: float, input_max: float, node: Node
) -> Any:
    return restated(b, "QuantizeAndDequantizeV2", node, x, input_min, input_max)


@superseded("QuantizeAndDequantizeV3")
def quantize_to_fed_bits(
    b: Builder, x: Value, low: Value, high: Value, num_bits: int, *, node: Node
) -> Any:
    return restated(b, "QuantizeAndDequantizeV2", node, x, low, high, num_bits=num_bits)


@superseded("ImageProjectiveTransformV2")
def transform(b: Builder, *inputs: Value, node: Node) -> Any:
    return restated(b, "ImageProjectiveTransformV3", node, *inputs, 0.0)


@superseded("NonMaxSuppression")
def suppress_by_attr(b: Builder, *inputs: Value, iou_threshold: float) -> Any:
    return b.op("NonMaxSuppressionV3", *inputs, iou_threshold, -np.inf)


@superseded("NonMaxSuppressionV2")
def suppress_any_score(b: Builder, *inputs: Value) -> Any:
    return b.op("NonMaxSuppressionV3", *inputs, -np.inf)


@superseded("NonMaxSuppressionV4")
def suppress_and_count(b: Builder, *inputs: Value, pad_to_max_output_size: bool) -> list[Value]:
    chosen = b.NonMaxSuppressionV3(*inputs)
    return [_padded(b, chosen, inputs[2]) if pad_to_max_output_size else chosen, _count(b, chosen)]


@superseded("NonMaxSuppressionV5")
def suppress_and_score(
    b: Builder,
    boxes: Value,
    scores: Value,
    most: Value,
    iou_threshold: Value,
    score_threshold: Value,
    soft_nms_sigma: float,
    *,
    pad_to_max_output_size: bool,
) -> list[Value]:
    require(soft_nms_sigma == 0, "its suppression is soft")
    chosen = b.NonMaxSuppressionV3(boxes, scores, most, iou_threshold, score_threshold)
    vectors = [chosen, scores.take(chosen)]
    if pad_to_max_output_size:
        vectors = [_padded(b, vector, most) for vector in vectors]
    return [*vectors, _count(b, chosen)]


def _count(b: Builder, vector: Value) -> Value:
    return b.constant(vector.size(0))


def _padded(b: Builder, vector: Value, length: Value) -> Value:
    zeros = b.full([length - vector.size(0)], 0, vector.dtype)
    return b.concat([vector, zeros], 0).reshape([length])
