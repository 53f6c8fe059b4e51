"""Which nodes may run in ONNX Runtime.

Those that can fail only on their inputs' shapes, which inference checks before a run. So whatever
can refuse a value, has state or is random stays in NumPy, and behaves as it always does. So do step
functions of floats, where a difference in the last bit would make the engines differ by a step.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from pbconv.base import shapes
from pbconv.graph import Function, Node
from pbconv.graph.frames import find_frames
from pbconv.infer.forward import Inferred
from pbconv.kernel import registry
from pbconv.kernel.facts import Fact
from pbconv.kernel.rules import values_read
from pbconv.schema.op_sets import BATCH_NORMS, op_set

PRODUCTS = op_set("""
    MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum Conv Conv2D Conv3D DepthwiseConv2dNative
    Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput FusedPadConv2D
    FusedResizeAndPadConv2D _FusedConv2D _FusedMatMul _FusedDepthwiseConv2dNative _Lstm _Gru
    XlaConvV2 XlaDotV2 LSTMBlockCell GRUBlockCell
""")
_MEASURES = op_set("Shape ShapeN Size Rank")
_CONTINUOUS = PRODUCTS | op_set("""
    AvgPool AvgPool3D MaxPool MaxPoolV2 MaxPool3D LRN ResizeBilinear ResizeNearestNeighbor
    FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 BatchNormWithGlobalNormalization _LayerNorm
    BiasAdd BiasAddV1 Relu Relu6 LeakyRelu Elu Selu Sigmoid Tanh Softplus Softsign Softmax
    LogSoftmax _Swish _Gelu _PRelu Add AddV2 AddN Sub Mul Neg Abs Square SquaredDifference Sqrt
    Rsqrt Exp Expm1 Log Log1p Erf Erfc Sin Cos Maximum Minimum ClipByValue Sum Mean Max Min Prod
    All Any Cumsum LogicalAnd LogicalOr LogicalNot Select SelectV2 OneHot
    Identity IdentityN EnsureShape Reshape Squeeze ExpandDims Transpose ConcatV2 Concat Pack Unpack
    Split SplitV Slice StridedSlice Pad PadV2 MirrorPad Tile BroadcastTo ReverseV2 Fill ZerosLike
    OnesLike Range DepthToSpace SpaceToDepth SpaceToBatchND BatchToSpaceND MatrixBandPart
""")
_OF_FLOATS = op_set("Pow Reciprocal RealDiv Div DivNoNan")
_COMPARISONS = op_set("Equal NotEqual Less LessEqual Greater GreaterEqual")
_DIVISIONS = op_set("FloorDiv FloorMod TruncateDiv TruncateMod Div Mod")
_OF_SIZES = (
    _CONTINUOUS | _OF_FLOATS | _COMPARISONS | _DIVISIONS | op_set("Cast GatherV2 Floor Ceil")
)
_LAYER_ENDS = {*BATCH_NORMS, *op_set("BiasAdd AddV2 Sub Mul Relu Relu6 LeakyRelu _PRelu")}
_HIGHEST_RANK = 8
_BLOCK, _LEAST_WASTE = 16, 10**8
_MOST_SIZES = 64
"""Inference computes the values of tensors up to this size."""


def size_nodes(function: Function, inferred: Inferred) -> set[str]:
    """The nodes whose values follow from shapes alone, so that inference can compute them."""
    found: set[str] = set()
    for name, node in function.body.nodes.items():
        is_derived = node.op in _OF_SIZES and all(
            ref.node in found or (inferred[ref].constant and _is_small(inferred[ref]))
            for ref in node.inputs
        )
        if (is_derived or node.op in _MEASURES) and all(map(_is_small, inferred.facts[name])):
            found.add(name)
    return found


def exportable_nodes(function: Function, inferred: Inferred, sizes: set[str]) -> set[str]:
    nodes = function.body.nodes
    barred = find_frames(nodes).conditional | inferred.problems.keys()

    def is_exportable(node: Node) -> bool:
        op, inputs = registry.find(node.op), inferred.inputs_of(node)
        outputs = inferred.facts[node.name]
        if not op or node.name in barred or node.op in registry.USER_OPS:
            return False
        if node.op in BATCH_NORMS:  # The others are statistics for training.
            outputs = outputs[:1]
        if not all(map(_is_plain, (*inputs, *outputs))):
            return False
        if node.name in sizes:
            return True
        return _takes_any_value(node, inputs, outputs) and all(
            node.inputs[index].node in sizes for index in values_read(op, node, inputs)
        )

    return {name for name, node in nodes.items() if is_exportable(node)}


def narrow_layers(function: Function, inferred: Inferred) -> set[str]:
    """ONNX Runtime's CPU kernels pad a convolution's filters to a whole block. These layers would
    lose most by that. Each comes with the bias and activation that NumPy fuses with it.
    """
    found: set[str] = set()
    for name, node in function.body.nodes.items():
        if node.op in _LAYER_ENDS:
            sources = {ref.node for ref in node.inputs if not inferred[ref].constant}
            if sources and sources <= found:
                found.add(name)
        elif node.op == "Conv2D":
            filters, made = inferred[node.inputs[1]].shape, inferred.facts[name][0].shape
            if made and shapes.is_static(filters) and 0 < filters[3] <= _BLOCK // 2:
                products = math.prod(size or 1 for size in (*made, *filters[:3]))
                if products * (_BLOCK / filters[3] - 1) >= _LEAST_WASTE:
                    found.add(name)
    return found


def _takes_any_value(node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> bool:
    if node.op in _CONTINUOUS:
        return True
    if inputs and _is_float(inputs[0]):
        if node.op in _OF_FLOATS or (node.op == "Cast" and _is_float(outputs[0])):
            return not node.attrs.get("Truncate")
    elif node.op in _COMPARISONS or node.op == "Cast":
        return True
    elif node.op in _DIVISIONS:
        return (divisor := inputs[1].value) is not None and bool((divisor > 0).all())
    if node.op == "GatherV2":
        shape, indices, axis = inputs[0].shape, inputs[1].value, inputs[2].value
        if shape and indices is not None and axis is not None:
            return bool(((indices >= 0) & (indices < (shape[axis.item()] or 0))).all())
    return False


def _is_float(fact: Fact) -> bool:
    return fact.dtype is not None and fact.dtype.kind == "float"


def _is_plain(fact: Fact) -> bool:
    """Whether ONNX Runtime can take and give such a tensor."""
    if fact.dtype is None or fact.shape is None or len(fact.shape) > _HIGHEST_RANK or fact.is_ref:
        return False
    return fact.dtype.kind in ("float", "int", "uint", "bool") and fact.dtype.numpy.kind in "fiub"


def _is_small(fact: Fact) -> bool:
    size = shapes.size(fact.shape) if shapes.is_static(fact.shape) else None
    return size is not None and size <= _MOST_SIZES
