"""Activations and normalizations."""

from __future__ import annotations

import math

from pbconv.base import dtypes
from pbconv.exporters.onnx.table import ONNX, SINGLE
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.onnx.tensors import reduced
from pbconv.exporters.table import FLOATS
from pbconv.graph import Node
from pbconv.kernel.facts import Fact

ONNX.same(FLOATS, Relu="Relu")
ONNX.same(SINGLE, Elu="Elu", Selu="Selu", Softplus="Softplus", Softsign="Softsign", _PRelu="PRelu")


@ONNX.lowering("Relu6", types=FLOATS)
def relu6(out: Tape, x: OnnxValue) -> OnnxValue:
    return out.op("Clip", [x, 0, 6])


@ONNX.lowering("LeakyRelu", types=SINGLE)
def leaky_relu(out: Tape, x: OnnxValue, *, alpha: float) -> OnnxValue:
    return out.op("LeakyRelu", [x], {"alpha": alpha})


@ONNX.lowering("_Gelu", types=SINGLE)
def gelu(out: Tape, x: OnnxValue, *, approximate: bool) -> OnnxValue:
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
def softmax(out: Tape, x: OnnxValue, *, node: Node) -> OnnxValue:
    return out.op(node.op, [x], {"axis": -1}, shape=x.shape)


@ONNX.lowering("_LayerNorm", types=SINGLE)
def layer_norm(
    out: Tape, x: OnnxValue, scale: OnnxValue, offset: OnnxValue, *, epsilon: float
) -> OnnxValue:
    if out.opset >= 17:
        attrs = {"axis": -1, "epsilon": epsilon}
        return out.op("LayerNormalization", [x, scale, offset], attrs, shape=x.shape)
    wide = x.cast(dtypes.FLOAT32)  # In the ops that runtimes know it by.
    centered = wide - reduced("ReduceMean", wide, [-1], keep=True)
    variance = reduced("ReduceMean", out.op("Pow", [centered, 2]), [-1], keep=True)
    return (centered / out.op("Sqrt", [variance + epsilon])).cast(x.dtype) * scale + offset


def _is_plain_lrn(x: Fact, *, alpha: float, beta: float, bias: float) -> bool:
    return alpha > 0 and beta > 0 and bias > 0


@ONNX.lowering("LRN", types=SINGLE, when=_is_plain_lrn)
def local_response_norm(
    out: Tape, x: OnnxValue, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> OnnxValue:
    size = 2 * depth_radius + 1
    attrs = {"size": size, "bias": bias, "alpha": alpha * size, "beta": beta}
    return out.op("LRN", [x], attrs, shape=x.shape)
