"""Floating-point operations and parameters of single nodes. A multiply-add counts as two."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pbconv.base import shapes
from pbconv.base.dtypes import DType
from pbconv.base.shapes import Dim, Shape
from pbconv.graph import Node, ShapeAttr, Tensor
from pbconv.kernel import registry

Shapes = Sequence[Shape]
Rule = Callable[[Node, Shapes, Shapes], Dim]

VARIABLES = frozenset({"Variable", "VariableV2", "VarHandleOp"})
READS = frozenset({"Identity", "ReadVariableOp", "Enter", "Switch", "Dequantize", "Cast"})
"""Ops that stand between a weight and the node that uses it."""
_FREE = frozenset({"Identity", "Cast", "StopGradient", "Snapshot", "Select", "SelectV2"})


def flops(node: Node, inputs: Shapes, outputs: Shapes) -> int | None:
    """For a sound node. None where the shapes do not tell, and 0 for an op that only moves data."""
    if count := getattr(node.attrs.get("kernel"), "flops", None):
        return int(count(inputs, outputs))
    dtype = node.attrs.get("T")
    if node.op in _RULES:
        rule = _RULES[node.op]
    elif node.op in _FREE or not (isinstance(dtype, DType) and dtype.kind in ("float", "complex")):
        return 0
    elif node.op in _PER_INPUT_ELEMENT:
        return _product(_PER_INPUT_ELEMENT[node.op], shapes.size(inputs[0]))
    elif (op := registry.find(node.op)) and op.elementwise:
        return shapes.size(outputs[0])
    else:
        return 0
    try:
        return rule(node, inputs, outputs)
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


def _product(*factors: Dim) -> Dim:
    return shapes.size(factors)


def _size(shape: Shape, start: int | None = None, stop: int | None = None) -> Dim:
    return None if shape is None else shapes.size(shape[start:stop])


def _convolution(_: Node, inputs: Shapes, outputs: Shapes) -> Dim:
    return _product(2, _size(outputs[0]), _size(inputs[1], stop=-1))


def _depthwise(_: Node, inputs: Shapes, outputs: Shapes) -> Dim:
    return _product(2, _size(outputs[0]), _size(inputs[1], stop=2))


def _transposed(_: Node, inputs: Shapes, outputs: Shapes) -> Dim:
    return _product(2, _size(inputs[2]), _size(inputs[1], stop=-1))


def _matmul(node: Node, inputs: Shapes, outputs: Shapes) -> Dim:
    flip_a = node.attrs.get("transpose_a") or node.attrs.get("adj_x")
    flip_b = node.attrs.get("transpose_b") or node.attrs.get("adj_y")
    a, b = (shape or (None, None) for shape in inputs[:2])
    return _product(2, _size(outputs[0]), a[-2 if flip_a else -1] or b[-1 if flip_b else -2])


def _einsum(node: Node, inputs: Shapes, outputs: Shapes) -> Dim:
    terms, _, result = node.attrs["equation"].replace(" ", "").partition("->")
    summed: dict[str, Dim] = {}
    for term, shape in zip(terms.split(","), inputs):
        if shape is None:
            return None
        before, _, after = term.partition("...")
        for label, dim in [*zip(before, shape), *zip(after[::-1], shape[::-1])]:
            if label not in result:
                summed[label] = summed.get(label) or dim
    return _product(len(inputs), _size(outputs[0]), *summed.values())


def _pool(node: Node, _: Shapes, outputs: Shapes) -> Dim:
    return _product(_size(outputs[0]), *node.attrs["ksize"])


def _lstm(node: Node, inputs: Shapes, _: Shapes) -> Dim:
    first = int("Cell" not in node.op)
    return _product(2, _size(inputs[first], stop=-1), _size(inputs[first + 3]))


_RULES: dict[str, Rule] = {
    name: rule
    for names, rule in {
        "Conv2D Conv3D Conv _FusedConv2D QuantizedConv2D": _convolution,
        "DepthwiseConv2dNative _FusedDepthwiseConv2dNative": _depthwise,
        "Conv2DBackpropInput Conv3DBackpropInputV2": _transposed,
        "MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 SparseMatMul": _matmul,
        "_FusedMatMul QuantizedMatMul": _matmul,
        "Einsum": _einsum,
        "MaxPool MaxPool3D AvgPool AvgPool3D": _pool,
        "LSTMBlockCell BlockLSTM BlockLSTMV2": _lstm,
    }.items()
    for name in names.split()
}
_PER_INPUT_ELEMENT = {
    **dict.fromkeys(("Sum", "Mean", "Prod", "Max", "Min", "ArgMax", "ArgMin", "Cumsum"), 1),
    **dict.fromkeys(("BiasAdd", "BiasAddV1", "Relu", "Relu6", "LeakyRelu", "Elu", "Selu"), 1),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), 2),
    **dict.fromkeys(("Softmax", "LogSoftmax"), 5),
}
