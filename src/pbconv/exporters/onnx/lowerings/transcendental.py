"""Exponentials and trigonometry, also in float64, where ONNX Runtime has few of them."""

from __future__ import annotations

import math

from pbconv.base.dtypes import FLOAT32, FLOAT64
from pbconv.exporters.onnx.table import ONNX, SINGLE
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.onnx.tensors import where
from pbconv.exporters.table import FLOATS

ONNX.same(FLOATS, Exp="Exp", Log="Log", Sin="Sin", Cos="Cos", Tanh="Tanh", Sigmoid="Sigmoid")
ONNX.same(SINGLE, Tan="Tan", Asin="Asin", Acos="Acos", Atan="Atan", Erf="Erf")
ONNX.same(SINGLE, Sinh="Sinh", Cosh="Cosh", Asinh="Asinh", Acosh="Acosh", Atanh="Atanh")


@ONNX.lowering("Atan", types=[FLOAT64])
def arctangent(out: Tape, x: OnnxValue) -> OnnxValue:
    """The float32 angle, and the tangent of what it misses by, which is as good as that angle."""
    rough = out.op("Atan", [x.cast(FLOAT32)]).cast(FLOAT64)
    sine, cosine = out.op("Sin", [rough]), out.op("Cos", [rough])
    refined = rough + (x * cosine - sine) / (cosine + x * sine)
    return where(out.op("IsInf", [x]), out.op("Sign", [x]) * (math.pi / 2), refined)
