"""Activations and normalizations."""

from __future__ import annotations

import math

from pbconv.base import dtypes
from pbconv.exporters.onnx import layout
from pbconv.exporters.onnx.graph import Value
from pbconv.exporters.onnx.table import ONNX, SINGLE
from pbconv.exporters.onnx.tape import Tape
from pbconv.exporters.table import FLOATS
from pbconv.graph import Node
from pbconv.kernel.facts import Fact

ONNX.same(FLOATS, Relu="Relu")
ONNX.same(SINGLE, Elu="Elu", Selu="Selu", Softplus="Softplus", Softsign="Softsign", _PRelu="PRelu")


@ONNX.lowering("Relu6", types=FLOATS)
def relu6(out: Tape, x: Value) -> Value:
    return out.op("Clip", [x, 0, 6])


@ONNX.lowering("LeakyRelu", types=SINGLE)
def leaky_relu(out: Tape, x: Value, *, alpha: float) -> Value:
    return out.op("LeakyRelu", [x], {"alpha": alpha})


@ONNX.lowering("_Swish", types=FLOATS)
def swish(out: Tape, x: Value) -> Value:
    return x * out.op("Sigmoid", [x])


@ONNX.lowering("_Gelu", types=SINGLE)
def gelu(out: Tape, x: Value, *, approximate: bool) -> Value:
    if out.opset >= 20:
        return out.op("Gelu", [x], {"approximate": "tanh" if approximate else "none"})
    wide = x.cast(dtypes.FLOAT32)
    if approximate:
        cubic = wide + 0.044715 * out.op("Pow", [wide, 3])
        gate = out.op("Tanh", [math.sqrt(2 / math.pi) * cubic])
    else:
        gate = out.op("Erf", [wide / math.sqrt(2)])
    return (wide * (gate + 1) * 0.5).cast(x.dtype)


@ONNX.lowering("Softmax", "LogSoftmax", types=FLOATS)
def softmax(out: Tape, x: Value, *, node: Node) -> Value:
    source, perm, (axis,) = layout.beneath(x, [-1])
    return layout.transposed(out.op(node.op, [source], {"axis": axis}, shape=source.shape), perm)


@ONNX.lowering("_LayerNorm", types=SINGLE)
def layer_norm(out: Tape, x: Value, scale: Value, offset: Value, *, epsilon: float) -> Value:
    attrs = {"axis": -1, "epsilon": epsilon}
    return out.op("LayerNormalization", [x, scale, offset], attrs, shape=x.shape)


def _is_plain_lrn(x: Fact, *, alpha: float, beta: float, bias: float) -> bool:
    return alpha > 0 and beta > 0 and bias > 0


@ONNX.lowering("LRN", types=SINGLE, when=_is_plain_lrn)
def local_response_norm(
    out: Tape, x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Value:
    size = 2 * depth_radius + 1
    attrs = {"size": size, "bias": bias, "alpha": alpha * size, "beta": beta}
    image = layout.channels_first(x, 4)
    return layout.channels_last(out.op("LRN", [image], attrs, shape=image.shape), 4)
