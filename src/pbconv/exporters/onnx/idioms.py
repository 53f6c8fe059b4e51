"""ONNX's own ops for what TensorFlow spells out, and runtimes have fast kernels for."""

from __future__ import annotations

import numpy as np

from pbconv.base.dtypes import FLOAT32
from pbconv.exporters.onnx.tape import OnnxValue, Step

_HARD = {"alpha": 1 / 6, "beta": 0.5}


def hard_activation(step: Step) -> OnnxValue | None:
    """relu6(x + 3) / 6 is a HardSigmoid, and that times x is a HardSwish, in any order."""
    if step.op not in ("Mul", "Div") or step.outputs[0].dtype is not FLOAT32:
        return None
    sixfold = _other(step, "Div", 6) or _other(step, "Mul", 1 / 6)
    if sixfold and (x := _shifted_and_clipped(sixfold)):
        return x.tape.op("HardSigmoid", [x], _HARD)
    product = sixfold.step if sixfold else step
    if not product or product.op != "Mul":
        return None
    for x, gate in (map(product.input, order) for order in ((0, 1), (1, 0))):
        hard = gate.made_by("HardSigmoid")
        if x is (_shifted_and_clipped(gate) if sixfold else hard and hard.input(0)):
            if x.tape.opset >= 14:
                return x.tape.op("HardSwish", [x])
            return x * x.tape.op("HardSigmoid", [x], _HARD) if sixfold else None
    return None


def _is(x: OnnxValue | None, number: float) -> bool:
    return bool(x and x.shape == () and x.array == np.float32(number))


def _other(step: Step | None, op: str, number: float) -> OnnxValue | None:
    """The step's other operand, if it is `op` with the scalar `number`."""
    if not step or step.op != op:
        return None
    x, y = step.inputs
    return x if _is(y, number) else y if op != "Div" and _is(x, number) else None


def _shifted_and_clipped(y: OnnxValue) -> OnnxValue | None:
    """x, if `y` is relu6(x + 3)."""
    clip = y.made_by("Clip")
    if not clip or not _is(clip.inputs[1], 0) or not _is(clip.inputs[2], 6):
        return None
    return _other(clip.input(0).step, "Add", 3)
