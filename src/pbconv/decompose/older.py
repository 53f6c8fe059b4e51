"""Newer ops, written as the ones that an older TensorFlow has.

These lead away from the canonical ops, so they are offered to no other target.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.decompose.driver import Decomposition
from pbconv.decompose.twins import restated
from pbconv.graph import Node
from pbconv.rewrite.builder import Builder, Value, require
from pbconv.schema.twins import canonical_op

_RENAMED = (
    *("AccumulateNV2", "CheckNumericsV2", "FusedBatchNorm", "FusedBatchNormV2"),
    *("QuantizeAndDequantizeV4", "ScatterNdNonAliasingAdd", "Mod", "Div"),
)


def _broadcast(b: Builder, values: Sequence[Value], kept: int = 0) -> list[Value]:
    """With one shape, but for the last `kept` dimensions of each."""
    known = [x.fact.shape and x.fact.shape[: x.rank - kept] for x in values]
    if all(shapes.is_static(shape) and shape == known[0] for shape in known):
        return list(values)
    common, *others = [b.Shape(x)[:-kept] if kept else b.Shape(x) for x in values]
    for shape in others:
        common = b.BroadcastArgs(common, shape)
    targets = [b.concat([common, b.Shape(x)[-kept:]], 0) if kept else common for x in values]
    return [b.BroadcastTo(x, target) for x, target in zip(values, targets)]


def select(b: Builder, condition: Value, x: Value, y: Value) -> Any:
    if condition.fact.shape == ():
        return b.op("Select", condition, *_broadcast(b, [x, y]))
    return b.op("Select", *_broadcast(b, [condition, x, y]))


def product_with_one_matrix(b: Builder, x: Value, y: Value, *, adj_x: bool, adj_y: bool) -> Any:
    require(y.rank == 2 and not adj_x, "it does not multiply rows by one matrix")
    require(x.dtype.kind != "complex", "it is complex")
    *batch, width = x.sizes
    rows = b.MatMul(x.reshape([math.prod(batch), width]), y, transpose_b=adj_y)
    return rows.reshape([*batch, y.size(0 if adj_y else 1)])


def batched_product(b: Builder, x: Value, y: Value, *, node: Node) -> Any:
    return restated(b, "BatchMatMul", node, *_broadcast(b, [x, y], kept=2))


def depthwise(b: Builder, x: Value, filters: Value, *, node: Node) -> Any:
    """A grouped convolution that has a group for each channel."""
    height, width, taken, made = filters.dims
    require(node.attrs["data_format"] == "NHWC", "it is channels-first")
    require(taken == 1 < x.dim(-1), "it does not have a group for each channel")
    require(len({*node.attrs["strides"][1:3]}) == 1, "its strides differ")
    filters = filters.reshape([height, width, x.dim(-1), made // x.dim(-1)])
    return restated(b, "DepthwiseConv2dNative", node, x, filters)


def batch_norm(b: Builder, x: Value, *statistics: Value, node: Node) -> Any:
    require(x.rank == 4, "its input does not have rank 4")
    op = "FusedBatchNorm" if x.dtype is dtypes.FLOAT32 else "FusedBatchNormV2"
    return restated(b, op, node, x, *statistics)


def parse_example(
    b: Builder,
    serialized: Value,
    names: Value,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    defaults: list[Value],
    *,
    node: Node,
) -> Any:
    require(not ragged_keys.size, "it parses ragged features")
    require(serialized.rank == 1, "it does not parse a vector of Examples")
    keys = [[np.array(key, object) for key in found.flat] for found in (sparse_keys, dense_keys)]
    attrs = {name: node.attrs[name] for name in ("sparse_types", "dense_shapes")}
    return b.op("ParseExample", serialized, names, *keys, defaults, **attrs)


def int32_segments(
    b: Builder, x: Value, indices: Value, ids: Value, *rest: Value, node: Node
) -> Any:
    return b.op(node.op, x, indices, ids.astype(dtypes.INT32), *rest)


def int32_paddings(b: Builder, x: Value, paddings: Value, fill: Value) -> Any:
    return b.PadV2(x, paddings.astype(dtypes.INT32), fill)


def int32_top(b: Builder, x: Value, k: Value, *, sorted: bool, index_type: DType) -> list[Value]:
    values, indices = b.TopKV2(x, k.astype(dtypes.INT32), sorted=sorted)
    return [values, indices.astype(index_type)]


def main_diagonal(b: Builder, x: Value, k: Array, _: Value) -> Any:
    require(not k.any(), "it is not of the main diagonal")
    return b.op("MatrixDiagPart", x)


def set_main_diagonal(b: Builder, x: Value, diagonal: Value, k: Array) -> Any:
    require(not k.any(), "it is not of the main diagonal")
    return b.op("MatrixSetDiag", x, diagonal)


def square_diagonal_matrix(
    b: Builder, diagonal: Value, k: Array, rows: int, columns: int, padding: Array
) -> Any:
    require(not k.any() and not padding.any(), "it is not a plain diagonal matrix")
    require({rows, columns} <= {-1, diagonal.shape[-1]}, "its matrix is larger than its diagonal")
    return b.op("MatrixDiag", diagonal)


def transform_onto_zeros(b: Builder, *inputs: Value, node: Node) -> Any:
    *rest, fill = inputs
    require(fill.constant is not None and not fill.constant.any(), "it does not fill with zeros")
    return restated(b, "ImageProjectiveTransformV2", node, *rest)


def canonical_twin(b: Builder, *inputs: Value, node: Node) -> Any:
    return restated(b, canonical_op(node), node, *inputs)


def converted_product(b: Builder, x: Value, y: Value, *, Tout: DType, node: Node) -> Any:
    return restated(b, "BatchMatMulV2", node, x.astype(Tout), y.astype(Tout))


def case_with_state(b: Builder, index: Value, inputs: list[Value], *, node: Node) -> Any:
    return restated(b, "Case", node, index, inputs)


OLDER: dict[str, Sequence[Decomposition]] = {
    "SelectV2": [select],
    "BatchMatMulV2": [product_with_one_matrix, batched_product],
    "Conv2D": [depthwise],
    "FusedBatchNormV3": [batch_norm],
    "ParseExampleV2": [parse_example],
    **{
        f"SparseSegment{how}{counted}": [int32_segments]
        for how in ("Sum", "Mean", "SqrtN")
        for counted in ("", "WithNumSegments")
    },
    "PadV2": [int32_paddings],
    "TopKV2": [int32_top],
    "MatrixDiagPartV3": [main_diagonal],
    "MatrixSetDiagV3": [set_main_diagonal],
    "MatrixDiagV3": [square_diagonal_matrix],
    "ImageProjectiveTransformV3": [transform_onto_zeros],
    "BatchMatMulV3": [converted_product],
    **dict.fromkeys(_RENAMED, (canonical_twin,)),
    "StatelessCase": [case_with_state],
}
