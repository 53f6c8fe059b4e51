"""TensorFlow.js's own ops, and those that it reads differently, as TensorFlow's standard ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pbconv.base import dtypes
from pbconv.base.errors import PbconvError
from pbconv.formats.attr_values import decode_attrs, encode_attr
from pbconv.graph import Tensor
from pbconv.graph.order import unused_name
from pbconv.proto.graph_pb2 import GraphDef, NodeDef
from pbconv.schema import opdefs

_UNFUSED = {
    "_FusedConv2D": "Conv2D",
    "_FusedMatMul": "MatMul",
    "FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
}
_ACTIVATIONS = ("Relu", "Relu6", "Elu", "Sigmoid", "Tanh")
_OPERANDS = {"BiasAdd": 1, "Prelu": 1, "LeakyRelu": 0, "NoOp": 0} | dict.fromkeys(_ACTIVATIONS, 0)


class _Expansion:
    """The nodes that take the place of one. The last one gets its name."""

    def __init__(self, node: NodeDef, taken: set[str], in_function: bool) -> None:
        self.op = node.op
        self.attrs = decode_attrs(node.attr)
        self.inputs = [edge for edge in node.input if not edge.startswith("^")]
        self.nodes: list[NodeDef] = []
        self._name = node.name
        self._controls = [edge for edge in node.input if edge.startswith("^")]
        self._taken = taken
        self._in_function = in_function

    def operands(self, count: int) -> list[str]:
        if len(self.inputs) != count:
            found = len(self.inputs)
            raise PbconvError(f"{self._name} ({self.op}) takes {count} inputs, but has {found}")
        return self.inputs

    def add(self, op: str, *inputs: str, **attrs: Any) -> str:
        name = unused_name(f"{self._name}/{op}", self._taken)
        self._taken.add(name)
        node = NodeDef(name=name, op=op, input=[*inputs, *self._controls])
        if op != "Const":
            attrs.setdefault("T", self.attrs.get("T", dtypes.FLOAT32))
        for key, value in attrs.items():
            encode_attr(value, node.attr[key])
        self.nodes.append(node)
        return _result_of(node) if self._in_function else name

    def constant(self, value: Any, dtype: Any) -> str:
        tensor = Tensor(np.array(value, dtype))
        return self.add("Const", value=tensor, dtype=tensor.dtype)

    def attrs_for(self, op: str) -> dict[str, Any]:
        return {key: value for key, value in self.attrs.items() if key in opdefs.get(op).attrs}


def standardize(graph: GraphDef) -> None:
    _expand(graph.node, in_function=False)
    for function in graph.library.function:
        results = _expand(function.node_def, in_function=True)
        # Within a function, an edge has the name of the op's output, and that has changed.
        for node in function.node_def:
            node.input[:] = [results.get(edge.partition(":")[0], edge) for edge in node.input]
        for key, edge in list(function.ret.items()):
            function.ret[key] = results.get(edge.partition(":")[0], edge)


def _expand(nodes: Any, in_function: bool) -> dict[str, str]:
    """Gives the edge that stands for each changed node in a function."""
    taken = {node.name for node in nodes}
    results = {}
    for node in list(nodes):
        if node.op not in _EXPANDERS:
            continue
        expansion = _Expansion(node, taken, in_function)
        _EXPANDERS[node.op](expansion)
        if expansion.nodes:
            *helpers, last = expansion.nodes
            last.name = node.name
            node.CopyFrom(last)
            nodes.extend(helpers)
            results[node.name] = _result_of(node)
    return results


def _result_of(node: NodeDef) -> str:
    return f"{node.name}:{opdefs.get(node.op).outputs[0].name}:0"


def _prelu(out: _Expansion, x: str, alpha: str) -> str:
    """As Keras spells it."""
    below = out.add("Mul", out.add("Neg", alpha), out.add("Relu", out.add("Neg", x)))
    return out.add("AddV2", out.add("Relu", x), below)


def _bias_add(out: _Expansion, x: str, bias: str) -> str:
    """The converter renames any channels-last Add after a product, so the operands broadcast."""
    if out.attrs.get("data_format", "NHWC") == "NHWC":
        return out.add("AddV2", x, bias)
    return out.add("BiasAdd", x, bias, **out.attrs_for("BiasAdd"))


def _unfuse(out: _Expansion) -> None:
    steps = out.attrs.get("fused_ops")
    if not isinstance(steps, tuple) or len(steps) > 3:
        return
    if not all(isinstance(step, str) and step in _OPERANDS for step in steps):
        return
    x, weights, *rest = out.operands(2 + sum(_OPERANDS[step] for step in steps))
    op = _UNFUSED[out.op]
    y = out.add(op, x, weights, **out.attrs_for(op))
    for step in steps:
        if step == "BiasAdd":
            y = _bias_add(out, y, rest.pop(0))
        elif step == "Prelu":
            y = _prelu(out, y, rest.pop(0))
        elif step == "LeakyRelu":
            y = out.add(step, y, alpha=out.attrs.get("leakyrelu_alpha", 0.2))
        elif step in _ACTIVATIONS:
            y = out.add(step, y)


def _depthwise(out: _Expansion) -> None:
    out.add("DepthwiseConv2dNative", *out.operands(2), **out.attrs_for("DepthwiseConv2dNative"))


def _conv1d(out: _Expansion) -> None:
    if out.attrs.get("data_format", "NWC") != "NWC":
        return
    x, weights = out.operands(2)
    y = out.add(
        "Conv2D",
        out.add("ExpandDims", x, out.constant(1, np.int32)),
        out.add("ExpandDims", weights, out.constant(0, np.int32)),
        strides=_along_width(out.attrs.get("stride")),
        dilations=_along_width(out.attrs.get("dilation")),
        padding=str(out.attrs.get("padding")).upper(),
    )
    out.add("Squeeze", y, squeeze_dims=(1,))


def _along_width(step: object) -> Sequence[int]:
    return (1, 1, step if isinstance(step, int) else 1, 1)


def _filled(out: _Expansion) -> None:
    (shape,) = out.operands(1)
    dtype = out.attrs.get("T", dtypes.FLOAT32)
    if dtype in (dtypes.FLOAT32, dtypes.INT32, dtypes.BOOL):
        out.add("Fill", shape, out.constant(out.op == "Ones", dtype.numpy))


_EXPANDERS: dict[str, Callable[[_Expansion], object]] = {
    **dict.fromkeys(_UNFUSED, _unfuse),
    "BiasAdd": lambda out: _bias_add(out, *out.operands(2)),
    "Prelu": lambda out: _prelu(out, *out.operands(2)),
    "DepthwiseConv2d": _depthwise,
    "Conv1D": _conv1d,
    "Ones": _filled,
    "Zeros": _filled,
}
